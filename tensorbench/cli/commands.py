"""The commands that work on results. Their own options are theirs alone, and no run's."""

from collections.abc import Sequence
from dataclasses import dataclass

from tensorbench.catalog import Catalog
from tensorbench.cli import parser, syntax
from tensorbench.cli.syntax import Page, Use
from tensorbench.errors import UsageError
from tensorbench.options import OUTPUT, Option, Options, count, file, folder, percent

COMPARING, INTERLEAVING = "comparing", "with --run"
EVERYWHERE = ("plugin", "help")


@dataclass(frozen=True)
class Command:
    page: Page
    own: tuple[Option, ...]
    borrowed: tuple[str, ...] = ()
    """The names of a run's options that it takes too."""

    exports: bool = False

    def options(self, catalog: Catalog) -> list[Option]:
        names = [*self.borrowed, *(catalog.export_options if self.exports else ()), *EVERYWHERE]
        return [*self.own, *(catalog.options[name] for name in names)]


@dataclass(frozen=True)
class Invocation:
    words: list[str]
    options: Options
    for_runs: list[Use]
    """With `compare --run`: the options to hand on."""


COMMANDS = {
    "compare": Command(
        Page(
            "tensorbench compare OLD NEW [OPTION...]\n"
            "       tensorbench compare --baseline BACKEND RESULTS [OPTION...]\n"
            "       tensorbench compare --run OLD_PYTHON NEW_PYTHON [PATTERN...] [OPTION...]",
            "Says of each case whether it is faster, slower, the same, or not yet sure.\n"
            "Exits 1 for a confident slowdown, or a case that became wrong or failed.",
        ),
        (
            Option(
                "--threshold", "the smallest change that matters (default: 5%)",
                percent, metavar="PERCENT", group=COMPARING,
            ),
            Option(
                "--strict", "also fail on missing, newly skipped and unsure cases", group=COMPARING
            ),
            Option(
                "--baseline", "compare the other backends of one file with this one",
                str, metavar="BACKEND", group=COMPARING,
            ),
            Option(
                "--run", "measure two environments in turns; takes a run's options for "
                "selecting and measuring", group=INTERLEAVING,
            ),
            Option(
                "--max-rounds", "add rounds to the unsure cases, up to this many",
                count, 24, "R", group=INTERLEAVING,
            ),
            Option(
                "--keep", "write old.json and new.json in this folder",
                folder, metavar="DIR", group=INTERLEAVING,
            ),
        ),
        borrowed=("quiet", "color"),
    ),
    "report": Command(
        Page(
            "tensorbench report RESULTS... [OPTION...]",
            "Turns results files into a page, images or any export. With no output, prints their "
            "table.",
        ),
        (
            Option(
                "--output", "write one HTML page that works offline",
                file, metavar="PAGE.html", aliases=("-o",), group=OUTPUT,
            ),
            Option("--plots", "write the figures as images", folder, metavar="DIR", group=OUTPUT),
        ),
        borrowed=("by_family", "color"),
        exports=True,
    ),
    "merge": Command(
        Page(
            "tensorbench merge RESULTS... -o ALL",
            "Joins results files into one. Each row keeps its machine, and no times are pooled.",
        ),
        (Option("--output", "the file", file, metavar="ALL", aliases=("-o",), group=OUTPUT),),
    ),
}  # fmt: skip


def parse(name: str, arguments: Sequence[str], catalog: Catalog) -> Invocation:
    own = COMMANDS[name].options(catalog)
    taken = {flag for option in own for flag in option.flags}
    of_runs = [option for option in catalog.options.values() if taken.isdisjoint(option.flags)]
    words, uses = syntax.read(arguments, [*own, *of_runs])
    options = parser.options_in_force([use for use in uses if use.option in own], own)
    for use in uses:
        if options.get("run") or options["help"]:
            break
        if use.option not in own or use.option.group == INTERLEAVING:
            hint = " without --run" if name == "compare" and use.option.group != OUTPUT else ""
            raise UsageError(f"{name} takes no {use.flag}{hint}")
    for_runs = [use for use in uses if use.option not in own or use.option.name == "plugin"]
    return Invocation(words, options, for_runs)

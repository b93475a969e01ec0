"""`tensorbench compare`: two results files, two backends of one, or two environments."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tensorbench import exit_status
from tensorbench.catalog import Catalog
from tensorbench.cli import syntax
from tensorbench.cli.commands import Invocation
from tensorbench.cli.syntax import Use
from tensorbench.commands.watching import stop_on_signals
from tensorbench.errors import UsageError
from tensorbench.measure.environment import Environment
from tensorbench.measure.interleaving import Interleaving
from tensorbench.options import ASKING, OUTPUT, SWEEPS, Options
from tensorbench.report import comparison_table
from tensorbench.results import caveats, comparison
from tensorbench.results.comparison import DEFAULT_THRESHOLD, Comparison
from tensorbench.results.file import check_writable, dumps, write_atomically
from tensorbench.results.reading import read
from tensorbench.results.record import Results

KEPT_FILES = ("old.json", "new.json")
BRIEF_ROUND = "--max-time=0.1"
"""Rounds, and not samples, are what narrows an interval."""

OWN_BUDGETS = ("quick", "stopping_criterion")
"""With these or any budget of the user's own, a round is as the user says."""


def compare(invocation: Invocation, catalog: Catalog) -> int:
    options, words = invocation.options, invocation.words
    if options["run"] and options["baseline"]:
        raise UsageError("--baseline compares within one file, so it does not go with --run")
    if options["run"]:
        return _of_environments(invocation, catalog)
    if options["baseline"]:
        return _conclude(_of_backends(words, options), options)
    if len(words) != 2:
        raise UsageError("expected: tensorbench compare OLD NEW; --help shows the other forms")
    return _conclude(
        _of_runs(read(Path(words[0])), read(Path(words[1])), options, catalog), options
    )


def _of_backends(words: Sequence[str], options: Options) -> Comparison:
    if len(words) != 1:
        raise UsageError("expected: tensorbench compare --baseline BACKEND RESULTS")
    results, baseline = read(Path(words[0])), options["baseline"]
    backends = dict.fromkeys(record.backend for record in results.cases if record.backend)
    if baseline not in backends:
        known = ", ".join(backends) or "none"
        raise UsageError(f"{words[0]} has no backend {baseline!r}; it has {known}")
    if len(backends) == 1:
        raise UsageError(f"{words[0]} has no other backend than {baseline}")
    return comparison.of_backends(results, baseline, _threshold(options))


def _of_runs(old: Results, new: Results, options: Options, catalog: Catalog) -> Comparison:
    found = comparison.of_runs(old, new, _threshold(options))
    for caveat in caveats.of(found, old, new, catalog.options.values()):
        print(f"warning: {caveat}", file=sys.stderr)
    return found


def _of_environments(invocation: Invocation, catalog: Catalog) -> int:
    options, keep = invocation.options, invocation.options["keep"]
    interleaving = _interleaving(invocation, catalog)
    if not interleaving.names:
        print("tensorbench: no case matches in either environment", file=sys.stderr)
        return exit_status.PROBLEM_FOUND
    kept = [keep / name for name in KEPT_FILES] if keep else []
    for path in kept:
        check_writable(path)

    def announce(number: int, cases: int) -> None:
        if not options["quiet"]:
            print(f"round {number}: {cases} case(s)", file=sys.stderr, flush=True)

    finished = False
    try:
        with suppress(KeyboardInterrupt):
            stop_on_signals()
            interleaving.run(_threshold(options), announce)
            finished = True
    finally:
        arguments = syntax.spell(invocation.words[2:], invocation.for_runs)
        both = interleaving.results({"arguments": arguments})
        for path, results in zip(kept, both or (), strict=False):
            write_atomically(path, dumps(results))
    if not finished:
        what = "the comparison is of what was measured" if both else "nothing was measured yet"
        print(f"interrupted: {what}", file=sys.stderr)
    status = _conclude(_of_runs(*both, options, catalog), options) if both else exit_status.OK
    return status if finished else exit_status.INTERRUPTED


def _interleaving(invocation: Invocation, catalog: Catalog) -> Interleaving:
    if len(invocation.words) < 2:
        raise UsageError("expected: tensorbench compare --run OLD_PYTHON NEW_PYTHON [PATTERN...]")
    old, new, *patterns = invocation.words
    uses = list(_for_each_round(invocation.for_runs, catalog))
    given = [use.value for use in uses if use.option.name == "rounds"]
    first = given[-1] if given else catalog.options["rounds"].default
    most = invocation.options["max_rounds"]
    if "max_rounds" not in invocation.options.given:
        most = max(first, most)
    elif given and first > most:
        raise UsageError(f"--rounds {first} is more than --max-rounds {most}")
    return Interleaving(
        Environment(old, patterns, uses), Environment(new, patterns, uses), first, most
    )


def _for_each_round(uses: Sequence[Use], catalog: Catalog) -> Iterator[Use]:
    unfit = {"roofline", *(s.name for device in catalog.devices.values() for s in device.settings)}
    if not any(use.option.name in OWN_BUDGETS or use.option.split for use in uses):
        yield from syntax.read([BRIEF_ROUND], [catalog.options["max_time"]])[1]
    for use in uses:
        if use.option.group in (OUTPUT, ASKING, SWEEPS) or use.option.name in unfit:
            hint = "; --keep DIR writes the results" if use.option.group == OUTPUT else ""
            raise UsageError(f"compare --run takes no {use.flag}{hint}")
        yield use


def _threshold(options: Options) -> float:
    return DEFAULT_THRESHOLD if options["threshold"] is None else float(options["threshold"])


def _conclude(found: Comparison, options: Options) -> int:
    strict = options["strict"]
    if options["quiet"]:
        print(*comparison_table.conclusion(found, strict), sep="\n")
    else:
        print(comparison_table.render(found, strict=strict, color=options["color"]), end="")
    return exit_status.PROBLEM_FOUND if found.failures(strict) else exit_status.OK

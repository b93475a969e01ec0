"""What each command prints. Each function returns whether all is well."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tensorbench.api import Options, UsageError
from tensorbench.cli import google_flags, help, syntax
from tensorbench.cli.help import Page
from tensorbench.cli.terminal import handling_signals
from tensorbench.plan.request import Request, options_in_force
from tensorbench.registry.catalog import Catalog
from tensorbench.report.render.layout import Layout
from tensorbench.report.table import cases, comparison, header, side_by_side, summary
from tensorbench.report.table import check as check_report
from tensorbench.report.table.model import lines
from tensorbench.results import machines
from tensorbench.results.record import Results
from tensorbench.runner import compare, report
from tensorbench.runner.run import Check, Run
from tensorbench.runner.selection import Selection
from tensorbench.runner.slurm import SlurmRun

COMPARE = Page(
    [
        "tensorbench compare OLD NEW [OPTION...]",
        "tensorbench compare --baseline BACKEND RESULTS [OPTION...]",
        f"{compare.RUN_USAGE} [OPTION...]",
    ],
    "Says of each case whether it is faster, slower, the same, or not yet sure. "
    "Exits 1 for a confident slowdown, or a case that became wrong or failed.",
    [("tensorbench compare old.json new.json", "did my change help?")],
)
REPORT = Page(
    ["tensorbench report RESULTS... [OPTION...]"],
    "Turns results files into a page, images or any export, or prints their table.",
    [("tensorbench report a.json -o a.html", "a page of plots")],
)
MERGE = Page(
    ["tensorbench merge RESULTS... -o ALL"],
    "Joins results files into one. Each row keeps its machine, and no times are pooled.",
    [("tensorbench merge part*.json -o all.json", "the shards of a run")],
)


def run(request: Request, catalog: Catalog) -> bool:
    options = request.options
    # The usual output gives way to an export on standard output.
    displaced = any("stdout" in options[name] for name in catalog.export_options)
    stream = sys.stderr if displaced else sys.stdout

    def show(text: str) -> None:
        if not options["quiet"]:
            print(text, end="", file=stream, flush=True)

    job = SlurmRun(request, catalog) if options["slurm"] else Run(Selection(request, catalog))
    if before := job.results:
        with suppress(OSError):  # The files are still wanted, and the table will fail likewise.
            show(_header(before, Layout.of(stream, options)))
    with handling_signals(options):
        try:
            job.execute()
        finally:
            if results := job.results:
                layout = Layout.of(stream, options)  # The terminal may have been resized.
                show("" if before else _header(results, layout))
                show(_table(results, layout))
    return bool(results and not job.losses and not any(case.faulty for case in results.cases))


def _header(results: Results, layout: Layout) -> str:
    return layout.draw(header.report(results.machines)) + "\n"


def _table(results: Results, layout: Layout) -> str:
    arrangement = side_by_side if layout.screen else cases
    return layout.draw(arrangement.report(results, layout.units))


def check(request: Request, catalog: Catalog) -> bool:
    job = Check(Selection(request, catalog))
    with handling_signals(request.options):
        try:
            job.execute()
        finally:
            layout = Layout.of(sys.stdout, request.options)
            found = check_report.report(job.records, job.explanations())
            print(layout.draw(found, as_markdown=False), end="")
    return not any(record.faulty for record in job.records)


def on_results(name: str, arguments: Sequence[str], catalog: Catalog) -> bool:
    """These commands' own options are theirs alone, and no run's."""
    page, declared, borrowed = {
        "compare": (COMPARE, compare.OPTIONS, ["quiet", "color", "units"]),
        "report": (
            REPORT,
            report.OPTIONS,
            ["by_family", "color", "units", *catalog.export_options],
        ),
        "merge": (MERGE, (report.MERGED,), []),
    }[name]
    own = [*declared, *(catalog.options[key] for key in (*borrowed, "plugin", "help"))]
    taken = {flag for option in own for flag in option.flags}
    of_runs = [option for option in catalog.options.values() if taken.isdisjoint(option.flags)]
    arguments = google_flags.translated(arguments) if "--run" in arguments else arguments
    words, uses = syntax.read(arguments, [*own, *of_runs])
    options = options_in_force([use for use in uses if use.option in own], own)
    if options["help"]:
        print(help.of_command(page, own), end="")
    elif name == "compare":
        return _compare(compare.Compare(words, uses, own, catalog), options)
    elif foreign := next((use for use in uses if use.option not in own), None):
        raise UsageError(f"{name} takes no {foreign.flag}")
    else:
        (_report if name == "report" else _merge)(list(map(Path, words)), options, catalog)
    return True


def _compare(job: compare.Compare, options: Options) -> bool:
    try:
        with handling_signals(options):
            job.execute()
    finally:
        if job.comparison is not None:
            layout = Layout.of(sys.stdout, options)
            found = comparison.report(
                job.comparison, layout.units, bool(layout.screen), brief=options["quiet"]
            )
            print(layout.draw(found), end="")
    return bool(job.comparison)


def _report(paths: Sequence[Path], options: Options, catalog: Catalog) -> None:
    if not paths:
        raise UsageError("expected: tensorbench report RESULTS... [-o report.html]")
    results = report.report(paths, options, catalog)
    if not any(options[name] for name in ("output", "plots", *catalog.export_options)):
        layout = Layout.of(sys.stdout, options)
        print(_header(results, layout), _table(results, layout), sep="", end="")


def _merge(paths: Sequence[Path], options: Options, catalog: Catalog) -> None:
    if not (paths and options["output"]):
        raise UsageError("expected: tensorbench merge RESULTS... -o ALL")
    results = report.merge_into_file(paths, options, catalog)
    hosts = ", ".join(dict.fromkeys(machines.hosts(results.machines)))
    said = [f"{options['output']}: {summary.status_tally(results.cases)}", f"Measured on {hosts}."]
    print(Layout.of(sys.stdout, options).draw([lines(said)], as_markdown=False), end="")

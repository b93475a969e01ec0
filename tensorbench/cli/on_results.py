"""The commands that read results files: `compare`, `report` and `merge`."""

import sys
from pathlib import Path

from tensorbench.api import Option, UsageError
from tensorbench.cli.command import Command, Invocation
from tensorbench.cli.on_cases import header_text, table_text
from tensorbench.cli.streams import show
from tensorbench.cli.terminal import handling_signals
from tensorbench.registry.catalog import Catalog
from tensorbench.report.render.layout import Layout
from tensorbench.report.table import summary
from tensorbench.report.table.model import lines
from tensorbench.results import machines


def _shared(catalog: Catalog, *names: str) -> list[Option]:
    """Return these options of a run, and those that every command has."""
    return [catalog.options[name] for name in (*names, "plugin", "help")]


def _compare_options(catalog: Catalog) -> list[Option]:
    from tensorbench.runner import compare

    return [*compare.OPTIONS, *_shared(catalog, "quiet", "color", "units")]


def _compare(call: Invocation) -> bool:
    from tensorbench.report.table import comparison
    from tensorbench.runner.compare import Compare

    job = Compare(call.words, call.uses, call.own, call.catalog)
    try:
        with handling_signals(call.options):
            job.execute()
    finally:
        if job.comparison is not None:
            layout = Layout.of(sys.stdout, call.options)
            found = comparison.report(
                job.comparison, layout.units, bool(layout.screen), brief=call.options["quiet"]
            )
            show(layout.draw(found))
    return bool(job.comparison)


COMPARE = Command(
    "compare",
    _compare,
    _compare_options,
    usage=[
        "compare OLD NEW [OPTION...]",
        "compare --baseline BACKEND RESULTS [OPTION...]",
        "compare --run OLD_PYTHON NEW_PYTHON [PATTERN...] [OPTION...]",
    ],
    description="Says of each case whether it is faster, slower, the same, or not yet sure. "
    "Exits 1 for a confident slowdown, or a case that became wrong or failed.",
    examples=[("compare old.json new.json", "did my change help?")],
    takes_run_options=True,
)


def _report_options(catalog: Catalog) -> list[Option]:
    from tensorbench.runner import report

    shared = _shared(catalog, "by_family", "color", "units", *catalog.reporters)
    return [*report.OPTIONS, *shared]


def _report(call: Invocation) -> bool:
    from tensorbench.runner import report

    options, catalog = call.options, call.catalog
    if not call.words:
        raise UsageError("expected: tensorbench report RESULTS... [-o report.html]")
    results = report.report(list(map(Path, call.words)), options, catalog)
    if not any(options[name] for name in ("output", "plots", *catalog.reporters)):
        layout = Layout.of(sys.stdout, options)
        show(header_text(results, layout) + table_text(results, layout))
    return True


REPORT = Command(
    "report",
    _report,
    _report_options,
    usage=["report RESULTS... [OPTION...]"],
    description="Turns results files into a page, images or any export, or prints their table.",
    examples=[("report new.json -o new.html", "a page of plots")],
)


def _merge_options(catalog: Catalog) -> list[Option]:
    from tensorbench.runner import report

    return [report.MERGED, *_shared(catalog)]


def _merge(call: Invocation) -> bool:
    from tensorbench.runner import report

    options = call.options
    if not (call.words and options["output"]):
        raise UsageError("expected: tensorbench merge RESULTS... -o ALL")
    results = report.merge_into_file(list(map(Path, call.words)), options, call.catalog)
    hosts = ", ".join(dict.fromkeys(machines.hosts(results.machines)))
    said = [f"{options['output']}: {summary.status_tally(results.cases)}", f"Measured on {hosts}."]
    show(Layout.of(sys.stdout, options).draw([lines(said)], as_markdown=False))
    return True


MERGE = Command(
    "merge",
    _merge,
    _merge_options,
    usage=["merge RESULTS... -o ALL"],
    description="Joins results files into one. Each row keeps its machine, and no times are "
    "pooled.",
    examples=[("merge part*.json -o all.json", "join the shards of a run")],
)

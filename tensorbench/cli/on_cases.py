"""The commands that select cases from the catalog: `run` and `check`."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING

from tensorbench.analysis.score import is_judged
from tensorbench.api import __version__
from tensorbench.cli.command import Command, Invocation
from tensorbench.cli.streams import show
from tensorbench.cli.terminal import handling_signals
from tensorbench.plan import axis_spec
from tensorbench.plan.request import Request, make_request
from tensorbench.registry.catalog import Catalog
from tensorbench.report.render.layout import Layout, fitted
from tensorbench.report.table import cases, header
from tensorbench.results.record import Results
from tensorbench.runner.selection import NoMatch, Selection

if TYPE_CHECKING:
    from tensorbench.runner.run import SavedRun
    from tensorbench.runner.slurm import SlurmRun


def _execute(name: str, work: Callable[[Request, Catalog], bool], call: Invocation) -> bool:
    """Do a command's work, unless an option asks a question or changes a device instead."""
    catalog = call.catalog
    request = make_request(name, list(call.arguments), call.words, call.uses, catalog)
    if (answer := _answer(request, catalog)) is not None:
        show(answer)
    elif request.changes:
        for line in Selection(request, catalog).configure():
            show(fitted(line, sys.stdout) + "\n")
    else:
        return work(request, catalog)
    return True


def _answer(request: Request, catalog: Catalog) -> str | None:
    """Return the answer to an option that only asks, or None if none was given."""
    options = request.options
    if options["help_axes"]:
        return fitted(axis_spec.HELP, sys.stdout)
    if options["version"]:
        return f"tensorbench {__version__}\n"
    if options["list"]:
        return Selection(request, catalog).listing(Layout.of(sys.stdout, options))
    if options["list_cases"]:
        names = (case.key.name for case in Selection(request, catalog).plan().cases)
        return fitted("".join(f"{name}\n" for name in names), sys.stdout)
    if options["dry_run"]:
        from tensorbench.runner.run import Check, Run

        job = Check if request.command == "check" else Run
        return fitted(job(Selection(request, catalog)).forecast(), sys.stdout)
    if options["list_json"]:
        keys = []
        with suppress(NoMatch):
            keys = [asdict(case.key) for case in Selection(request, catalog).plan().cases]
        return json.dumps(keys) + "\n"
    return None


def _run(request: Request, catalog: Catalog) -> bool:
    from tensorbench.runner.run import Run
    from tensorbench.runner.slurm import SlurmRun

    on_slurm = request.options["slurm"]
    job = SlurmRun(request, catalog) if on_slurm else Run(Selection(request, catalog))
    return execute_and_show(job, request, catalog)


def execute_and_show(job: "SavedRun | SlurmRun", request: Request, catalog: Catalog) -> bool:
    """Execute a run between its header and its table, and return whether all is well."""
    options = request.options
    # The usual output gives way to an export on standard output.
    displaced = any("stdout" in options[name] for name in catalog.reporters)
    stream = sys.stderr if displaced else sys.stdout

    def show_part(part: Callable[[Results, Layout], str], results: Results) -> None:
        if not options["quiet"]:
            # The layout is found each time, since the terminal may have been resized.
            show(part(results, Layout.of(stream, options)), stream)

    if before := job.results:
        with suppress(BrokenPipeError):  # The files are still wanted. The table will fail too.
            show_part(header_text, before)
    with handling_signals(options):
        try:
            job.execute()
        finally:
            if results := job.results:
                if not before:
                    show_part(header_text, results)
                show_part(table_text, results)
    return bool(results and not job.losses and not any(case.faulty for case in results.cases))


def _check(request: Request, catalog: Catalog) -> bool:
    from tensorbench.report.table import check
    from tensorbench.runner.run import Check

    job = Check(Selection(request, catalog))
    with handling_signals(request.options):
        try:
            job.execute()
        finally:
            found = check.report(job.records, job.explanations())
            show(Layout.of(sys.stdout, request.options).draw(found, as_markdown=False))
    some_passed = any(record.status == "ok" and not record.unchecked for record in job.records)
    return some_passed and not any(record.faulty for record in job.records)


def header_text(results: Results, layout: Layout) -> str:
    """Return the lines about the machines, which come before a table."""
    return layout.draw(header.report(results.machines)) + "\n"


def table_text(results: Results, layout: Layout) -> str:
    """Return the table of cases, with backends, but not solutions, side by side on a terminal."""
    from tensorbench.report.table import side_by_side

    arrangement = side_by_side if layout.screen and not is_judged(results) else cases
    return layout.draw(arrangement.report(results, layout.units))


RUN = Command(
    "run",
    partial(_execute, "run", _run),
    lambda catalog: list(catalog.options.values()),
    usage=["[run | check] [PATTERN...] [OPTION...] [-b NAME OPTION...]"],
    description="Checks tensor kernels against a float64 reference, then times them.",
    examples=[
        ("shuffling --quick", "a first answer, in seconds"),
        ("'contraction.*' -o new.json", "every contraction, saved"),
        ("-p mine.py softmax", "a kernel of your own"),
        ("check --backend numba", "correctness only, at awkward sizes"),
    ],
    takes_run_options=True,
)
CHECK = replace(RUN, name="check", execute=partial(_execute, "check", _check))

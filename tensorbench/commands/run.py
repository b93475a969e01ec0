"""`tensorbench run`: measure a plan, keep the results file current, and report it."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from tensorbench import exit_status
from tensorbench.backend import requirements_of
from tensorbench.catalog import Catalog
from tensorbench.commands.exports import Exports, attempt_all
from tensorbench.commands.watching import Listener, watch
from tensorbench.errors import UsageError
from tensorbench.measure import host, machine
from tensorbench.measure.messages import Job
from tensorbench.measure.scheduler import Scheduler
from tensorbench.plan.case import Plan
from tensorbench.plan.request import Request
from tensorbench.plan.targets import Targets
from tensorbench.report import header, table
from tensorbench.report.progress import ProgressDisplay
from tensorbench.results import resuming, settings
from tensorbench.results.file import Autosave
from tensorbench.results.record import Record, Results
from tensorbench.results.roofline import Ceilings


def run(
    plan: Plan, request: Request, catalog: Catalog, targets: Targets, arguments: Sequence[str]
) -> int:
    options = request.options
    exports = Exports(catalog.reporters, options)
    loads = host.cpu_loads()
    used = {case.target.backend for case in plan.cases}
    backends = [backend for name, backend in catalog.backends.items() if name in used]
    packages = [package for backend in backends for package in requirements_of(backend)]
    here = machine.describe(packages, loads, targets.devices(backends))
    here["versions"] |= targets.versions(backends)
    made_with = {**settings.of(request, arguments), "plan": plan.fingerprint}
    start = Results([here], made_with, [Record.of(case) for case in plan.cases])
    if options["resume"] and options["output"].exists():
        start = _resumed(options["output"], start, catalog)
    cases, cpus = [*plan.cases, *plan.ceilings], host.best_cpus_first(loads)
    scheduler = Scheduler(cases, options["plugin"], cpus, earlier=start.cases)

    so_far = partial(_so_far, plan, start, scheduler)
    autosave = Autosave(options["output"], so_far) if options["output"] else None
    if autosave:
        autosave.save()

    exports.show(header.of_all([here]))
    for warning in here["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    interrupted = watch(scheduler, options, partial(_Saving, autosave=autosave))
    results = so_far()
    if interrupted:
        hint = ", and --resume goes on from there" if autosave else ""
        print(f"interrupted: the results hold what was measured{hint}", file=sys.stderr)
    attempt_all(
        autosave.save if autosave else None,
        partial(exports.write, results),
        lambda: exports.show(table.render(results, color=options["color"])),
    )
    return exit_status.INTERRUPTED if interrupted else exit_status.of(results.cases)


def _resumed(path: Path, fresh: Results, catalog: Catalog) -> Results:
    from tensorbench.results.reading import read

    stored = read(path)
    if obstacle := resuming.obstacle(stored, fresh, catalog.options.values()):
        raise UsageError(f"cannot resume {path}: {obstacle}")
    if not fresh.settings["quiet"]:
        done = sum(len(record.rounds) for record in stored.cases)
        print(f"resuming {path}, which holds {done} round(s) of cases", file=sys.stderr)
    return resuming.resumed(stored, fresh)


def _so_far(plan: Plan, start: Results, scheduler: Scheduler) -> Results:
    (here,) = start.machines
    records = [
        record.marked_if_short_of(case.options["rounds"])
        for case, record in zip(plan.cases, scheduler.records, strict=False)
    ]
    if plan.ceilings:
        ceilings = Ceilings(scheduler.records[len(plan.cases) :], here.get("ceilings", ()))
        records = list(map(ceilings.placed, plan.cases, records))
        here = {**here, "ceilings": ceilings.described()}
    return Results([here], start.settings, records)


class _Saving(Listener):
    """Also keeps the results file current."""

    def __init__(self, display: ProgressDisplay, autosave: Autosave | None):
        super().__init__(display)
        self._autosave = autosave
        self._unsaved = False

    def case_ended(self, job: Job, record: Record, printed: str) -> None:
        super().case_ended(job, record, printed)
        self._unsaved = True
        self._save_if_due()

    def waiting(self) -> None:
        super().waiting()
        self._save_if_due()

    def _save_if_due(self) -> None:
        if self._autosave and self._unsaved and self._autosave.due:
            self._unsaved = False
            # A disk that is full for a while must not end the run. The last save reports it.
            with suppress(UsageError):
                self._autosave.save()

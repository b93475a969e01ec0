"""`tensorbench run`: measure a plan, keep the results file current, and report it."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from functools import partial

from tensorbench import exit_status
from tensorbench.backend import requirements_of
from tensorbench.catalog import Catalog
from tensorbench.commands.exports import Exports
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
    cpus, settings = host.best_cpus_first(loads), _settings(request, arguments)
    scheduler = Scheduler([*plan.cases, *plan.ceilings], options["plugin"], cpus)

    def so_far() -> Results:
        records, probes = scheduler.records[: len(plan.cases)], scheduler.records[len(plan.cases) :]
        if not probes:
            return Results([here], settings, records)
        ceilings = Ceilings(probes)
        placed = list(map(ceilings.placed, plan.cases, records))
        return Results([{**here, "ceilings": ceilings.described()}], settings, placed)

    autosave = Autosave(options["output"]) if options["output"] else None
    if autosave:
        autosave.save(so_far())

    def show(text: str) -> None:
        if not options["quiet"]:
            print(text, end="", file=sys.stderr if exports.use_stdout else sys.stdout, flush=True)

    show(header.render(here) + "\n")
    for warning in here["warnings"]:
        print(f"warning: {warning}", file=sys.stderr)
    interrupted = watch(scheduler, options, partial(_Saving, autosave=autosave, so_far=so_far))
    results = so_far()
    if interrupted:
        print("interrupted: the results hold what was measured", file=sys.stderr)
    # These run last to first, and each whether or not another fails.
    with ExitStack() as outputs:
        outputs.callback(lambda: show(table.render(results, color=options["color"])))
        outputs.callback(exports.write, results)
        if autosave:
            outputs.callback(autosave.save, results)

    return exit_status.INTERRUPTED if interrupted else exit_status.of(results.cases)


class _Saving(Listener):
    """Also keeps the results file current."""

    def __init__(
        self, display: ProgressDisplay, autosave: Autosave | None, so_far: Callable[[], Results]
    ):
        super().__init__(display)
        self._autosave = autosave
        self._so_far = so_far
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
                self._autosave.save(self._so_far())


def _settings(request: Request, arguments: Sequence[str]) -> dict[str, object]:
    return {
        **request.options,
        "arguments": list(arguments),
        "patterns": request.patterns,
        "axes": [spec.text for spec in request.axes],
        "given": sorted(request.options.given),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
    }

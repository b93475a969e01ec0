"""`tensorbench run`: measure a plan, keep the results file current, and report it."""

import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

from tensorbench import exit_status
from tensorbench.backend import requirements_of
from tensorbench.catalog import Catalog
from tensorbench.commands.exports import Exports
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

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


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
    scheduler = Scheduler(plan.cases, options["plugin"], host.best_cpus_first(loads))
    results = Results([here], _settings(request, arguments), scheduler.records)
    autosave = Autosave(options["output"]) if options["output"] else None
    if autosave:
        autosave.save(results)

    def show(text: str) -> None:
        if not options["quiet"]:
            print(text, end="", file=sys.stderr if exports.use_stdout else sys.stdout, flush=True)

    show(header.render(here) + "\n")
    for warning in (*here["warnings"], *plan.warnings):
        print(f"warning: {warning}", file=sys.stderr)
    rounds = max(case.options["rounds"] for case in plan.cases)
    interrupted = False
    try:
        _stop_on_signals()
        with ProgressDisplay(plan.cases, rounds, options["quiet"]) as display:
            listener = _Listener(display, autosave, results)
            scheduler.run(rounds, listener, options["parallel_devices"])
    except KeyboardInterrupt:
        interrupted = True
        print("interrupted: the results hold what was measured", file=sys.stderr)
    # These run last to first, and each whether or not another fails.
    with ExitStack() as outputs:
        outputs.callback(lambda: show(table.render(results, color=options["color"])))
        outputs.callback(exports.write, results)
        if autosave:
            outputs.callback(autosave.save, results)

    if interrupted:
        return exit_status.INTERRUPTED
    faulty = any(record.status in ("wrong", "failed") for record in results.cases)
    return exit_status.PROBLEM_FOUND if faulty else exit_status.OK


class _Listener:
    """Passes the scheduler's events to the progress display and the results file."""

    def __init__(self, display: ProgressDisplay, autosave: Autosave | None, results: Results):
        self._display = display
        self._autosave = autosave
        self._results = results
        self._unsaved = False

    def case_started(self, job: Job) -> None:
        self._display.started(job.case.name, job.round_index)

    def case_ended(self, job: Job, record: Record, printed: str) -> None:
        if printed and (job.round_index == 0 or record.status != "ok"):
            self._display.say(f"{record.name} printed:\n{printed}")
        if record.status in ("wrong", "failed"):
            self._display.say(f"{record.name}: {record.status}: {record.reason}")
        self._display.ended(record.name, again=record.status == "ok" and job.rounds_left > 1)
        self._unsaved = True
        self._save_if_due()

    def waiting(self) -> None:
        self._display.refresh()
        self._save_if_due()

    def _save_if_due(self) -> None:
        if self._autosave and self._unsaved and self._autosave.due:
            self._unsaved = False
            # A disk that is full for a while must not end the run. The last save reports it.
            with suppress(UsageError):
                self._autosave.save(self._results)


def _stop_on_signals() -> None:
    """Treat a polite kill as Ctrl-C, and let nothing cut the last save short."""
    heeded = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]

    def stop(*_: object) -> None:
        for number in heeded:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in heeded:
        signal.signal(number, stop)


def _settings(request: Request, arguments: Sequence[str]) -> dict[str, object]:
    return {
        **request.options,
        "arguments": list(arguments),
        "patterns": request.patterns,
        "axes": [spec.text for spec in request.axes],
        "given": sorted(request.options.given),
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
    }

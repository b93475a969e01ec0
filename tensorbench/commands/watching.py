"""Runs a scheduler to its end or to an interruption, and shows how it is going."""

import signal
from collections.abc import Callable

from tensorbench.measure.messages import Job
from tensorbench.measure.scheduler import Scheduler
from tensorbench.options import Options
from tensorbench.report.progress import ProgressDisplay
from tensorbench.results.record import Record

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Listener:
    """Passes the scheduler's events to the progress display."""

    def __init__(self, display: ProgressDisplay, announce: bool = True) -> None:
        self._display = display
        self._announce = announce

    def case_started(self, job: Job) -> None:
        self._display.started(job.case.name, job.round_index)

    def case_ended(self, job: Job, record: Record, printed: str) -> None:
        if printed and (job.round_index == 0 or record.status != "ok"):
            self._display.say(f"{record.name} printed:\n{printed}")
        if self._announce and record.faulty:
            self._display.say(f"{record.name}: {record.status}: {record.reason}")
        self._display.ended(record.name, again=record.status == "ok" and job.rounds_left > 1)

    def waiting(self) -> None:
        self._display.refresh()


def watch(
    scheduler: Scheduler, options: Options, listener: Callable[[ProgressDisplay], Listener]
) -> bool:
    """Whether the run was interrupted."""
    left = scheduler.rounds_left()
    try:
        stop_on_signals()
        with ProgressDisplay(left, scheduler.rounds, options["quiet"]) as display:
            scheduler.run(listener(display), options["parallel_devices"])
    except KeyboardInterrupt:
        return True
    return False


def stop_on_signals() -> None:
    """Treat a polite kill as Ctrl-C, and let nothing cut the last save short."""
    heeded = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]

    def stop(*_: object) -> None:
        for number in heeded:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in heeded:
        signal.signal(number, stop)

"""A worker process: runs the cases that the parent sends, one at a time."""

import faulthandler
import gc
import sys
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

import psutil

from tensorbench import catalog as catalogs
from tensorbench.backend import implementation_of
from tensorbench.catalog import Catalog
from tensorbench.device import Device
from tensorbench.errors import Unsupported, WrongResult, one_line
from tensorbench.measure.messages import Discover, Done, Job, Progress, Start
from tensorbench.measure.round import OpRound, run_free_form
from tensorbench.results.record import Measured, Outcome, Unmeasured

HEARTBEAT = 0.1
SETTLE_STEP = 0.01
LONGEST_SETTLE = 0.5


class Worker:
    def __init__(self, channel: Connection, catalog: Catalog) -> None:
        self._channel = channel
        self._catalog = catalog
        self._device: Device | None = None
        self._stage = ""
        self._last_report = 0.0

    def serve(self) -> None:
        settle()
        while message := self._channel.recv():
            answer = self._discover(message) if isinstance(message, Discover) else self._do(message)
            sys.stdout.flush()
            self._channel.send(answer)

    def _discover(self, message: Discover) -> list[dict[str, Any]] | str:
        try:
            found = [dict(device) for device in self._catalog.devices[message.kind].discover()]
        except Unsupported as reason:
            return str(reason)
        except Exception as error:
            return one_line(error)
        return found or f"there is no {message.kind} device"

    def _do(self, job: Job) -> Done:
        outcome = self._attempt(job)
        return Done(outcome, outcome_leaves_worker_fit(outcome) and self._release() and settle())

    def _attempt(self, job: Job) -> Outcome:
        try:
            return self._run(job)
        except Unsupported as reason:
            return Unmeasured("skipped", str(reason) or "unsupported")
        except MemoryError as error:
            return Unmeasured("skipped", f"out of memory: {one_line(error)}")
        except WrongResult as wrong:
            return Unmeasured("wrong", str(wrong))
        except (Exception, SystemExit) as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
            return Unmeasured("failed", f"{one_line(error)} (at {place}, while {self._stage})")

    def _run(self, job: Job) -> Measured:
        self._report("starting")
        case, target = job.case, job.case.target
        benchmark = self._catalog.benchmarks[case.benchmark]
        criterion = self._catalog.criteria[case.options["stopping_criterion"]]
        if self._device is None:
            self._catalog.devices[target.kind].open(target.device or 0)
            self._device = self._catalog.devices[target.kind]
        if target.backend is None:
            return run_free_form(benchmark, criterion, job, self._report)
        problem = benchmark.problem(case.point)
        implementation = implementation_of(self._catalog.backends[target.backend], problem.name)
        assert implementation is not None, "the plan has only implemented cases"
        return OpRound(problem, implementation, self._device, criterion, job, self._report).run()

    def _report(self, stage: str) -> None:
        now = time.monotonic()
        if stage != self._stage or now - self._last_report > HEARTBEAT:
            self._stage, self._last_report = stage, now
            self._channel.send(Progress(stage))

    def _release(self) -> bool:
        try:
            if self._device is not None:
                self._device.release()
        except Exception:
            return False
        # What survived is there for good, and later collections need not walk it.
        gc.freeze()
        return True


def outcome_leaves_worker_fit(outcome: Outcome) -> bool:
    """A kernel that misbehaved may have damaged the process, which the next must not pay for."""
    return isinstance(outcome, Measured) or outcome.status == "skipped"


def settle() -> bool:
    """Wait for thread pools to stop spinning, so that they take no core from another worker."""
    if psutil.Process().num_threads() == 1:
        return True
    deadline = time.monotonic() + LONGEST_SETTLE
    while time.monotonic() < deadline:
        used = time.process_time()
        time.sleep(SETTLE_STEP)
        if time.process_time() - used < SETTLE_STEP / 5:
            return True
    return False


def main() -> None:
    faulthandler.enable()
    channel = Connection(int(sys.argv[1]))
    start: Start = channel.recv()
    sys.path[:] = start.import_path
    Worker(channel, catalogs.load(start.plugins)).serve()


if __name__ == "__main__":
    main()

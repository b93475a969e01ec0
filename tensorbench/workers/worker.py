"""A worker process, which runs the jobs that the parent sends, one at a time.

A job is any picklable callable that takes the `Worker`, and returns a picklable answer. It calls
`worker.report` as it goes, so that the parent can tell slow work from a hang, and knows what was
running if the process dies.
"""

import faulthandler
import gc
import io
import pickle
import signal
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr
from multiprocessing.connection import Connection
from typing import Any, TypeAlias, TypeVar

import psutil

from tensorbench.api import Device, UsageError, one_line
from tensorbench.cpu import device as cpu_device
from tensorbench.measure import criteria
from tensorbench.measure.pools import LONGEST_SPIN
from tensorbench.registry.catalog import Catalog
from tensorbench.registry.loading import load
from tensorbench.results.key import Place
from tensorbench.workers.messages import Answer, CannotStart, JobFailed, Progress, Start

HEARTBEAT_SECONDS = 0.1
"""An unchanged stage is sent no more often, since each message wakes the parent during timing."""

IDLE_TEST_SECONDS = 0.002
"""The process is watched for this long at a time, which is little beside the shortest round."""

IDLE_SHARE = 0.2
"""It is idle if it used less of one core. A single spinning thread would use all of one."""

Job: TypeAlias = Callable[["Worker"], Any]
State = TypeVar("State")


class Worker:
    """What a job is given: the catalog, the devices, and a way to report its progress."""

    def __init__(self, channel: Connection, catalog: Catalog) -> None:
        self.catalog = catalog
        self.progress = Progress()
        self.was_suspended = False
        """Whether the process was stopped and continued, as by Ctrl-Z, during this job."""
        self._channel = channel
        self._last_sent = 0.0
        self._device: Device | None = None
        self._place: Place | None = None
        self._states: dict[object, Any] = {}

    @property
    def descriptors(self) -> list[int]:
        """What a forked process must close, lest it could speak for this one."""
        return [self._channel.fileno()]

    def report(self, stage: str, running: str | None = None) -> None:
        """Tell the parent that the job is alive, what it is doing, and to what."""
        progress, now = Progress(stage, running), time.monotonic()
        if progress != self.progress or now - self._last_sent > HEARTBEAT_SECONDS:
            self.progress, self._last_sent = progress, now
            self._channel.send(progress)

    def state(self, make: Callable[["Worker"], State]) -> State:
        """Return `make(self)`, which is made once and then kept for later jobs."""
        if make not in self._states:
            self._states[make] = make(self)
        state: State = self._states[make]
        return state

    def open(self, place: Place) -> Device:
        """Return the device of this place, having made it the current one."""
        device, place = self.catalog.devices[place.kind], place._replace(threads=None)
        if place != self._place:
            device.open(place.device or 0)
            self._device, self._place = device, place
        return device

    def release_memory(self) -> bool:
        """Give back the memory that finished work holds on the device. Return False on failure."""
        try:
            if self._device is not None:
                self._device.release()
        except Exception:
            return False
        # What survived is there for good, and later collections need not walk it.
        gc.freeze()
        return True

    def serve(self) -> None:
        """Run jobs until the parent sends an empty message."""
        signal.signal(signal.SIGCONT, lambda *_: setattr(self, "was_suspended", True))
        signal.siginterrupt(signal.SIGCONT, False)
        self._channel.send(self.progress)
        wait_until_idle()
        while pickled_job := self._channel.recv_bytes():
            self.progress, self.was_suspended = Progress(), False
            reply = self._reply_to(pickled_job)
            sys.stdout.flush()
            self._channel.send_bytes(reply)

    def _reply_to(self, pickled_job: bytes) -> bytes:
        try:
            job: Job = pickle.loads(pickled_job)
            return pickle.dumps(Answer(job(self)))
        except CannotStart:
            raise
        except (Exception, SystemExit) as error:
            return pickle.dumps(JobFailed(one_line(error), self.progress))


def wait_until_idle() -> bool:
    """Wait for thread pools to stop spinning, so that they take no core from another worker.

    Return False if they do not stop.
    """
    if psutil.Process().num_threads() == 1:
        return True
    deadline = time.monotonic() + LONGEST_SPIN
    while time.monotonic() < deadline:
        used = time.process_time()
        time.sleep(IDLE_TEST_SECONDS)
        is_quiet = time.process_time() - used < IDLE_SHARE * IDLE_TEST_SECONDS
        # A spinning thread may have waited for a core, and Linux adds up its time only at ticks.
        if is_quiet and not Device.host_clock.running_threads(None):
            return True
    return False


def main() -> None:
    faulthandler.enable()
    channel = Connection(int(sys.argv[1]))
    start: Start = channel.recv()
    sys.path[:] = start.import_path
    try:
        with redirect_stderr(io.StringIO()):  # The parent has shown what plugins say as they load.
            catalog = load([cpu_device, criteria], start.plugins)
        gc.freeze()
        Worker(channel, catalog).serve()
    except UsageError as error:
        channel.send(CannotStart.because(error))


if __name__ == "__main__":
    main()

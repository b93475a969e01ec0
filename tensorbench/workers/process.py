"""The parent's handle on a worker: it starts one, sends it jobs, watches it and ends it."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import wait
from time import monotonic
from typing import Any

from tensorbench.host.resources import confined_to
from tensorbench.workers.messages import Answer, CannotStart, JobFailed, Progress, Start
from tensorbench.workers.worker import Job

TICK = 0.25
"""The parent looks at its workers this often, in seconds: enough for a progress bar to move."""

KEPT_OUTPUT_BYTES = 2000
"""This much of the end of a worker's output is shown, which is a screenful or a traceback."""

EXIT_SECONDS = 2.0
"""A worker gets this long to exit by itself, so that a profiler can write its file."""

THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)

SHORT_SPIN = {"OPENBLAS_THREAD_TIMEOUT": "25"}
"""OpenBLAS's idle threads spin for 2 to this power of cycles, and the next case waits for them. Its
own 28 is 0.1 s, and ours 12 ms. Waking a thread after so long a pause costs a kernel under 1%."""


class ProcessGroup:
    """A group for children that must not outlive this process, nor may anything that they start.

    Its leader kills it when its input closes, which it does however this process ends. Being a
    process of its own, that works when a child hangs in native code.
    """

    def __init__(self) -> None:
        self._reaper = subprocess.Popen(
            ("/bin/sh", "-c", "read line; kill -s KILL 0"),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.id = self._reaper.pid

    def close(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.id, signal.SIGKILL)
        self._reaper.communicate()


class Watchdog:
    """Counts the seconds for which a job has made no progress."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.reset()

    def reset(self) -> None:
        self._silence, self._last_look = 0.0, monotonic()

    def has_expired(self) -> bool:
        """Return whether the limit has passed. It must be asked at least once a tick."""
        # Of a longer wait than a tick, the rest passed while the run was suspended.
        now = monotonic()
        self._silence += min(now - self._last_look, TICK)
        self._last_look = now
        return self._silence > self.limit


class WorkerProcess:
    """A worker, as the parent sees it. It takes one job at a time."""

    def __init__(
        self, plugins: Sequence[str], threads: int | None = None, cpus: Sequence[int] | None = None
    ) -> None:
        environment = {**SHORT_SPIN, **os.environ}
        if threads is not None:
            environment.update(dict.fromkeys(THREAD_COUNT_VARIABLES, str(threads)))
        try:
            self._spawn(environment, cpus)
        except OSError as error:
            raise CannotStart.because(error) from None
        self._started = False
        self.progress = Progress()
        """What the current job last reported."""
        self.sources: list[Any] = [self._channel, self._output]
        """These become readable when there is news of the worker."""
        self._send_bytes(pickle.dumps(Start(tuple(plugins), tuple(sys.path))))

    def _spawn(self, environment: dict[str, str], cpus: Sequence[int] | None) -> None:
        self._group = ProcessGroup()
        self._channel, theirs = Pipe()
        self._output, printed = os.pipe()
        os.set_blocking(self._output, False)
        self._printed = b""
        with theirs, confined_to(cpus):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tensorbench.workers.worker", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                env=environment,
                pass_fds=[theirs.fileno()],
                process_group=self._group.id,
            )
        os.close(printed)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: Job, kill_after: float) -> Any:
        """Send a job, wait for it, and return what it returned. Raises as `answer` does."""
        self.send(job, kill_after)
        while (answer := self.answer()) is None:
            wait_for_news([self])
        return answer.value

    def send(self, job: Job, kill_after: float) -> None:
        """Start a job, which fails if it reports no progress for `kill_after` seconds."""
        self.progress, self._watchdog = Progress(), Watchdog(kill_after)
        self._send_bytes(pickle.dumps(job))

    def answer(self) -> Answer | None:
        """Return the job's answer, or None if it is still running.

        Raises JobFailed or CannotStart if no answer will come.
        """
        self._read_output()
        try:
            while self._channel.poll():
                message = self._channel.recv()
                if isinstance(message, CannotStart | JobFailed):
                    raise message
                self._started = True
                if isinstance(message, Answer):
                    return message
                self.progress = message
                self._watchdog.reset()
            if self._process.poll() is not None:
                raise EOFError  # A child of the worker holds the channel open.
        except (EOFError, ConnectionError):
            raise self._failure(f"the worker {self._cause_of_death()}") from None
        if self._watchdog.has_expired():
            raise self._failure(f"killed after {self._watchdog.limit:g} s without progress")
        return None

    def _send_bytes(self, message: bytes) -> None:
        with suppress(ConnectionError):  # `answer` will find out why.
            self._channel.send_bytes(message)

    def _failure(self, how: str) -> Exception:
        if self._started:
            return JobFailed(how, self.progress)
        return CannotStart.because(": ".join([how, *self.take_output().splitlines()[-1:]]))

    def take_output(self) -> str:
        """Return the end of what the worker has printed since the last call."""
        self._read_output()
        printed, self._printed = self._printed, b""
        return os.fsdecode(printed).strip()

    def dismiss(self) -> None:
        """Tell an idle worker to exit."""
        self._send_bytes(b"")

    def wait_for_exit(self, seconds: float) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def kill(self) -> None:
        """End the worker and all that it started."""
        self._group.close()
        self._process.kill()
        self._process.wait()
        self._channel.close()
        os.close(self._output)

    def _read_output(self) -> None:
        with suppress(BlockingIOError):
            chunk = os.read(self._output, 2**20)
            self._printed = (self._printed + chunk)[-KEPT_OUTPUT_BYTES:]
            if not chunk:
                self.sources = [self._channel]

    def _cause_of_death(self) -> str:
        try:
            code = self._process.wait(EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            return "closed its channel"
        return cause_of_death(code)


def cause_of_death(code: int) -> str:
    """Word a process's exit code, which is negative for a signal."""
    if code >= 0:
        return f"exited with status {code}"
    return f"died of signal {-code} ({signal.strsignal(-code)})"


def wait_for_news(workers: Iterable[WorkerProcess]) -> None:
    """Sleep until one of the workers says something, or for a tick."""
    wait([source for worker in workers for source in worker.sources], TICK)

"""The parent's handle on a worker: what they say, and its birth, silence, output and death."""

import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

from tensorbench.api import CPU, Options, UsageError
from tensorbench.host.resources import confined_to
from tensorbench.measure.stopping import least_share, of_round
from tensorbench.plan.case import Case
from tensorbench.registry.neighbors import pickled
from tensorbench.results.key import Place
from tensorbench.results.record import Outcome, Unmeasured

TICK = 0.25
KEPT_OUTPUT = 2000
GRACE = 2.0
STARTING = "starting"
"""The stage of a job until its operands exist."""

SETTING_UP = "setting up"

SLOW_CALL_NS = 5e8

THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
)

Target: TypeAlias = tuple[str | None, Place]
"""A backend and a place, which have a worker of their own in each round."""


class ProcessGroup:
    """For children that must not outlive this process, nor anything that they start.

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


class Start(NamedTuple):
    """The parent's first message."""

    plugins: tuple[str, ...]
    import_path: tuple[str, ...]


class Job(NamedTuple):
    """One round of one case."""

    case: Case
    round_index: int

    earlier_ns: float | None = None
    """The ns/op of its earlier rounds."""

    only_check: bool = False
    restore_outputs: bool = False
    """Whether an earlier round found that each call needs its outputs restored."""

    dump: Path | None = None
    """Where to save the arrays, should the kernel be wrong."""

    share: float = 1.0
    """Of a round's usual sample time."""

    only_set_up: bool = False
    """To fill the backend's compile cache."""

    def with_share(self, share: float) -> Self:
        """Or the least that still gives a time."""
        return self._replace(share=max(share, least_share(self.case.options)))

    @property
    def target(self) -> Target:
        return self.case.key.backend, self.case.key.place

    @property
    def options(self) -> Options:
        """With this round's share of each budget."""
        return of_round(self.case.options, self.round_index, self.share)

    @property
    def is_slow(self) -> bool:
        """Whether its one sample may be the call that is checked."""
        asked_to_warm_up = "cold_warmup_runs" in self.case.options.given
        on_cpu = self.case.key.place.kind == CPU
        return on_cpu and not asked_to_warm_up and (self.earlier_ns or 0) > SLOW_CALL_NS


class Progress(NamedTuple):
    """A sign of life."""

    stage: str


class Done(NamedTuple):
    outcome: Outcome
    reusable: bool
    """False if the worker is no longer fit to take another case."""

    dumped: bool = False
    compiled: bool = False
    """Whether its set-up had to compile, and its backend lets other processes do that ahead."""


class WorkerLost(Exception):
    """The worker crashed or hung. The message says which, and at what stage."""


class CannotStart(UsageError):
    """No case is to blame, and no other would fare better, so it ends the run."""

    @classmethod
    def because(cls, cause: object) -> Self:
        return cls(f"a worker could not start: {cause}")


class WorkerProcess:
    def __init__(
        self, plugins: Sequence[str], threads: int | None = None, cpus: Sequence[int] | None = None
    ) -> None:
        environment = dict(os.environ)
        if threads is not None:
            environment.update(dict.fromkeys(THREAD_COUNT_VARIABLES, str(threads)))
        try:
            self._spawn(environment, cpus)
        except OSError as error:
            raise CannotStart.because(error) from None
        self._started = False
        self.sources: list[Any] = [self._channel, self._output]
        """What to wait on for news of the worker."""
        self.send(Start(tuple(plugins), tuple(sys.path)), math.inf)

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

    def send(self, message: object, kill_after: float) -> None:
        """Give the worker something to answer."""
        self._stage, self._kill_after = STARTING, kill_after
        self._silence, self._last_look = 0.0, time.monotonic()
        with suppress(ConnectionError):  # `answer` will find out why.
            self._channel.send_bytes(pickled(message))

    def answer(self) -> Any:
        """The answer if it has come, else None. Raises WorkerLost or CannotStart if none will."""
        self._read_output()
        # Of a longer wait than a tick, the rest passed while the job was suspended.
        now = time.monotonic()
        self._silence, self._last_look = self._silence + min(now - self._last_look, TICK), now
        try:
            while self._channel.poll():
                message = self._channel.recv()
                if isinstance(message, CannotStart):
                    raise message
                self._started = True
                if not isinstance(message, Progress):
                    return message
                self._stage, self._silence = message.stage, 0.0
            if self._process.poll() is not None:
                raise EOFError  # A child of the worker holds the channel open.
        except (EOFError, ConnectionError):
            raise self._lost(f"the worker {self._cause_of_death()}") from None
        if self._silence > self._kill_after:
            raise self._lost(f"killed after {self._kill_after:g} s without progress")
        return None

    def _lost(self, how: str) -> Exception:
        if self._started:
            return WorkerLost(f"{how} while {self._stage}")
        return CannotStart.because(": ".join([how, *self.take_output().splitlines()[-1:]]))

    def take_output(self) -> str:
        """The end of what the worker has printed since the last call."""
        self._read_output()
        printed, self._printed = self._printed, b""
        return printed.decode(errors="replace").strip()

    def dismiss(self) -> None:
        """Tell an idle worker to exit."""
        with suppress(ConnectionError):
            self._channel.send(None)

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
            self._printed = (self._printed + chunk)[-KEPT_OUTPUT:]
            if not chunk:
                self.sources = [self._channel]

    def _cause_of_death(self) -> str:
        try:
            code = self._process.wait(GRACE)
        except subprocess.TimeoutExpired:
            return "closed its channel"
        if code >= 0:
            return f"exited with status {code}"
        return f"died of signal {-code} ({signal.strsignal(-code)})"


def wait_for_news(workers: Iterable[WorkerProcess]) -> None:
    """Sleep until one of the workers says something, or for a tick."""
    wait([source for worker in workers for source in worker.sources], TICK)


class Probe:
    """A worker for the planner's questions. It starts with the first."""

    def __init__(self, plugins: Sequence[str], kill_after: float) -> None:
        self._plugins = plugins
        self._kill_after = kill_after
        self._worker: WorkerProcess | None = None

    def close(self) -> None:
        if self._worker is not None:
            self._worker.kill()
            self._worker = None

    def ask(self, *question: object) -> Any:
        self._worker = self._worker or WorkerProcess(self._plugins)
        try:
            self._worker.send(question, self._kill_after)
            while (answer := self._worker.answer()) is None:
                wait_for_news([self._worker])
        except WorkerLost as lost:
            self.close()
            return Unmeasured("failed", str(lost))
        return answer

"""A device: where operands live and how work on them is timed."""

import math
import resource
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import get_native_id
from time import perf_counter, sleep  # Bound here, before any plugin could replace them.
from types import MappingProxyType
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from xxhash import xxh3_64_intdigest

from tensorbench.api.errors import Unsupported
from tensorbench.api.options import Option
from tensorbench.api.problem import Array, ArrayModule, Problem
from tensorbench.api.reporting import Metric

CPU = "cpu"

Figures: TypeAlias = Mapping[str, float | Sequence[Mapping[str, str | float]]]
"""What a device measured, by name. Each is a number, or a table as a list of rows.

A table is kept among the case's facts, and drawn if a `Metric` gives it the hint "table".
The table `kernels`, with the columns `name`, `calls` and `ns`, is what `Results.kernels` gives.
"""


def _context_switches() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_nvcsw + usage.ru_nivcsw


def _running_threads(among: Iterable[int] | None) -> Set[int]:
    """Return the other threads of this process that run or wait for a CPU. Only Linux tells."""
    tasks = Path("/proc/self/task")
    running = set()
    for thread in (int(task.name) for task in tasks.glob("*")) if among is None else among:
        with suppress(OSError):  # It has just ended.
            after_name = (tasks / f"{thread}/stat").read_bytes().rpartition(b") ")[2]
            if after_name.startswith(b"R"):
                running.add(thread)
    return running - {get_native_id()}


class HostClock(NamedTuple):
    """All that checking and timing know of the host's time. Tests pass in one of their own."""

    now: Callable[[], float] = perf_counter
    context_switches: Callable[[], int] = _context_switches
    running_threads: Callable[[Iterable[int] | None], Set[int]] = _running_threads
    """Gives those of some threads, or of all, that are running, apart from the caller."""

    sleep: Callable[[float], object] = sleep


class Workload(Protocol):
    """A kernel that has passed its first check, and what a device needs to time it."""

    @property
    def problem(self) -> Problem:
        """The problem that it solves."""

    @property
    def run(self) -> Callable[[int], object]:
        """`run(iterations)` does the operation that many times."""

    @property
    def out(self) -> Array:
        """The array that it writes; the first, of several."""

    @property
    def restore(self) -> Callable[[], object] | None:
        """A function to call, untimed, before each `run(1)`, if the kernel overwrites inputs."""

    @property
    def waits(self) -> bool:
        """Whether `run` waits for the work, as it must where other host threads launch it."""

    @property
    def options(self) -> Mapping[str, Any]:
        """The options in force. Budgets are this round's share."""

    @property
    def brief(self) -> bool:
        """Whether this is a trial, as for an autotuner, that needs only a cheap ns/op."""

    def sample_loops(self, seconds: Callable[[int], float]) -> Sequence[float]:
        """Take the case's samples: calibrate, then call `seconds(loops)` until there are enough."""

    def sample_calls(self, seconds: Callable[[], float | None]) -> Sequence[float]:
        """Take the case's samples, one call each. `seconds()` returns None to drop a sample.

        The result is empty if every sample was dropped until the timeout.
        """

    def poison_output(self) -> None:
        """Give `out` values that the next call is sure to change."""

    def check(self, call: Callable[[], object]) -> object:
        """Check another way to run the kernel, on new inputs. Raises WrongResult."""

    def progress(self, stage: str) -> None:
        """Show that the case is alive, during work that could outlast `--kill-after`."""

    def warn(self, text: str) -> None:
        """Add a footnote to the case's row."""

    def note(self, key: str, text: str) -> None:
        """Put a text in the case's row, as `Context.note` does."""


@dataclass(frozen=True)
class Timing:
    """What a device reports besides the samples."""

    method: str
    """How the samples were timed: the case's `timing`."""

    figures: Figures = field(default_factory=dict)
    """Each goes into the results file. A number is given as the median over the rounds."""


@dataclass
class Timer:
    """Takes one sample at a time, with no warm-up and no check, and makes no other call."""

    method: str
    """How it times. Read this after the samples, which can show that another way is needed."""

    seconds: Callable[[int], float | None]
    """`seconds(calls)` times that many calls together. It returns None to drop the sample."""

    single_calls: bool = False
    """Whether `calls` must be 1, as for a cold sample."""


class Device(ABC):
    """A kind of hardware, offered through the `tensorbench_devices` hook.

    Making one must be cheap. The command calls only `configure`, `describe_metrics` and
    `common_timing` in its own process. `discover` gets a worker to itself, and any other worker
    calls `open` first.
    """

    name: str
    """What `Backend(device=...)` takes."""

    xp: ArrayModule
    """The module of this device's arrays. `open` may set it."""

    modules: Sequence[str] = ()
    """What `open` imports, if that is slow. Importing these must not start the device."""

    stream: int = 0
    """The handle of the timed stream."""

    band_elements: int = 2**25
    """How many elements the checker works on at a time."""

    settings: Sequence[Option] = ()
    """Options that change the hardware, through `configure`, in place of a run."""

    ceiling_options: Mapping[str, Any] = MappingProxyType({})
    """Options for the probes of `--roofline`, which need nothing but their time."""

    is_host: bool = False
    """Whether its operands are in the host's memory, and its work runs on the host's threads.

    Its cases then have a thread count in place of a device's number.
    """

    multiply_add_rows: int = 65536
    """The rows of multiply-adds with which `--roofline` fills the device and hides a launch."""

    matrix_dtypes: Collection[str] = ()
    """The types that it multiplies on matrix units, whose ceiling `--roofline` measures."""

    typical_rates: tuple[float, float, float] = (1e12, 20e12, 20e9)
    """The bytes, FLOPs and checked bytes of a second, roughly, for estimating a run's length."""

    samples_loops: bool = False
    """Whether `measure` uses `sample_loops`, so that its samples fill the round's wall time."""

    host_clock: HostClock = HostClock()
    """The clock by which the core keeps its budgets, and by default times calls. It is private."""

    def describe_metrics(self) -> Iterable[Metric]:
        """Describe the figures that `measure` and `measure_figures` give."""
        return ()

    def configure(self, changes: Sequence[tuple[Mapping[str, Any], str, Any]]) -> Iterable[str]:
        """Make changes in the order given, and yield a line about each, or raise Unsupported.

        A change is a device's description with its `index`, a setting's name, and the value.
        """
        return ()

    def discover(self) -> Sequence[Mapping[str, Any]]:
        """Describe each device of this kind, or raise Unsupported.

        A description has a `name`, and may have `memory` in bytes, `versions` of libraries and
        `warnings`. All of it goes into the results file.
        """
        return [{"name": self.name}]

    @abstractmethod
    def open(self, index: int) -> None:
        """Make one device of this kind, and its timed stream, current for good."""

    @abstractmethod
    def free_memory(self) -> int:
        """Return how many bytes can be allocated now."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Array:
        """Return zeroed bytes, aligned to at least 64, or raise MemoryError."""

    def share(self, nbytes: int) -> tuple[Array, object]:
        """Allocate as `allocate` does, and also return a picklable handle for `attach`."""
        raise Unsupported(f"the {self.name} device cannot share its memory with another process")

    def attach(self, handle: Any) -> Array:
        """Return the bytes that another process has shared, which must outlive their use here."""
        raise NotImplementedError

    def checksum(self, memory: Array) -> int:
        """Return a number by which to tell whether some aligned bytes are as they were.

        The default reads them on the host. Other bytes have the same number once in 2^64 times.
        """
        return xxh3_64_intdigest((memory if isinstance(memory, np.ndarray) else memory.get()).data)

    @abstractmethod
    def synchronize(self) -> None:
        """Wait until all work on the device is done."""

    def warm_up(self, workload: Workload) -> None:  # noqa: B027
        """Prepare to time a kernel that has just passed its first check. May raise WrongResult."""

    @abstractmethod
    def measure(self, workload: Workload) -> Timing:
        """Time a kernel, through one of the workload's sampling methods."""

    def measure_figures(self, workload: Workload, seconds: float) -> Figures:
        """Measure anything else of a kernel whose calls were found to take `seconds`.

        It follows the samples, whether `measure` or `tensorbench.timeit` took them.
        """
        return {}

    @contextmanager
    def timer(self, workload: Workload) -> Iterator[Timer]:
        """Give a timer for calls that the core makes itself, such as the checked ones.

        Several may be open at once. The default is a wall clock that waits for the device.
        """

        def seconds(calls: int) -> float:
            steps, total = ([1] * calls if workload.restore else [calls]), 0.0
            for step in steps:
                if workload.restore:
                    workload.restore()
                self.synchronize()
                start = self.host_clock.now()
                workload.run(step)
                self.synchronize()
                total += self.host_clock.now() - start
            return total

        yield Timer("synchronized", seconds)

    @contextmanager
    def timers(self, workloads: Sequence[Workload]) -> Iterator[Sequence[Timer]]:
        """Give a timer for each of some rivals, which take turns on the same operands.

        All of them should time by one method.
        """
        with ExitStack() as opened:
            yield [opened.enter_context(self.timer(workload)) for workload in workloads]

    def common_timing(self, timings: Collection[str]) -> str | None:
        """Return the one method for rivals, if any of them was timed by one that calls for that.

        Workers time rivals apart. The command passes this to them as `options["timing"]`, and
        times again those that had another method.
        """
        return None

    def peak_rates(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        """Return the FLOP/s on this type, and the bytes written a second, that none can exceed."""
        return math.inf, math.inf

    @contextmanager
    def borrowed(self, index: int) -> Iterator[None]:
        """Open a device for a while in a user's own process, and then leave that as it was."""
        self.open(index)
        yield

    def profiling(self, case: str) -> AbstractContextManager[object]:
        """Return what surrounds the one call that `--profile` makes."""
        return nullcontext()

    @abstractmethod
    def release(self) -> None:
        """Give back a finished case's memory. If this raises, a fresh worker takes over."""

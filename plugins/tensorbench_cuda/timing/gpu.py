"""This module defines what a measurement needs of a GPU.

All work goes to the timed stream unless a method says otherwise.
"""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from tensorbench_cuda.runtime import Launch

NS = 1e9
"""A second has this many nanoseconds."""


class CannotCapture(Exception):
    """The work does something that a CUDA graph cannot hold."""


class Activity(NamedTuple):
    """An activity is one kernel, memset or copy. Its times are in nanoseconds."""

    start: float
    end: float
    name: str = ""

    @property
    def ns(self) -> float:
        return self.end - self.start


def busy_ns(activities: Sequence[Activity]) -> float:
    """Return for how long at least one of the activities was running."""
    busy, reached = 0.0, -math.inf
    for start, end, _ in sorted(activities):
        busy += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return busy


Tracer = Callable[[Launch], Sequence[Activity] | None]
"""A tracer makes one call, waits for the device, and returns that call's activities.

It returns None if CUPTI lost the times of any.
"""


CycleCounter = Callable[[Launch], float]
"""A cycle counter makes one call, waits for the device, and returns its kernels' SM cycles."""


class HostClock:
    """This clock is bound when the package loads, before a user's plugin can patch `time`."""

    now = staticmethod(time.perf_counter)
    sleep = staticmethod(time.sleep)


class Watch(Protocol):
    """A watch remembers an array, to tell whether it changes."""

    def snapshot(self) -> None:
        """Copy the array now. This uses another stream, so it works while the gate is closed."""

    def changed(self) -> bool:
        """Return whether the snapshot holds other values than the array had at first."""


class Gpu(Protocol):
    @property
    def default_clock(self) -> float:
        """This is the SM clock, in Hz, that the GPU reaches when it is not throttled."""

    steady_clock: float | None
    """This is the SM clock, in Hz, if the GPU has been found to stay far below its default."""

    @property
    def whole_context(self) -> bool:
        """This is true if other streams can be held and joined. If not, those calls do nothing."""

    def now(self) -> float:
        """Return the host's clock, in seconds."""

    def sleep(self, seconds: float) -> None: ...

    def synchronize(self) -> None:
        """Wait for the timed stream."""

    def synchronize_device(self) -> None: ...

    def flush_l2(self) -> None: ...

    def gate(self, timeout: float) -> AbstractContextManager[None]:
        """Hold the stream back until the block ends, or for `timeout` seconds at most."""

    def gate_timed_out(self) -> bool:
        """Return whether the latest gate timed out.

        This and the readings below need a `synchronize` first.
        """

    def record_start(self) -> None: ...

    def hold_other_streams(self) -> None:
        """Make all later work, on any stream, wait for the start event."""

    def join_other_streams(self) -> None:
        """Make the timed stream wait for all the work that is queued, on any stream."""

    def record_stop(self) -> None: ...

    def elapsed(self) -> float:
        """Return the seconds from the start event to the stop event."""

    def stamp_before(self) -> None: ...

    def stamp_after(self) -> None: ...

    def sm_clock(self) -> float | None:
        """Return the SM clock between the two stamps, in Hz, or None if it could not be read."""

    def watch(self, array: Any) -> Watch: ...

    def capture(self, launch: Launch, launches: int) -> Launch:
        """Return the replay of a CUDA graph of that many launches, or raise CannotCapture."""

    def tracing(self) -> AbstractContextManager[Tracer]:
        """Give a tracer. Entering raises Unsupported if CUPTI cannot be used, and may be nested."""

    def counting_cycles(self) -> AbstractContextManager[CycleCounter]:
        """Give a cycle counter, under the same rules as `tracing`."""

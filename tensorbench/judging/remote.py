"""Presents a solution's process to the sequence as a kernel, and the device that times it.

The process times its own calls, since only it can see their start and end on a GPU. The worker
holds each of those times against its own clock.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import median
from typing import Any

import msgspec
import numpy as np

from tensorbench.api import Approximate, Returning, Timer, Workload
from tensorbench.api.device import Figures
from tensorbench.judging.messages import Reply
from tensorbench.judging.prepared import PreparedTask
from tensorbench.judging.process import SolutionProcess
from tensorbench.measure.arrays import Arrays
from tensorbench.measure.kernels import BoundKernel
from tensorbench.measure.sampler import CLOCK_STEP
from tensorbench.verify.operands import Operands

# These are judgements, each with its reason.

EMPTY_CALLS = 5
"""The cost of a request is the median of this many, which outvotes a first call and a stall."""

LEEWAY = 1.25
"""The worker's clock may read this many times the reported time, as a longer wait wakes slower."""

SHORTEST_SLACK = 200e-6
"""It may read this many seconds more besides, in which a result is found and handed to a copy."""

SLOWEST_COPY = 16
"""Results of another layout may take this many times a plain copy, as a transposition does."""


class RemoteKernel(BoundKernel):
    """A solution, whose process leaves the results of its calls in the shared outputs."""

    def __init__(
        self,
        timer: Callable[[int], object],
        math: Sequence[str],
        operands: Operands,
        arrays: Arrays,
    ) -> None:
        def call() -> None:
            timer(1)

        super().__init__(Approximate(Returning(call), math), operands, arrays)
        self._timer = timer

    @property
    def run(self) -> Callable[[int], object]:
        return self._timer

    def collect(self) -> None:
        """Do nothing, since the process has copied its results before it replied."""


class RemoteDevice:
    """The worker's device, but for its timing, which is done in one solution's process."""

    def __init__(self, task: PreparedTask, process: SolutionProcess, single_calls: bool) -> None:
        """Learn what a request costs, while the process holds no code of the solution's yet."""
        self._device, self._operands, self._process = task.device, task.checker.operands, process
        self._timer = Timer("", self.seconds, single_calls)
        self._resets_state = False
        empty = [self._call(1) for _ in range(EMPTY_CALLS)]
        costs = [wall - (reply.seconds or 0) for wall, reply in empty]
        self._overhead = median(costs) + task.reference.untimed
        self._longest_copy = SLOWEST_COPY * median(reply.copying for _, reply in empty)
        self._resets_state = task.resets_state
        _, peak_bytes = self._device.peak_rates(np.dtype(np.float32))
        written = sum(tensor.nbytes for tensor in task.problem.outputs)
        self._least = min(task.reference.seconds / LEEWAY, written / peak_bytes)
        """No call is faster than writing its results, unless the reference returns views too."""
        self.slack = SHORTEST_SLACK + self._overhead / 2
        """The seconds by which the worker's clock may be off."""
        self._seen = 0.0
        """The seconds of the latest calls by the worker's clock."""
        self._fastest: dict[int, float] = {}
        """The least of those, by the number of calls."""
        self.calls = self.overruled = 0
        """The number of times that were reported, and of those that the worker has replaced."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._device, name)

    @property
    def single_calls(self) -> bool:
        return self._timer.single_calls

    def seconds(self, calls: int) -> float | None:
        """Time that many calls, and return the reported time if the worker's clock bears it out.

        A busy machine delays many replies, so only the fastest call so far counts against it.
        """
        if calls > 1 and (self._operands.restores or self._timer.single_calls):
            return sum(self.seconds(1) or 0 for _ in range(calls))
        self._operands.restore()
        wall, reply = self._call(calls)
        self._seen = max(CLOCK_STEP, wall - self._overhead - min(reply.copying, self._longest_copy))
        fastest = self._fastest[calls] = min(self._seen, self._fastest.get(calls, math.inf))
        if (reported := reply.seconds) is None:
            return None
        self.calls += 1
        self.overruled += not self._bears_out(fastest, reported)
        seconds = min(reported, wall) if self._bears_out(fastest, reported) else fastest
        return max(seconds, calls * self._least)

    def on_its_own(self, seconds: float | None) -> float:
        """Return the latest call's time as the worker's clock bears it out for that very call."""
        return seconds if seconds and self._bears_out(self._seen, seconds) else self._seen

    def _bears_out(self, seen: float, reported: float) -> bool:
        return seen <= LEEWAY * reported + self.slack

    def warm_up(self, workload: Workload) -> None:
        self._device.synchronize()
        self._timer.method = self._process.ask("warm_up").method
        self._reset_state()

    @contextmanager
    def timer(self, workload: Workload) -> Iterator[Timer]:
        yield self._timer

    @contextmanager
    def timers(self, workloads: Sequence[Workload]) -> Iterator[list[Timer]]:
        yield [self._timer]

    def measure_figures(self, workload: Workload, seconds: float) -> Figures:
        self._device.synchronize()
        reply = self._process.ask("figures", seconds)
        self._reset_state()
        for warning in reply.warnings:
            workload.warn(warning)
        kernels = {} if reply.kernels is None else {"kernels": msgspec.to_builtins(reply.kernels)}
        return {**reply.figures, **kernels}

    def _call(self, calls: int) -> tuple[float, Reply]:
        """Return the seconds from a request to its reply, and that reply."""
        now = self._device.host_clock.now
        self._device.synchronize()
        start = now()
        reply = self._process.ask("call", calls)
        wall = now() - start
        self._timer.method = reply.method
        self._reset_state()
        return wall, reply

    def _reset_state(self) -> None:
        """Have a module's state put back. That is not timed, so it precedes the next inputs."""
        if self._resets_state:
            self._process.ask("reset_state")

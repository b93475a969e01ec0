"""`--cold`: each timed call on the CPU finds its operands in memory, and in no cache."""

from __future__ import annotations

import math
import mmap
from collections.abc import Sequence
from functools import partial
from itertools import cycle, repeat
from statistics import median
from typing import TYPE_CHECKING

import numpy as np

from tensorbench.api import NANO, Metric, Timer, Unsupported
from tensorbench.cpu.rotation import PAGE, Rotation
from tensorbench.cpu.timer import Now, wall_seconds
from tensorbench.host import processor, resources
from tensorbench.results.record import COLD

if TYPE_CHECKING:  # Every command loads this device, but only timing needs pyperf and the checker.
    from tensorbench.measure.workload import CheckedWorkload
    from tensorbench.verify.operands import Operands

CACHE_FILLS = 3
"""The calls between two uses of a copy fill the caches this many times. Once is too few, since a
last-level cache does not always evict its oldest line."""

MAX_OVERSIZE = 3
"""The copies may take this many times what they must fill, where a call skips part of an operand.
It is a judgement of how much memory a benchmark may ask for."""

OVERHEAD_MATTERS_BELOW = 100e-6
"""Rotating adds a microsecond or two to a call, which is under 2% of more seconds than this."""

OVERHEAD_TRIES = 7
"""The overhead is the median of this many differences, which outvotes three stalls."""

OVERHEAD_LOOPS = 16
"""Each difference is of this many calls, so that the clock's own step does not show in it."""

OVERHEAD = Metric("cold_overhead_ns", "overhead", "ns")

FEW_COPIES = "its copies alone would not fill the caches, so one core also reads other memory"


class ColdOperands:
    """Copies of the operands as they are now. New values would reach only one of them."""

    def __init__(self, workload: CheckedWorkload, now: Now, reads_known_bytes: bool) -> None:
        """If a call may read any part of its arrays, no number of copies is sure to be enough."""
        operands, self._now = workload.operands, now
        used = operands.inputs if workload.kernel.returns else operands.all
        # The smallest first, for they would still be cached if they were copied last.
        spans = sorted((operand.pages(PAGE) for operand in used), key=len)
        self._copies, missing = copies_needed(list(map(len, spans)), workload.problem.bytes)
        self._is_short = missing > 0
        if not reads_known_bytes:
            missing = _bytes_to_evict()
        operands.restore()
        rotations = [Rotation(span, self._copies) for span in spans if self._copies > 1]
        self._rotate = partial(_next_copies, operands, rotations, now)
        self._filler, self._turns = np.ones(missing, np.uint8), cycle(range(self._copies))

    def timer(self, workload: CheckedWorkload) -> Timer:
        """Return a timer for any kernel on these operands, and say on its row that it is cold."""
        if self._is_short:
            workload.warn(FEW_COPIES)
        exception = ", except for any result that it allocates" if workload.kernel.returns else ""
        workload.note("caches", f"cold{exception}")
        prepare = partial(self._prepare, workload)
        return Timer(COLD, partial(wall_seconds, self._now, workload.run, prepare))

    def _prepare(self, workload: CheckedWorkload) -> None:
        self._rotate()
        if self._filler.size and next(self._turns) == 0:
            self._filler.max()
            if self._copies > 1:  # One is spent on bringing the kernel's code back.
                workload.run(1)
                self._prepare(workload)


def copies_needed(sizes: Sequence[int], moved: int) -> tuple[int, int]:
    """Return how many copies such operands get, and by how many bytes their calls fall short.

    A call moves `moved` bytes. Operands start on a page and so share their cache sets, which
    makes a tiny one count as a page.
    """
    wanted = _bytes_to_evict()
    if not (size := sum(sizes)):
        return 1, 0
    touched = min(size, (moved or size) + PAGE * len(sizes))
    room = max(MAX_OVERSIZE * wanted, 2 * size)
    fitting = max(1, min(room, resources.free_memory() // 2) // size)
    copies = min(math.ceil(wanted / touched), fitting)
    return copies, max(0, wanted - copies * touched)


def _bytes_to_evict() -> int:
    if not (cache := processor.cache_bytes(resources.usable_cpus())):
        raise Unsupported("a cold time needs the sizes of the caches, which this system hides")
    return CACHE_FILLS * cache


def overhead(workload: CheckedWorkload, cold_seconds: float, now: Now) -> dict[str, float]:
    """Measure what a warm call loses by being timed alone, after a rotation of other pages."""
    if cold_seconds >= OVERHEAD_MATTERS_BELOW:
        return {}
    operands = workload.operands
    pages = np.frombuffer(mmap.mmap(-1, PAGE * len(operands.all), mmap.MAP_PRIVATE), np.uint8)
    others = [Rotation(page, 2) for page in pages.reshape(-1, PAGE)]
    rotate = partial(_next_copies, operands, others, now)
    after = partial(wall_seconds, now, workload.run, loops=OVERHEAD_LOOPS)
    added = median(after(rotate) - after(workload.restore) for _ in range(OVERHEAD_TRIES))
    return {OVERHEAD.name: max(0.0, added) / OVERHEAD_LOOPS / NANO}


def _next_copies(operands: Operands, rotations: Sequence[Rotation], now: Now) -> None:
    operands.restore()  # This restores the copy that is leaving, since it brings it into the cache.
    for rotation in rotations:
        rotation.advance()
    wall_seconds(now, _idle, None, 1)  # The system calls have cooled the interpreter and the clock.


def _idle(iterations: int) -> None:
    for _ in repeat(None, iterations):
        pass

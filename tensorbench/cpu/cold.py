"""`--cold`: each timed call on the CPU finds its operands in memory, and in no cache."""

import math
import mmap
from collections.abc import Sequence
from functools import partial
from itertools import cycle, repeat
from statistics import median

import numpy as np

from tensorbench.api import NANO, Timer, Timing, Unsupported
from tensorbench.cpu.device import COLD_OVERHEAD, wall_seconds
from tensorbench.cpu.rotation import PAGE, Rotation
from tensorbench.host import processor
from tensorbench.host import resources as host
from tensorbench.measure.kernels import BoundKernel
from tensorbench.measure.workload import CheckedWorkload
from tensorbench.results.record import COLD
from tensorbench.verify.operands import Operands

CACHES_PER_LAP = 3
"""A last cache does not always evict its oldest line, so it keeps part of a shorter lap."""

MAX_LAPS = 3
"""Of memory for the copies, which is more than a lap where a call skips part of an operand."""

OVERHEAD_MATTERS_BELOW, OVERHEAD_TRIES, OVERHEAD_LOOPS = 100e-6, 7, 16

FEW_COPIES = "its copies alone would not fill the caches, so one core also reads other memory"


class ColdOperands:
    """Copies of the operands as they are now. New values would reach only one of them."""

    def __init__(self, workload: CheckedWorkload, knows_bytes: bool = True) -> None:
        """A user's function may read any part of its arrays, so no lap is sure to be enough."""
        operands = workload.checker.operands
        used = operands.inputs if workload.kernel.returns else operands.all
        # The smallest first, for they would still be cached if they were copied last.
        spans = sorted((operand.pages(PAGE) for operand in used), key=len)
        self._copies, missing = lap_of(list(map(len, spans)), workload.problem.bytes)
        self._is_short = missing > 0
        if not knows_bytes:
            missing = _lap_bytes()
        operands.restore()
        rotations = [Rotation(span, self._copies) for span in spans if self._copies > 1]
        self._rotate = partial(_next_copies, operands, rotations)
        self._filler, self._turns = np.ones(missing, np.uint8), cycle(range(self._copies))

    def timer(self, workload: CheckedWorkload) -> Timer:
        """For any kernel on these operands."""
        if self._is_short:
            workload.warn(FEW_COPIES)
        return Timer(COLD, partial(wall_seconds, workload.run, partial(self._prepare, workload)))

    def _prepare(self, workload: CheckedWorkload) -> None:
        self._rotate()
        if self._filler.size and next(self._turns) == 0:
            self._filler.max()
            if self._copies > 1:  # One is spent on bringing the kernel's code back.
                workload.run(1)
                self._prepare(workload)


def measure(workload: CheckedWorkload) -> Timing:
    """As `Device.measure`."""
    timer = ColdOperands(workload).timer(workload)
    seconds = median(workload.sample_loops(lambda loops: timer.seconds(loops) or 0.0))
    return Timing(COLD, {} if workload.brief else overhead(workload, seconds))


def lap_of(sizes: Sequence[int], moved: int) -> tuple[int, int]:
    """The copies of operands of these sizes, and the bytes by which their calls fall short.

    A call moves `moved` bytes. Operands start on a page and so share their cache sets, which
    makes a tiny one count as a page.
    """
    lap = _lap_bytes()
    if not (size := sum(sizes)):
        return 1, 0
    touched = min(size, (moved or size) + PAGE * len(sizes))
    room = max(MAX_LAPS * lap, 2 * size)
    fitting = max(1, min(room, host.free_memory() // 2) // size)
    copies = min(math.ceil(lap / touched), fitting)
    return copies, max(0, lap - copies * touched)


def _lap_bytes() -> int:
    if not (cache := processor.cache_bytes(host.usable_cpus())):
        raise Unsupported("a cold time needs the sizes of the caches, which this system hides")
    return CACHES_PER_LAP * cache


def overhead(workload: CheckedWorkload, cold_seconds: float) -> dict[str, float]:
    """What a warm call loses by being timed alone after a rotation, here one of other pages."""
    if cold_seconds >= OVERHEAD_MATTERS_BELOW:
        return {}
    operands = workload.checker.operands
    pages = np.frombuffer(mmap.mmap(-1, PAGE * len(operands.all), mmap.MAP_PRIVATE), np.uint8)
    others = [Rotation(page, 2) for page in pages.reshape(-1, PAGE)]
    rotate = partial(_next_copies, operands, others)
    after = partial(wall_seconds, workload.run, loops=OVERHEAD_LOOPS)
    added = median(after(rotate) - after(workload.restore) for _ in range(OVERHEAD_TRIES))
    return {COLD_OVERHEAD.name: max(0.0, added) / OVERHEAD_LOOPS / NANO}


def notes(kernel: BoundKernel) -> dict[str, str]:
    return {"caches": "cold, but for any result that it allocates" if kernel.returns else "cold"}


def _next_copies(operands: Operands, rotations: Sequence[Rotation]) -> None:
    operands.restore()  # The copy that is leaving, since this brings it into the cache.
    for rotation in rotations:
        rotation.advance()
    wall_seconds(_idle, None, 1)  # The system calls have cooled the interpreter and the clock.


def _idle(iterations: int) -> None:
    for _ in repeat(None, iterations):
        pass

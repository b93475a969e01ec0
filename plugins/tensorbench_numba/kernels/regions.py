"""Hands out the work of a split kernel while it runs, so that a slow core does less of it.

The output is cut into regions. A region's work is a run of numbered tickets, one for each of its
strips in each layer of the sum. A thread starts regions while there are any left, and then draws
tickets in those of others. On a shared Xeon, the cores' matrix units differ fivefold in speed.
"""

import math

import numpy as np

from tensorbench_numba.runtime.memory import ALIGNMENT, Array, aligned_zeros
from tensorbench_numba.runtime.system import atomic_add, atomic_load, atomic_store, yield_processor
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix

# The table's first row is about the whole team. `STARTED` leaves out each thread's first region.
THREADS, STARTED, FINISHED = range(3)
# Each other row is a region's. From `LAYERS_DONE` on, it has a count for each strip.
ON_OFFER, DRAWN, HELPERS, LAYERS_DONE = range(4)
NO_REGION = -1
# A helper must first split a block for itself, which takes as long as about this many strips.
STRIPS_WORTH_HELPING = 3


def new_table(threads: int, regions: int, strips: int) -> Array:
    """Return the counters that the threads share, for regions of at most so many strips."""
    line = ALIGNMENT // 8
    columns = math.ceil((LAYERS_DONE + strips) / line) * line
    table = aligned_zeros((1 + regions, columns), np.dtype(np.int64))
    table[0, THREADS] = threads
    return table


@jit
def join(table: Matrix, number: int, strips: int, layers: int) -> Matrix:
    """Return a region's counters, and offer its tickets if it is high enough for another helper."""
    region = table.at(1 + number, 0)
    has_room = strips >= STRIPS_WORTH_HELPING * (2 + atomic_load(region.data, HELPERS))
    atomic_store(region.data, ON_OFFER, strips * layers if has_room else 0)
    return region


@jit
def draw_ticket(region: Matrix) -> int:
    return int(atomic_add(region.data, DRAWN, 1) - 1)


@jit
def await_turn(region: Matrix, strip: int, layer: int) -> None:
    """Wait until the earlier layers are added to this strip, so that results never vary."""
    while atomic_load(region.data, LAYERS_DONE + strip) != layer:
        yield_processor()


@jit
def end_turn(region: Matrix, strip: int, layer: int) -> None:
    atomic_store(region.data, LAYERS_DONE + strip, layer + 1)


@jit
def next_region(table: Matrix) -> int:
    """Return a region that nobody has started, or else the one that needs help the most."""
    regions = table.rows - 1
    fresh = table[0, THREADS] + atomic_add(table.data, STARTED, 1) - 1
    if fresh < regions:
        return int(fresh)
    chosen, most = NO_REGION, STRIPS_WORTH_HELPING
    for number in range(regions):
        region = table.at(1 + number, 0).data
        left = atomic_load(region, ON_OFFER) - atomic_load(region, DRAWN)
        share = left // (2 + atomic_load(region, HELPERS))
        if share > most:
            chosen, most = number, share
    if chosen != NO_REGION:
        atomic_add(table.at(1 + chosen, 0).data, HELPERS, 1)
    return chosen


@jit
def leave(table: Matrix) -> None:
    """Count this thread as finished. The last one clears the table for the next product."""
    if atomic_add(table.data, FINISHED, 1) == table[0, THREADS]:
        table[0, STARTED] = table[0, FINISHED] = 0
        for row in range(1, table.rows):
            for column in range(table.columns):
                table[row, column] = 0

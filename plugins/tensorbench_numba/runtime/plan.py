"""How an operation describes its work, so that any number of threads can share it."""

import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.target import CACHE_LINE, ISA, L2_BYTES, L3_BYTES, SLOW_L3

# These are rough rates of one core on cached data. They need not be exact, since they only narrow
# down which thread counts to try.
BYTES_PER_NS = 100
VECTOR_INSTRUCTIONS_PER_NS = 6
# Arrays of nearly the size of L3 do not stay in it, because conflicts and other data evict them.
USABLE_L3_SHARE = 0.75
# Once a thread's share is this many times its L2, most of it goes through L3. Where L3 is no faster
# than memory, streamed stores then pay.
L2_SIZES_WORTH_STREAMING = 1.5
# Where a row ends inside a cache line, a plain store meets a streamed one, and stalls. In rows
# shorter than this, those stalls would outweigh what streaming saves.
MIN_RAGGED_ROW_BYTES = 2048


@dataclass(frozen=True)
class Part:
    """One of `count` nearly equal parts of the work."""

    index: int
    count: int
    # The cores of a processor of several dies may each have an L3 of their own.
    shares_l3: bool = True

    def span(self, length: int, multiple: int = 1) -> slice:
        """Return this part of `range(length)`, cut at multiples of `multiple`. It may be empty."""
        units = -(-length // multiple)
        start, stop = (units * i // self.count * multiple for i in (self.index, self.index + 1))
        return slice(min(start, length), min(stop, length))

    def column_span(self, array: Array) -> slice:
        """Return this part of the last axis, in whole cache lines so that threads share none."""
        return self.span(array.shape[-1], CACHE_LINE // array.itemsize)

    def weighted_span(self, costs: Array) -> slice:
        """Return this part of items whose costs differ, so that all parts cost about the same."""
        midpoints = np.cumsum(costs) - costs / 2
        cuts = costs.sum() * np.array([self.index, self.index + 1]) / self.count
        return slice(*np.searchsorted(midpoints, cuts).tolist())


@dataclass(frozen=True)
class Plan:
    """An operation's work: the call that does each part, and an estimate of one thread's time."""

    call: Callable[[Part], Call]
    serial_ns: float
    # The work cannot be cut into more parts than this.
    max_parts: int = sys.maxsize


def estimate_ns(*arrays: Array, instructions: float = 0) -> float:
    """Estimate the time to touch the arrays once, or to run the instructions if that is longer.

    `instructions` counts scalar instructions, which are taken to run as vectors.
    """
    vector_instructions = instructions / ISA.lanes(arrays[-1].itemsize)
    memory_ns = sum(array.nbytes for array in arrays) / BYTES_PER_NS
    return max(memory_ns, vector_instructions / VECTOR_INSTRUCTIONS_PER_NS)


def exceeds_cache(*arrays: Array, caches: int = 1) -> bool:
    """Return whether the arrays are so large that they come from memory in every iteration."""
    return sum(array.nbytes for array in arrays) > caches * USABLE_L3_SHARE * L3_BYTES


def streaming_pays(part: Part, *arrays: Array, l2_sizes: float = L2_SIZES_WORTH_STREAMING) -> bool:
    """Return whether to write the last array with streamed stores, which bypass the caches."""
    row_bytes = arrays[-1].shape[-1] * arrays[-1].itemsize
    if row_bytes % CACHE_LINE and row_bytes < MIN_RAGGED_ROW_BYTES:
        return False
    own_bytes = sum(array.nbytes for array in arrays) / part.count
    misses_l3 = exceeds_cache(*arrays, caches=1 if part.shares_l3 else part.count)
    return misses_l3 or (SLOW_L3 and own_bytes > l2_sizes * L2_BYTES)

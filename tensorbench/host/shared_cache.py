"""Measures the cache that cores share, which a host's other guests can slow for a whole run."""

from functools import cache
from time import perf_counter

import numpy as np

from tensorbench.host import processor

USUAL_L2_BYTES = 2**20
"""This size is assumed where the operating system does not tell it."""

L2_SIZES_COPIED = 3
"""A copy of this many times L2 misses it, and fits in any L3. It is a judgement."""

COPIES = 20
"""So many copies take about a millisecond, and their median ignores an interrupt."""


@cache
def private_bytes() -> int:
    """Return the size of L2. Work on more than that depends on the shared cache."""
    return next((one["size"] for one in processor.caches(0) if one["level"] == 2), USUAL_L2_BYTES)


def copy_ns() -> float:
    """Return the time of a fixed copy through the shared cache."""
    source, target = np.ones((2, L2_SIZES_COPIED * private_bytes()), np.uint8)
    seconds = []
    for _ in range(COPIES):
        start = perf_counter()
        np.copyto(target, source)
        seconds.append(perf_counter() - start)
    return float(np.median(seconds)) * 1e9

"""This module takes a checksum of a GPU's memory, in the time that it takes to read that."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from tensorbench_cuda import runtime

THREADS = 256
BLOCKS_PER_MULTIPROCESSOR = 8
"""So many blocks of so many threads are the 2,048 that the largest multiprocessors hold."""


def checksum_of(memory: runtime.Array) -> int:
    """Return 64 bits that stand for some contiguous, aligned bytes."""
    import cupy

    total = cupy.zeros((), np.uint64)
    kernel, most_blocks = _kernel(runtime.current_device())
    blocks = min(most_blocks, memory.size // THREADS + 1)
    kernel((blocks,), (THREADS,), (memory, np.uint64(memory.size), total))
    return int(total)


@cache
def _kernel(device: int) -> tuple[Any, int]:
    """Return the kernel, and the number of blocks that fill the current device."""
    import cupy

    source = (files(__package__) / "checksum.cu").read_text(encoding="utf-8")
    kernel = cupy.RawKernel(source, "checksum", ("-std=c++17",))
    return kernel, BLOCKS_PER_MULTIPROCESSOR * runtime.multiprocessor_count()

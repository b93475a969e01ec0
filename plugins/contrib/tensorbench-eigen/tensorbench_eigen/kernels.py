"""This module builds a case's library, and picks the fastest way for Eigen to run it."""

import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorbench as tb
from tensorbench_eigen import headers
from tensorbench_eigen.build import Variant
from tensorbench_eigen.library import Executor, load
from tensorbench_eigen.pools import Pool, can_pin

LARGE_INDEX = 2**30
"""This is half of what 32 bits hold, because Eigen's GPU loops step past the last element."""

LARGE_WORK = 2**26
"""From this many bytes or FLOPs, Eigen's caller is taken to only wait, and to need no CPU. It is a
judgement, and below it both kinds of pool are timed.
"""


def set_up(
    source: Path, entries: Sequence[str], gpu: bool, problem: tb.Problem, arrays: Sequence[Any]
) -> tb.Loop:
    """Return the fastest of `entries`, which name equivalent loops in the source's table."""
    context = tb.context()
    if not all(array.flags.c_contiguous for array in arrays):
        raise tb.Unsupported("an Eigen tensor has no strides, so operands must be in C order")
    device = "gpu" if gpu else "pool" if context.threads > 1 else "default"
    fits_32_bits = all(array.size < LARGE_INDEX for array in arrays)
    library = load(source, Variant(device, problem.dtype.name, fits_32_bits))
    executors: Sequence[Executor | Pool] = (
        _pools(library, problem, context.threads)
        if device == "pool"
        else [Executor(library, stream=context.stream)]
    )
    loops = {(e, entry): tb.Loop(e.loop(entry, arrays)) for e in executors for entry in entries}
    executor, entry = context.fastest(loops, skip_wrong=True)

    context.note("Eigen", headers.version(headers.include_folder()))
    if isinstance(executor, Pool):
        context.note("pool", executor)
    if entry != problem.name:
        context.note("form", entry)
    return loops[executor, entry]


def _pools(library: ctypes.CDLL, problem: tb.Problem, threads: int) -> list[Pool]:
    pools = [Pool(library, threads, caller_has_cpu=False)]
    if can_pin(threads) and max(problem.bytes, problem.flops) < LARGE_WORK:
        pools.append(Pool(library, threads, caller_has_cpu=True))
    return pools

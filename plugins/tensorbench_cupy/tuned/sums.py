"""Launches the reductions."""

import math

import numpy as np

import tensorbench as tb
from tensorbench_cuda import Array, Launch, multiprocessor_count
from tensorbench_cupy.tuned.program import WARP, Program, block_size, ceil_div, pack_length

LOADS_IN_FLIGHT = 2
THREADS = 1024
TOTAL_BLOCKS_PER_MULTIPROCESSOR = 2

MAX_STRIP = 64
MIN_STRIP = 8
STRIP_THREADS = 1024
STRIP_BYTES_IN_FLIGHT = 64


def sum_rows(out: Array, a: Array) -> Launch:
    n = len(a)
    threads = block_size(ceil_div(n, LOADS_IN_FLIGHT * pack_length(a.dtype)), THREADS)
    program = Program("sum.cu", a.dtype, LOADS_IN_FLIGHT=LOADS_IN_FLIGHT)
    return program.bind("sum_rows", (n,), threads, out, a, n)


def sum_all(out: Array, a: Array) -> Launch:
    import cupy

    useful_threads = ceil_div(a.size, LOADS_IN_FLIGHT * pack_length(a.dtype))
    threads = block_size(useful_threads, THREADS)
    resident_blocks = TOTAL_BLOCKS_PER_MULTIPROCESSOR * multiprocessor_count()
    blocks = min(ceil_div(useful_threads, threads), resident_blocks)
    block_sums = cupy.zeros(blocks, tb.traits(a.dtype).accumulator)
    finished = cupy.zeros(1, np.uint32)
    program = Program("sum.cu", a.dtype, LOADS_IN_FLIGHT=LOADS_IN_FLIGHT)
    return program.bind("sum_all", (blocks,), threads, out, a, a.size, block_sums, finished)


def sum_columns(out: Array, a: Array) -> Launch:
    n = len(a)
    width = math.gcd(n, pack_length(a.dtype))
    strip = _strip(n, width)
    loads = STRIP_BYTES_IN_FLIGHT // (width * tb.traits(a.dtype).accumulator.itemsize)
    threads = block_size(ceil_div(n, loads) * strip // width, STRIP_THREADS)
    program = Program(
        "sum_columns.cu",
        a.dtype,
        STRIP=strip,
        WIDTH=width,
        LOADS_IN_FLIGHT=loads,
        MAX_THREADS=STRIP_THREADS,
    )
    return program.bind("sum_columns", (ceil_div(n, strip),), threads, out, a, n)


def _strip(n: int, width: int) -> int:
    """Wide strips read memory best, as long as they keep half of the multiprocessors busy."""
    strip = min(MAX_STRIP, WARP * width)
    while strip > MIN_STRIP and ceil_div(n, strip) < multiprocessor_count() // 2:
        strip //= 2
    return strip

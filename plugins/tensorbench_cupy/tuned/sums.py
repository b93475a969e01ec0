"""This module launches the reductions."""

import math

import numpy as np

import tensorbench as tb
from tensorbench_cuda import Array, Launch, multiprocessor_count
from tensorbench_cupy.tuned.program import WARP, Program, block_size, ceil_div, pack_length

LOADS_IN_FLIGHT = 2
"""Tuning chose 2 loads in blocks of 1024 threads over 4 loads in smaller blocks."""

THREADS = 1024
"""This is the largest block that CUDA allows."""

TOTAL_BLOCKS_PER_MULTIPROCESSOR = 2
"""This many such blocks fill the 2048 threads of one of Hopper's multiprocessors."""

MAX_STRIP = 64
"""A strip has at most this many columns. Tuning chose this range over a fixed width of 32."""

MIN_STRIP = 8
"""A strip of this many float32 columns still reads a whole 32-byte sector of each row."""

STRIP_THREADS = 1024
"""A strip has only one block, so that is as large as CUDA allows."""

STRIP_BYTES_IN_FLIGHT = 64
"""A thread loads this much before it adds. It is a judgement: four of the widest loads."""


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
    """Return the widest strip that keeps half of the multiprocessors busy. Wide ones read best."""
    strip = min(MAX_STRIP, WARP * width)
    while strip > MIN_STRIP and ceil_div(n, strip) < multiprocessor_count() // 2:
        strip //= 2
    return strip

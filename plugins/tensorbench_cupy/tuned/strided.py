"""This module launches the kernels that move a matrix's columns into rows."""

import math

from tensorbench_cuda import Array, Launch
from tensorbench_cupy.tuned.program import Program, ceil_div, pack_length

COLUMN_THREADS = 64
"""Blocks are small, so that even a short column is spread over many multiprocessors."""

TRANSPOSE_THREADS = 512
"""Tuning chose 512 over 256."""

TRANSPOSE_TILE = 64
"""This is the largest power of two whose padded tile of float64 fits in 48 KiB of shared memory."""


def copy_column(out: Array, a: Array, column: int) -> Launch:
    n = len(a)
    program = Program("column.cu", out.dtype, THREADS=COLUMN_THREADS)
    blocks = ceil_div(n, COLUMN_THREADS)
    return program.bind("copy_column", (blocks,), COLUMN_THREADS, out, a, n, column)


def transpose(out: Array, a: Array) -> Launch:
    n = len(a)
    program = Program(
        "transpose.cu",
        out.dtype,
        THREADS=TRANSPOSE_THREADS,
        TILE=TRANSPOSE_TILE,
        WIDTH=math.gcd(n, pack_length(out.dtype)),
    )
    tiles = ceil_div(n, TRANSPOSE_TILE)
    return program.bind("transpose", (tiles, tiles), TRANSPOSE_THREADS, out, a, n)

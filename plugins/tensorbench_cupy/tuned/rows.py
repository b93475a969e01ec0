"""This module launches the kernels that work on whole rows: softmax, the norms and gather.

The sizes below are judgements, for the reasons that they give.
"""

import math

import tensorbench as tb
from tensorbench_cuda import Array, Launch, multiprocessor_count
from tensorbench_cupy.tuned.program import (
    BUSY_THREADS_PER_MULTIPROCESSOR,
    WARP,
    Program,
    block_size,
    ceil_div,
    in_sequence,
    pack_length,
)

MAX_ROW_THREADS = 512
"""A block of this size can give each thread 128 registers, of a multiprocessor's 65,536."""

WARPS_PER_BLOCK = 4
"""Where a row takes one warp, a block takes this many rows, so that blocks are not tiny."""

REGISTER_BYTES = 128
"""Each thread holds this much of a row, which takes 32 of its registers."""

MAX_PACKS = 16
"""A thread holds at most this many packs, which keeps the unrolled code short for narrow packs."""

GATHER_THREADS = 256
"""This is the block size of the other flat kernels."""

GATHER_PACKS = 4
"""A thread has up to this many packs in flight, because each load waits for its index."""


def softmax(out: Array, x: Array) -> Launch:
    import cupy

    rows, columns = x.shape
    sizes = _row_sizes(x)
    if columns <= _chunk(sizes):
        program = Program("softmax.cu", x.dtype, SPLIT=0, **sizes)
        return program.bind("softmax", *_grid(rows, sizes), out, x, rows)

    sizes["PACKS"] = min(sizes["PACKS"], _packs_that_fill_the_gpu(x.size // sizes["WIDTH"]))
    chunks = ceil_div(columns, _chunk(sizes))
    program = Program("softmax.cu", x.dtype, SPLIT=1, **sizes)
    chunk_statistics = cupy.zeros((rows * chunks, 2), tb.traits(x.dtype).accumulator)
    grid = _grid(rows * chunks, sizes)
    measure = program.bind("measure_chunks", *grid, chunk_statistics, x)
    normalise = program.bind("normalise_chunks", *grid, out, x, chunk_statistics)
    return in_sequence(measure, normalise)


def norm(kernel: str, out: Array, *operands: Array, eps: float) -> Launch:
    rows, sizes = len(out), _row_sizes(out)
    program = Program("norms.cu", out.dtype, **sizes)
    return program.bind(kernel, *_grid(rows, sizes), out, *operands, rows, eps)


def gather(out: Array, table: Array, indices: Array) -> Launch:
    columns = table.shape[1]
    width = math.gcd(columns, pack_length(out.dtype))
    total_packs = out.size // width
    packs = min(GATHER_PACKS, _packs_that_fill_the_gpu(total_packs))
    program = Program(
        "gather.cu", out.dtype, COLUMNS=columns, WIDTH=width, PACKS=packs, THREADS=GATHER_THREADS
    )
    blocks = ceil_div(total_packs, packs * GATHER_THREADS)
    return program.bind("gather", (blocks,), GATHER_THREADS, out, table, indices, total_packs)


def _row_sizes(matrix: Array) -> dict[str, int]:
    """Return the constants of `row.cuh`. A few rows are spread over more threads than many are."""
    columns = matrix.shape[1]
    width = math.gcd(columns, pack_length(matrix.dtype))
    pack_bytes = width * tb.traits(matrix.dtype).accumulator.itemsize
    max_packs = min(REGISTER_BYTES // pack_bytes, MAX_PACKS)
    wanted_packs = min(max_packs, _packs_that_fill_the_gpu(matrix.size // width))
    row_packs = columns // width
    threads = block_size(ceil_div(row_packs, wanted_packs), MAX_ROW_THREADS)
    return {
        "COLUMNS": columns,
        "WIDTH": width,
        "PACKS": min(ceil_div(row_packs, threads), max_packs),
        "ROW_THREADS": threads,
        "ROWS_PER_BLOCK": WARPS_PER_BLOCK if threads == WARP else 1,
    }


def _chunk(sizes: dict[str, int]) -> int:
    return sizes["ROW_THREADS"] * sizes["PACKS"] * sizes["WIDTH"]


def _packs_that_fill_the_gpu(total_packs: int) -> int:
    """Return the most packs that each thread can take while the GPU still has enough threads."""
    return ceil_div(total_packs, BUSY_THREADS_PER_MULTIPROCESSOR * multiprocessor_count())


def _grid(rows: int, sizes: dict[str, int]) -> tuple[tuple[int], int]:
    rows_per_block = sizes["ROWS_PER_BLOCK"]
    return (ceil_div(rows, rows_per_block),), rows_per_block * sizes["ROW_THREADS"]

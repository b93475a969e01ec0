"""Launches the kernels that work on whole rows: softmax, the norms and gather."""

import math

import tensorbench as tb
from tensorbench_cuda import Array, Launch, multiprocessor_count
from tensorbench_cupy.tuned.program import WARP, Program, block_size, ceil_div, in_turn, pack_length

MAX_ROW_THREADS = 512
WARPS_PER_BLOCK = 4
"""Where a row takes only one warp."""

HELD_BYTES = 128
"""Of a row, in each thread's registers."""

MAX_PACKS = 16
BUSY_THREADS_PER_MULTIPROCESSOR = 1024

GATHER_THREADS = 256
GATHER_PACKS = 4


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
    of_chunks = cupy.zeros((rows * chunks, 2), tb.traits(x.dtype).accumulator)
    grid = _grid(rows * chunks, sizes)
    measure = program.bind("measure_chunks", *grid, of_chunks, x)
    normalise = program.bind("normalise_chunks", *grid, out, x, of_chunks)
    return in_turn(measure, normalise)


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
    """The constants of `row.cuh`. A few rows are spread over more threads than many are."""
    columns = matrix.shape[1]
    width = math.gcd(columns, pack_length(matrix.dtype))
    pack_bytes = width * tb.traits(matrix.dtype).accumulator.itemsize
    most_packs = min(HELD_BYTES // pack_bytes, MAX_PACKS)
    wanted_packs = min(most_packs, _packs_that_fill_the_gpu(matrix.size // width))
    row_packs = columns // width
    threads = block_size(ceil_div(row_packs, wanted_packs), MAX_ROW_THREADS)
    return {
        "COLUMNS": columns,
        "WIDTH": width,
        "PACKS": min(ceil_div(row_packs, threads), most_packs),
        "ROW_THREADS": threads,
        "ROWS_PER_BLOCK": WARPS_PER_BLOCK if threads == WARP else 1,
    }


def _chunk(sizes: dict[str, int]) -> int:
    return sizes["ROW_THREADS"] * sizes["PACKS"] * sizes["WIDTH"]


def _packs_that_fill_the_gpu(total_packs: int) -> int:
    """The most that each thread can take, while there are still enough threads."""
    return ceil_div(total_packs, BUSY_THREADS_PER_MULTIPROCESSOR * multiprocessor_count())


def _grid(rows: int, sizes: dict[str, int]) -> tuple[tuple[int], int]:
    rows_per_block = sizes["ROWS_PER_BLOCK"]
    return (ceil_div(rows, rows_per_block),), rows_per_block * sizes["ROW_THREADS"]

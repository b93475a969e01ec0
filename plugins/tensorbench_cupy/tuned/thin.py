"""This module launches the products that have a very short side, and so are bound by memory.

Set-up times these kernels against cuBLAS, so the first two limits only say when that is tried.
"""

import numpy as np

import tensorbench as tb
from tensorbench_cuda import Launch, multiprocessor_count
from tensorbench_cupy.tuned.operands import Product, access_width, is_row_major
from tensorbench_cupy.tuned.program import (
    BUSY_THREADS_PER_MULTIPROCESSOR,
    WARP,
    Program,
    block_size,
    ceil_div,
    pack_length,
)

MAX_VECTORS = 8
"""The matrix-vector kernels keep sums for every vector in registers, so they take only a few."""

MAX_SHORT_K = 16
"""`short_sums.cu` unrolls the whole of k, so k must be short."""

ROW_THREADS = 640
"""Tuning chose this limit on a row's block over 256 and 1024."""

ROW_LOADS = 2
"""A thread loads this many packs of a row before it multiplies. Tuning chose 2 over 4."""

UNALIGNED_ROWS = 4
"""Rows that are not aligned need y in narrow loads, so a block takes this many, which share them.
Tuning chose 4 over 2.
"""

COLUMN_THREADS = 256
"""This is the customary size of a block."""

COLUMN_LOADS = 4
"""A thread has this many loads in flight. Tuning chose 4 over 8."""

MAX_COLUMN_ACCESSES = 4
"""A pack that is not aligned is read in at most this many narrow loads, to spare registers."""

COLUMN_BLOCKS_PER_MULTIPROCESSOR = 4
"""This many blocks have the threads that keep a multiprocessor busy."""

SHORT_THREADS = 128
"""This is a judgement: small blocks spread a small output over more multiprocessors."""

SHORT_ROWS = 4
"""A thread writes up to this many rows, which share its loads of y. It is a judgement too."""


def matrix_vector(product: Product) -> Launch:
    """Return a launch of a product whose m or n is at most `MAX_VECTORS`."""
    tall = product.tall()
    return _dot_rows(tall) if is_row_major(tall.x) else _dot_columns(tall)


def _dot_rows(product: Product) -> Launch:
    batch, m, _, k = product.sizes
    pack = pack_length(product.x.dtype)
    width = access_width(product.x)
    packs, period = ceil_div(k + pack - width, pack), pack // width
    passes = ceil_div(packs, ROW_THREADS * ROW_LOADS)
    threads = block_size(ceil_div(packs, passes * ROW_LOADS), ROW_THREADS)
    rows = UNALIGNED_ROWS if period > 1 else 1
    program = Program(
        "dot_rows.cu",
        product.out.dtype,
        **product.constants,
        THREADS=threads,
        BLOCK_ROWS=rows,
        LOADS_IN_FLIGHT=ROW_LOADS,
    )
    blocks = ceil_div(m, rows * period) * period, batch
    return program.bind("dot_rows", blocks, threads, product.out, product.x, product.y)


def _dot_columns(product: Product) -> Launch:
    import cupy

    batch, m, n, k = product.sizes
    accesses = min(pack_length(product.x.dtype) // access_width(product.x), MAX_COLUMN_ACCESSES)
    width = accesses * access_width(product.x)
    lanes = WARP
    while lanes * width * n > COLUMN_THREADS:
        lanes //= 2
    strips = ceil_div(m, lanes * width)
    resident_blocks = COLUMN_BLOCKS_PER_MULTIPROCESSOR * multiprocessor_count()
    passes = ceil_div(k, COLUMN_THREADS // lanes * COLUMN_LOADS)
    k_parts = max(1, min(resident_blocks // (batch * strips), passes))
    accumulator = tb.traits(product.x.dtype).accumulator
    parts = cupy.zeros((batch, strips, k_parts, n, lanes * width), accumulator)
    finished = cupy.zeros((batch, strips), np.uint32)
    program = Program(
        "dot_columns.cu",
        product.out.dtype,
        **product.constants,
        THREADS=COLUMN_THREADS,
        RESIDENT_BLOCKS=COLUMN_BLOCKS_PER_MULTIPROCESSOR,
        LANES=lanes,
        ACCESSES=accesses,
        K_PARTS=k_parts,
        LOADS_IN_FLIGHT=COLUMN_LOADS,
    )
    arrays = product.out, product.x, product.y, parts, finished
    return program.bind("dot_columns", (strips, k_parts, batch), COLUMN_THREADS, *arrays)


def short_sums(product: Product) -> Launch:
    """Return a launch of a product whose k is at most `MAX_SHORT_K`."""
    batch, m, n, _ = product.sizes
    row_threads = n // access_width(product.out)
    busy_threads = BUSY_THREADS_PER_MULTIPROCESSOR * multiprocessor_count()
    rows = min(ceil_div(batch * m * row_threads, busy_threads), SHORT_ROWS)
    program = Program(
        "short_sums.cu",
        product.out.dtype,
        **product.constants,
        THREADS=SHORT_THREADS,
        THREAD_ROWS=rows,
    )
    blocks = ceil_div(ceil_div(m, rows) * row_threads, SHORT_THREADS), batch
    return program.bind("short_sums", blocks, SHORT_THREADS, product.out, product.x, product.y)

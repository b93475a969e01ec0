"""Launches the products that have a very short side, and so are bound by memory."""

import numpy as np

import tensorbench as tb
from tensorbench_cuda import Launch, multiprocessor_count
from tensorbench_cupy.tuned.operands import Product, access_width, is_row_major
from tensorbench_cupy.tuned.program import WARP, Program, block_size, ceil_div, pack_length

MAX_VECTORS = 8
MAX_SHORT_K = 16

ROW_THREADS, UNALIGNED_ROW_THREADS = 640, 256
ROW_BYTES_IN_FLIGHT, MAX_ROW_LOADS = 32, 4

COLUMN_THREADS = 256
COLUMN_LOADS = 4
COLUMN_BLOCKS_PER_MULTIPROCESSOR = 4

SHORT_THREADS = 128
SHORT_ROWS = 4
BUSY_THREADS_PER_MULTIPROCESSOR = 1024


def matrix_vector(product: Product) -> Launch:
    """For a product whose m or n is at most `MAX_VECTORS`."""
    tall = product.tall()
    return _dot_rows(tall) if is_row_major(tall.x) else _dot_columns(tall)


def _dot_rows(product: Product) -> Launch:
    batch, m, _, k = product.sizes
    width = access_width(product.x)
    loads = min(ROW_BYTES_IN_FLIGHT // (width * product.x.itemsize), MAX_ROW_LOADS)
    max_threads = ROW_THREADS if width == pack_length(product.x.dtype) else UNALIGNED_ROW_THREADS
    passes = ceil_div(k, max_threads * loads * width)
    threads = block_size(ceil_div(k, passes * loads * width), max_threads)
    program = Program(
        "dot_rows.cu",
        product.out.dtype,
        **product.constants,
        THREADS=threads,
        LOADS_IN_FLIGHT=loads,
    )
    return program.bind("dot_rows", (m, batch), threads, product.out, product.x, product.y)


def _dot_columns(product: Product) -> Launch:
    import cupy

    (batch, m, n, k), width = product.sizes, access_width(product.x)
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
        K_PARTS=k_parts,
        LOADS_IN_FLIGHT=COLUMN_LOADS,
    )
    arrays = product.out, product.x, product.y, parts, finished
    return program.bind("dot_columns", (strips, k_parts, batch), COLUMN_THREADS, *arrays)


def short_sums(product: Product) -> Launch:
    """For a product whose k is at most `MAX_SHORT_K`."""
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

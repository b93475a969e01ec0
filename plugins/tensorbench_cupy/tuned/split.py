"""Launches float32 products that are made of three float16 products on tensor cores."""

import math

import numpy as np

from tensorbench_cuda import Array, Launch, cublas_gemm, current_stream, multiprocessor_count
from tensorbench_cupy.tuned.operands import Product, access_width, is_row_major, transposed
from tensorbench_cupy.tuned.program import WARP, Program, block_size, ceil_div, in_turn, round_up

# From split_tiles.cu.
TILE_ROWS, TILE_K, Y_WARPS = 16, 64, 4
TILE_N = Y_WARPS * TILE_ROWS
TILE_BYTES = 4 * TILE_ROWS * (TILE_K + 8)
Y_BUFFER_BYTES = 2 * 4 * TILE_N * (TILE_K + 1)

X_WARPS = 8
MAX_STAGES = 3
MAX_SPLITS = 8
PREFETCH = '""'

LOW_SCALE = 2**11
PADDING = 64
SLICE_PER_ROOT_OF_K = 12
"""Tensor cores round toward zero, so a slice's error grows as its length, and float32's as √k."""

ROW_THREADS, STRIP_THREADS, STRIP, LOADS_IN_FLIGHT = 256, 1024, 32, 4
UNSCALE_THREADS, UNSCALE_ROWS = 256, 4


def in_one_kernel(product: Product) -> Launch:
    """Splits each tile where it is used. That pays when a side is short."""
    import cupy

    product = product.tall()
    batch, m, n, k = product.sizes
    x_blocks, y_tiles = ceil_div(m, X_WARPS * TILE_ROWS), ceil_div(n, TILE_N)
    # A multiprocessor holds one block. If the tiles are too few for them all, k is cut up too.
    sharing = max(1, multiprocessor_count() // (batch * x_blocks))
    splits = min(max(1, sharing // y_tiles), ceil_div(k, TILE_K), MAX_SPLITS)
    blocks = x_blocks, min(sharing, y_tiles * splits), batch

    warps = Y_WARPS + X_WARPS
    available = cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"] - Y_BUFFER_BYTES
    stages = min(available // (warps * TILE_BYTES), MAX_STAGES)
    shared_bytes = stages * warps * TILE_BYTES + Y_BUFFER_BYTES

    shared_tiles = batch * x_blocks * X_WARPS * y_tiles if splits > 1 else 0
    parts = cupy.zeros((shared_tiles, splits, TILE_ROWS, TILE_N), np.float32)
    finished = cupy.zeros(shared_tiles, np.uint32)
    program = product.program(
        "split_tiles.cu",
        X_WARPS=X_WARPS,
        SPLITS=splits,
        STAGES=stages,
        SHARED_BYTES=shared_bytes,
        PREFETCH=PREFETCH,
    )
    arrays = product.out, product.x, product.y, parts, finished
    return program.bind("split_tiles", blocks, warps * WARP, *arrays, shared_bytes=shared_bytes)


def through_cublas(product: Product) -> Launch:
    """Splits both operands whole, once. That pays when every side is long."""
    import cupy

    batch, m, n, k = product.sizes
    program = product.program(
        "split_operands.cu",
        PADDING=PADDING,
        STRIP=STRIP,
        LOADS_IN_FLIGHT=LOADS_IN_FLIGHT,
        THREADS=UNSCALE_THREADS,
        THREAD_ROWS=UNSCALE_ROWS,
    )
    split_x, x, of_x = _split_rows(program, "split_x", product.x)
    split_y, y, of_y = _split_rows(program, "split_y", product.y)
    scaled = cupy.zeros((batch, x.shape[1], y.shape[1]), np.float32)

    def multiply(left: Array, right: Array, alpha: float, beta: float) -> Launch:
        stream = current_stream()
        return cublas_gemm(
            scaled, transposed(right), left, stream=stream, tf32=False, alpha=alpha, beta=beta
        )

    padded_k = x.shape[2] // 2
    x_high, y_high = x[..., :padded_k], y[..., padded_k:]
    length = round_up(SLICE_PER_ROOT_OF_K * math.isqrt(k), PADDING)
    slices = [np.s_[..., start : start + length] for start in range(0, padded_k, length)]
    corrections = multiply(x, y, alpha=1 / LOW_SCALE, beta=0)
    highs = [multiply(x_high[part], y_high[part], alpha=1, beta=1) for part in slices]

    threads = ceil_div(m, UNSCALE_ROWS) * n // access_width(product.out)
    arrays = product.out, scaled, product.x, product.y, of_x, of_y
    blocks = ceil_div(threads, UNSCALE_THREADS), batch
    unscale = program.bind("unscale", blocks, UNSCALE_THREADS, *arrays)
    return in_turn(split_x, split_y, corrections, *highs, unscale)


def _split_rows(program: Program, kernel: str, operand: Array) -> tuple[Launch, Array, Array]:
    """The launch, the halves that it writes in the operand's order, and the rows' magnitudes."""
    import cupy

    batch, rows, k = operand.shape
    shape = round_up(rows, PADDING), 2 * round_up(k, PADDING)
    if is_row_major(operand):
        halves, blocks = cupy.zeros((batch, *shape), np.float16), rows
        threads = block_size(ceil_div(k, LOADS_IN_FLIGHT * access_width(operand)), ROW_THREADS)
    else:
        halves = transposed(cupy.zeros((batch, *reversed(shape)), np.float16))
        blocks, threads = ceil_div(rows, STRIP), STRIP_THREADS
    magnitudes = cupy.zeros((batch, rows, 2), np.uint32)
    launch = program.bind(kernel, (blocks, batch), threads, halves, magnitudes, operand)
    return launch, halves, magnitudes

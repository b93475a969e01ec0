"""This module launches the float32 product that is made of three float16 products."""

import math
from dataclasses import dataclass

import numpy as np

import tensorbench as tb
from tensorbench_cuda import Launch, compute_capability, free_memory, multiprocessor_count
from tensorbench_cupy.tuned.operands import Product
from tensorbench_cupy.tuned.program import WARP, HopperProgram, Program, ceil_div, in_sequence

# These repeat the sizes of split.cu, which asserts that the numbers of bytes are right.
WARPGROUP = 4
TILE_ROWS = 16
TILE_K = 64
Y_ROWS = 64
X_WARP_BYTES = 3 * 4 * TILE_ROWS * (TILE_K + 8)
SPLIT_Y_BYTES = 4 * Y_ROWS * (TILE_K + 1) + 128
BARRIER_BYTES = 128
PART_BYTES = 4 * TILE_ROWS * Y_ROWS
COUNTER_BYTES = 16

HOPPER = (9, 0)
MAX_Y_TILES = 3
"""Hopper's registers hold the sums for this many tiles of y. Other GPUs' hold one."""

MIN_Y_SLOTS = 2
"""The queue needs a tile of y that is being read, and another that is being filled."""

MAX_K_PARTS = 8
"""k is divided into at most this many parts. It is a judgement, since every part's sums must be
stored and read again.
"""

MAX_PERSISTENT_K = 512
"""Up to this k, a block takes many pieces, because starting one would cost more than a piece."""

SPLIT_COST = 1.5
"""This estimates the cost of splitting a tile of x, in products of it with a tile of y. It only
ranks the tilings.
"""


@dataclass(frozen=True)
class _Tiling:
    """A tiling divides the product into pieces of `y_tiles` tiles by one of `k_parts` parts."""

    product: Product
    x_warps: int
    y_tiles: int
    k_parts: int

    @property
    def steps(self) -> int:
        return ceil_div(self.product.sizes[3], self.k_parts * TILE_K)

    @property
    def grid(self) -> tuple[int, int, int]:
        """This is the grid that has one block for each piece."""
        batch, m, n, _ = self.product.sizes
        pieces = ceil_div(n, self.y_tiles * Y_ROWS) * self.k_parts
        return ceil_div(m, self.x_warps * TILE_ROWS), pieces, batch

    def cost(self, multiprocessors: int) -> float:
        """Estimate the time, in products of two tiles. A multiprocessor holds one block."""
        waves = ceil_div(math.prod(self.grid), multiprocessors)
        if self.k_parts > 1 and waves > 1:
            return math.inf  # Dividing k pays only if the GPU would otherwise be idle.
        combining = self.y_tiles * self.k_parts if self.k_parts > 1 else 0
        return waves * (self.steps * (SPLIT_COST + self.y_tiles) + combining)


def multiply(product: Product) -> Launch:
    import cupy

    product = product.tall()
    _, _, n, k = product.sizes
    on_hopper, shared_bytes = compute_capability() == HOPPER, _shared_bytes()
    room = shared_bytes - BARRIER_BYTES
    x_warps = 8 if room >= 8 * X_WARP_BYTES + MIN_Y_SLOTS * SPLIT_Y_BYTES else 4
    tilings = [
        _Tiling(product, x_warps, y_tiles, k_parts)
        for y_tiles in range(1, 1 + (MAX_Y_TILES if on_hopper and k > TILE_K else 1))
        for k_parts in range(1, 1 + MAX_K_PARTS)
    ]
    multiprocessors = multiprocessor_count()
    tiling = min(tilings, key=lambda tiling: tiling.cost(multiprocessors))
    x_blocks, y_blocks, batch = tiling.grid
    if k <= MAX_PERSISTENT_K:
        y_blocks = min(y_blocks, max(1, multiprocessors // (batch * x_blocks)))

    y_tiles, k_tiles = ceil_div(n, Y_ROWS), tiling.k_parts * tiling.steps
    if batch * y_tiles * k_tiles * SPLIT_Y_BYTES > free_memory() // 2:
        raise tb.Unsupported("the smaller operand's float16 copies would not fit in memory")
    halves = cupy.zeros((batch, y_tiles, k_tiles, SPLIT_Y_BYTES), np.uint8)
    joined_tiles = batch * x_blocks * x_warps * y_tiles if tiling.k_parts > 1 else 0
    parts_bytes = tiling.k_parts * PART_BYTES + COUNTER_BYTES
    parts = cupy.zeros((joined_tiles, parts_bytes), np.uint8)

    program = (HopperProgram if on_hopper else Program)(
        "split.cu",
        product.out.dtype,
        **product.constants,
        X_WARPS=x_warps,
        Y_TILES=tiling.y_tiles,
        K_PARTS=tiling.k_parts,
        Y_SLOTS=(room - x_warps * X_WARP_BYTES) // SPLIT_Y_BYTES,
        SHARED_BYTES=shared_bytes,
        SPLIT_Y_BYTES=SPLIT_Y_BYTES,
        PARTS_BYTES=parts_bytes,
    )
    blocks, threads = (x_blocks, y_blocks, batch), (WARPGROUP + x_warps) * WARP
    arrays = product.out, product.x, product.y, halves, parts
    return in_sequence(
        program.bind("split_y", (y_tiles * k_tiles, batch), WARPGROUP * WARP, halves, product.y),
        program.bind("split_product", blocks, threads, *arrays, shared_bytes=shared_bytes),
    )


def _shared_bytes() -> int:
    import cupy

    return int(cupy.cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"])

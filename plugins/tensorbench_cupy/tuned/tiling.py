"""This module chooses how the convolution kernel cuts its output and filter, and launches it."""

import math
from dataclasses import dataclass

import tensorbench as tb
from tensorbench_cuda import Array, Launch, multiprocessor_count
from tensorbench_cupy.tuned.program import PACK_BYTES, Program, ceil_div, pack_length

SHARED_BYTES = 48 * 1024
"""A block may declare this much shared memory on every GPU."""


@dataclass(frozen=True)
class Tiling:
    """A tiling gives a block's threads, the output rows of each, and the weights held at once.

    The three below are judgements. Each has 128 threads, and a chunk of 8x8 weights fits in
    registers.
    """

    threads_x: int
    threads_y: int
    rows: int
    chunk_x: int = 8
    chunk_y: int = 8

    def tile(self, columns: int) -> tuple[int, int]:
        return self.threads_x * columns, self.threads_y * self.rows

    def blocks(self, columns: int, height: int, width: int) -> tuple[int, int]:
        tile_x, tile_y = self.tile(columns)
        return ceil_div(width, tile_x), ceil_div(height, tile_y)


LARGE_FILTER = Tiling(threads_x=16, threads_y=8, rows=8)
"""A square tile needs the smallest border of pixels around it, which is wide for a large filter."""

SMALL_FILTER = Tiling(threads_x=32, threads_y=4, rows=8)
"""A small filter is bound by memory, so a whole warp reads along one row."""

SMALL_IMAGE = Tiling(threads_x=8, threads_y=16, rows=1)
"""One row for each thread makes small tiles, so that a small image still has many blocks."""

SMALL_FILTER_RESIDENT_BLOCKS = 6
"""Tuning found this faster for small float32 filters than the compiler's own choice."""


def convolve(out: Array, image: Array, weights: Array) -> Launch:
    n = len(image)
    filter_y, filter_x = weights.shape
    columns = pack_length(tb.traits(out.dtype).accumulator)

    one_chunk = filter_x <= SMALL_FILTER.chunk_x and filter_y <= SMALL_FILTER.chunk_y
    tiling = SMALL_FILTER if one_chunk else LARGE_FILTER
    if math.prod(tiling.blocks(columns, *out.shape)) < multiprocessor_count():
        tiling = SMALL_IMAGE
    panel_x, panel_y = _panel(tiling, columns, filter_x, filter_y)

    program = Program(
        "convolution.cu",
        out.dtype,
        FILTER_X=filter_x,
        FILTER_Y=filter_y,
        PANEL_X=panel_x,
        PANEL_Y=panel_y,
        CHUNK_X=tiling.chunk_x,
        CHUNK_Y=tiling.chunk_y,
        THREADS_X=tiling.threads_x,
        THREADS_Y=tiling.threads_y,
        ROWS=tiling.rows,
        RESIDENT_BLOCKS=_resident_blocks(tiling, out),
        WIDTH=math.gcd(n, columns),
    )
    blocks = tiling.blocks(columns, *out.shape)
    threads = tiling.threads_x * tiling.threads_y
    return program.bind("convolve", blocks, threads, out, image, weights, n)


def _resident_blocks(tiling: Tiling, out: Array) -> int:
    """Return how many blocks should share a multiprocessor's registers, or 0 for any number.

    For a small filter, the compiler saves registers by keeping too few loads in flight. Overruling
    it pays only in float32: half gets slower, and double spills.
    """
    return SMALL_FILTER_RESIDENT_BLOCKS if tiling is SMALL_FILTER and out.dtype == "float32" else 0


def _panel(tiling: Tiling, columns: int, filter_x: int, filter_y: int) -> tuple[int, int]:
    """Return the filter's size, halved in whole chunks until it fits in shared memory."""
    x, y = filter_x, filter_y
    while _staged_bytes(tiling, columns, x, y) > SHARED_BYTES:
        if x / tiling.chunk_x > y / tiling.chunk_y:
            x = ceil_div(x, 2 * tiling.chunk_x) * tiling.chunk_x
        else:
            y = ceil_div(y, 2 * tiling.chunk_y) * tiling.chunk_y
    return x, y


def _staged_bytes(tiling: Tiling, columns: int, panel_x: int, panel_y: int) -> int:
    """Return the size of the kernel's struct `Staged`."""
    tile_x, tile_y = tiling.tile(columns)
    patch_packs = (tile_y + panel_y - 1) * ceil_div(tile_x + panel_x - 1, columns)
    panel_packs = panel_y * ceil_div(panel_x, columns)
    return (patch_packs + panel_packs) * PACK_BYTES

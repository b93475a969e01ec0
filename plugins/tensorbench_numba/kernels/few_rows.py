"""Computes `out = left @ right` for so few rows that packing `right` first would dominate.

A shallow panel stays in L1 while it meets every strip of `left`. The first strip reads it from
where it lies, and packs it on the way. The others fetch the next block of `right`, row by row.
Between blocks the sums wait in `totals`, tile after tile, whatever the stride of the output.
"""

import math
from typing import TypeAlias

from tensorbench_numba.kernels.gemm import add_outer_product, multiply, write_tile
from tensorbench_numba.kernels.packing import PACKING_LOOKAHEAD, RUN
from tensorbench_numba.kernels.tiling import count_tiles, even_block, prefetch_rows
from tensorbench_numba.runtime.call import Argument
from tensorbench_numba.runtime.memory import Array, aligned_zeros
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, line_columns, prefetch_to_l2
from tensorbench_numba.simd.memory import Loader, load, load_edge, store
from tensorbench_numba.simd.tile import Tile, one_row, zeros
from tensorbench_numba.target import ISA, L1_BYTES, Shape

# The packed panel, the totals, and how many rows of the next block each strip fetches.
Scratch: TypeAlias = tuple[Matrix, Matrix, int]

# A panel takes a little under half of L1. The rest is for the strips, and what passes through.
PANEL_BYTES = L1_BYTES * 5 // 12


def blocking(shape: Shape, right: Array, out: Array) -> tuple[Argument, ...]:
    """Return the arguments that `gemm_few_rows` takes after its operands.

    The output must be at least two strips high.
    """
    strips, columns = count_tiles(shape, out)[0], ISA.columns(shape, out.itemsize)
    depth = even_block(len(right), PANEL_BYTES // (columns * out.itemsize), RUN)
    # A block has a panel for each run of a strip, so that one strip can fetch whole rows.
    panels = depth // RUN
    fetchers = min(panels, count_tiles(shape, out)[1]) * (strips - 1)
    return (
        aligned_zeros((depth, columns), out.dtype),
        aligned_zeros((panels * strips * shape.rows, columns), out.dtype),
        math.ceil(depth / fetchers),
    )


@jit
def _multiply_packing(
    total: Tile, read: Loader, strip: Matrix, source: Matrix, panel: Matrix
) -> Tile:
    """Multiply a strip by a panel that is read from `source`, and pack the panel on the way."""
    for step in range(strip.columns):
        prefetch_rows(source.at(step + PACKING_LOOKAHEAD, 0), 1, total)
        total = add_outer_product(total, read, strip, source, step)
        store(panel.at(step, 0), read(one_row(total), source.at(step, 0)))
        keep_rolled()
    return total


@jit
def _multiply_fetching(
    total: Tile, strip: Matrix, panel: Matrix, next_left: Matrix, next_right: Matrix
) -> Tile:
    """Multiply a strip by a packed panel, and prefetch what comes next.

    Each run of steps fetches a piece of a row of `next_left`, and of every row of `next_right`.
    """
    runs = strip.columns // RUN
    for run in range(runs):
        prefetch_to_l2(next_left.at(0, run * RUN))
        piece = next_right.at(0, run * total.columns)
        for row in range(piece.rows if piece.columns > 0 else 0):
            for column in range(0, total.columns, line_columns(piece)):
                prefetch_to_l2(piece.at(row, column))
            keep_rolled()
        columns, rows = strip.at(0, run * RUN), panel.at(run * RUN, 0)
        for step in range(RUN):
            total = add_outer_product(total, load, columns, rows, step)
            keep_rolled()
    return multiply(total, load, strip.at(0, runs * RUN), panel.at(runs * RUN, 0), None)


@jit
def _multiply_block(
    tile: Tile,
    left: Matrix,
    block: Matrix,
    out: Matrix,
    start: int,
    upcoming: Matrix,
    scratch: Scratch,
) -> None:
    """Multiply the block by `left`'s columns from `start` on. The last block writes the output."""
    panel, totals, pace = scratch
    is_last = start + block.rows == left.columns
    for index, column in enumerate(range(0, block.columns, tile.columns)):
        source = block.at(0, column)
        for row in range(0, left.rows, tile.rows):
            strip = left.at(row, start).first(tile.rows, block.rows)
            total = load(tile, totals) if start else tile
            if row > 0:
                next_left = strip.at(index % tile.rows, block.rows)
                next_right = upcoming.first(pace, upcoming.columns)
                total = _multiply_fetching(total, strip, panel, next_left, next_right)
                upcoming = upcoming.at(pace, 0)
            elif source.columns >= tile.columns:
                total = _multiply_packing(total, load, strip, source, panel)
            else:
                total = _multiply_packing(total, load_edge, strip, source, panel)
            if is_last:
                write_tile(out.at(row, column), total, False)
            else:
                store(totals, total)
            totals = totals.at(tile.rows, 0)


@jit
def gemm_few_rows(
    shape: Shape, left: Matrix, right: Matrix, out: Matrix, panel: Matrix, totals: Matrix, pace: int
) -> None:
    tile, depth = zeros(shape, out), panel.rows
    width = depth // RUN * tile.columns
    scratch = panel.reshaped(depth, tile.columns), totals.reshaped(totals.rows, tile.columns), pace
    for column in range(0, out.columns, width):
        for start in range(0, right.rows, depth):
            is_last = start + depth >= right.rows
            upcoming = right.at(0, column + width) if is_last else right.at(start + depth, column)
            block, upcoming = (
                right.at(start, column).first(depth, width),
                upcoming.first(depth, width),
            )
            _multiply_block(tile, left, block, out.at(0, column), start, upcoming, scratch)

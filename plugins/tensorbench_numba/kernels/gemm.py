"""Computes `out = left @ right` with a register micro-kernel, and the blocking around it.

A block of `right` is packed into panels, one tile wide, and stays in L2. A strip of `left`, one
tile high, stays in L1 while it meets every panel. `left` is read in place: the micro-kernel
broadcasts its elements one by one, and they already lie in order along each row. Only a `left` that
would come from memory again for each of many blocks is first copied, a part at a time.
"""

from tensorbench_numba.kernels.packing import (
    RUN,
    band_to_prefetch,
    copy_block,
    pack,
    prefetch_piece,
)
from tensorbench_numba.kernels.tiling import prefetch_paced, prefetch_rows
from tensorbench_numba.simd.arithmetic import fma
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, line_columns, prefetch
from tensorbench_numba.simd.memory import Loader, load, load_column, load_edge, store, store_edge
from tensorbench_numba.simd.tile import Tile, one_row, zeros
from tensorbench_numba.target import Shape


@jit
def add_outer_product(total: Tile, read: Loader, strip: Matrix, panel: Matrix, step: int) -> Tile:
    row = read(total, panel.at(step, 0).repeated(total.rows))
    return fma(load_column(total, strip.at(0, step)), row, total)


@jit
def multiply(
    total: Tile, read: Loader, strip: Matrix, panel: Matrix, lookahead: int | None
) -> Tile:
    """Add `strip @ panel` to `total`, as outer products in registers. This is the micro-kernel."""
    for step in range(strip.columns):
        if lookahead is not None:
            prefetch_rows(panel.at(step + lookahead, 0), 1, total)
        total = add_outer_product(total, read, strip, panel, step)
        keep_rolled()
    return total


@jit
def multiply_streaming(
    total: Tile, strip: Matrix, panel: Matrix, upcoming: Matrix, turns: int
) -> Tile:
    """Add `strip @ panel` to `total`, and meanwhile prefetch from `upcoming`.

    The prefetches are paced so that `turns` calls fetch as many columns as the strip has.
    """
    line = line_columns(strip)
    whole = strip.columns - strip.columns % line
    fetched = 0
    for start in range(0, whole, line):
        fetched = prefetch_paced(upcoming, total.rows, fetched, start, turns)
        for step in range(line):
            total = add_outer_product(total, load, strip, panel, start + step)
    return multiply(total, load, strip.at(0, whole), panel.at(whole, 0), None)


@jit
def write_tile(out: Matrix, total: Tile, accumulate: bool) -> None:
    if out.rows >= total.rows and out.columns >= total.columns:
        store(out, total + load(total, out) if accumulate else total)
    else:
        store_edge(out, total + load_edge(total, out) if accumulate else total)


@jit
def multiply_unpacked(
    tile: Tile, left: Matrix, block: Matrix, out: Matrix, accumulate: bool, lookahead: int | None
) -> None:
    """Multiply the block, where it lies, by as many columns of `left` as it has rows."""
    for row in range(0, out.rows, tile.rows):
        strip = left.at(row, 0).first(tile.rows, block.rows)
        for column in range(0, out.columns, tile.columns):
            panel = block.at(0, column)
            if panel.columns >= tile.columns:
                total = multiply(tile, load, strip, panel, lookahead)
            else:
                total = multiply(tile, load_edge, strip, panel, lookahead)
            write_tile(out.at(row, column), total, accumulate)


@jit
def gemm_in_place(shape: Shape, left: Matrix, right: Matrix, out: Matrix, depth: int) -> None:
    """Multiply without packing, for a `right` that is small or is used only once or twice."""
    for start in range(0, right.rows, depth):
        block = right.at(start, 0).first(depth, right.columns)
        multiply_unpacked(zeros(shape, out), left.at(0, start), block, out, start > 0, None)


@jit
def _multiply_prefetching(
    total: Tile, strip: Matrix, panel: Matrix, next_left: Matrix, next_right: Matrix
) -> Tile:
    """Add `strip @ panel` to `total`, and prefetch a row of `next_left` and all `next_right`."""
    runs = strip.columns // RUN
    for run in range(runs):
        prefetch(next_left.at(0, run * RUN))
        prefetch_piece(next_right, total, run)
        for step in range(RUN):
            total = add_outer_product(total, load, strip, panel, run * RUN + step)
    done = runs * RUN
    return multiply(total, load, strip.at(0, done), panel.at(done, 0), None)


@jit
def _multiply_block(
    tile: Tile, left: Matrix, panels: Matrix, out: Matrix, accumulate: bool, next_block: Matrix
) -> None:
    """Multiply by a packed block. The strips prefetch the next, so packing finds it cached."""
    next_block = next_block.with_rows(left.columns)
    strips = (out.rows + tile.rows - 1) // tile.rows
    for number, row in enumerate(range(0, out.rows, tile.rows)):
        strip = left.at(row, 0).first(tile.rows, left.columns)
        for index, column in enumerate(range(0, out.columns, tile.columns)):
            corner, panel = out.at(row, column), panels.at(index * left.columns, 0)
            prefetch_rows(corner, tile.rows, tile)
            # The panels take turns to fetch the rows of the next strip.
            next_row = strip.at(tile.rows + index % tile.rows, 0)
            next_band = band_to_prefetch(next_block, column, tile, number, strips)
            total = _multiply_prefetching(tile, strip, panel, next_row, next_band)
            write_tile(corner, total, accumulate)


@jit
def gemm_packed(
    shape: Shape, left: Matrix, right: Matrix, out: Matrix, panels: Matrix, depth: int, width: int
) -> None:
    """Multiply in blocks of `right` that are `depth` by `width`, and are packed into `panels`."""
    tile = zeros(shape, out)
    for column in range(0, out.columns, width):
        target = out.at(0, column).first(out.rows, width)
        for start in range(0, right.rows, depth):
            pack(one_row(tile), right.at(start, column).first(depth, width), panels)
            strips = left.at(0, start).first(left.rows, depth)
            is_last = start + depth >= right.rows
            next_block = right.at(0, column + width) if is_last else right.at(start + depth, column)
            _multiply_block(tile, strips, panels, target, start > 0, next_block)


@jit
def gemm_staged(
    shape: Shape,
    left: Matrix,
    right: Matrix,
    out: Matrix,
    panels: Matrix,
    depth: int,
    width: int,
    stage: Matrix,
) -> None:
    """Multiply as `gemm_packed` does, but first copy each part of `left` to `stage`, in L3."""
    tile = zeros(shape, out)
    for row in range(0, out.rows, stage.rows):
        for start in range(0, right.rows, depth):
            part = left.at(row, start).first(stage.rows, depth)
            copy_block(one_row(tile), part, stage)
            strips = stage.first(part.rows, part.columns)
            for column in range(0, out.columns, width):
                pack(one_row(tile), right.at(start, column).first(depth, width), panels)
                target = out.at(row, column).first(part.rows, width)
                next_block = right.at(start, column + width)
                _multiply_block(tile, strips, panels, target, start > 0, next_block)

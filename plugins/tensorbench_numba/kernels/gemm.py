"""`out = left @ right`: a register micro-kernel, and the packing and blocking around it.

A block of `right` is packed into panels, one tile wide, and stays in L2. A strip of `left`, one
tile high, stays in L1 while it meets every panel. `left` is read in place: the micro-kernel
broadcasts its elements one by one, and they already lie in order along each row. Only a `left`
that would come from memory again for each of many blocks is first copied, a part at a time.
"""

from tensorbench_numba.kernels.tiling import prefetch_rows
from tensorbench_numba.simd.arithmetic import fma
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, prefetch
from tensorbench_numba.simd.memory import Loader, load, load_column, load_edge, store, store_edge
from tensorbench_numba.simd.tile import Tile, one_row, zeros
from tensorbench_numba.target import Shape

# Packing prefetches this many rows ahead.
PACKING_LOOKAHEAD = 8
# Between prefetches, the micro-kernel takes a run of this many steps, which LLVM unrolls.
RUN = 8


@jit
def _add_outer_product(total: Tile, read: Loader, strip: Matrix, panel: Matrix, step: int) -> Tile:
    row = read(total, panel.at(step, 0).repeated(total.rows))
    return fma(load_column(total, strip.at(0, step)), row, total)


@jit
def _multiply(total: Tile, read: Loader, strip: Matrix, panel: Matrix) -> Tile:
    """The micro-kernel: a sum of outer products in registers."""
    for step in range(strip.columns):
        total = _add_outer_product(total, read, strip, panel, step)
        keep_rolled()
    return total


@jit
def _write(out: Matrix, total: Tile, accumulate: bool) -> None:
    if out.rows >= total.rows and out.columns >= total.columns:
        store(out, total + load(total, out) if accumulate else total)
    else:
        store_edge(out, total + load_edge(total, out) if accumulate else total)


@jit
def gemm_in_place(shape: Shape, left: Matrix, right: Matrix, out: Matrix, depth: int) -> None:
    """Without packing, for a `right` that is small or is used only once or twice."""
    tile = zeros(shape, out)
    for start in range(0, right.rows, depth):
        for row in range(0, out.rows, tile.rows):
            strip = left.at(row, start).first(tile.rows, depth)
            for column in range(0, out.columns, tile.columns):
                panel = right.at(start, column)
                if panel.columns >= tile.columns:
                    total = _multiply(tile, load, strip, panel)
                else:
                    total = _multiply(tile, load_edge, strip, panel)
                _write(out.at(row, column), total, start > 0)


@jit
def _load_padded(like: Tile, source: Matrix) -> Tile:
    return load(like, source) if source.columns >= like.columns else load_edge(like, source)


@jit
def _pack(like: Tile, block: Matrix, panels: Matrix) -> None:
    """Lay the block's panels one below the other, the last one padded with zeros."""
    for row in range(block.rows):
        target = panels.at(row, 0)
        for column in range(0, block.columns, like.columns):
            source = block.at(row, column)
            prefetch_rows(source.at(PACKING_LOOKAHEAD, 0), 1, like)
            store(target, _load_padded(like, source))
            target = target.at(block.rows, 0)
            keep_rolled()


@jit
def _multiply_prefetching(
    total: Tile, strip: Matrix, panel: Matrix, next_left: Matrix, next_right: Matrix
) -> Tile:
    """Meanwhile fetch a row of `next_left`, and a row of `next_right` for each run of steps."""
    runs = strip.columns // RUN
    for run in range(runs):
        prefetch(next_left.at(0, run * RUN))
        prefetch_rows(next_right.at(run, 0), 1, total)
        for step in range(RUN):
            total = _add_outer_product(total, load, strip, panel, run * RUN + step)
    done = runs * RUN
    return _multiply(total, load, strip.at(0, done), panel.at(done, 0))


@jit
def _multiply_block(
    tile: Tile, left: Matrix, panels: Matrix, out: Matrix, accumulate: bool, next_block: Matrix
) -> None:
    """The last `RUN` strips each fetch a band of the next block, so packing finds it cached."""
    for row in range(0, out.rows, tile.rows):
        strip = left.at(row, 0).first(tile.rows, left.columns)
        band = RUN - (out.rows - row + tile.rows - 1) // tile.rows
        already_cached = panels.repeated(1)
        next_band = next_block.at(band * (left.columns // RUN), 0) if band >= 0 else already_cached
        for index, column in enumerate(range(0, out.columns, tile.columns)):
            corner, panel = out.at(row, column), panels.at(index * left.columns, 0)
            prefetch_rows(corner, tile.rows, tile)
            # The panels take turns to fetch the rows of the next strip.
            next_row = strip.at(tile.rows + index % tile.rows, 0)
            total = _multiply_prefetching(tile, strip, panel, next_row, next_band.at(0, column))
            _write(corner, total, accumulate)


@jit
def gemm_packed(
    shape: Shape, left: Matrix, right: Matrix, out: Matrix, panels: Matrix, depth: int, width: int
) -> None:
    """In blocks of `right` that are `depth` by `width`, and are packed into `panels`."""
    tile = zeros(shape, out)
    for column in range(0, out.columns, width):
        target = out.at(0, column).first(out.rows, width)
        for start in range(0, right.rows, depth):
            _pack(one_row(tile), right.at(start, column).first(depth, width), panels)
            strips = left.at(0, start).first(left.rows, depth)
            is_last = start + depth >= right.rows
            next_block = right.at(0, column + width) if is_last else right.at(start + depth, column)
            _multiply_block(tile, strips, panels, target, start > 0, next_block)


@jit
def _copy(like: Tile, block: Matrix, target: Matrix) -> None:
    """The target's rows must have room for a last whole tile."""
    for row in range(block.rows):
        for column in range(0, block.columns, like.columns):
            source = block.at(row, column)
            prefetch_rows(source.at(PACKING_LOOKAHEAD, 0), 1, like)
            store(target.at(row, column), _load_padded(like, source))
            keep_rolled()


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
    """With the same blocks, but each part of `left` is copied to `stage`, which stays in L3."""
    tile = zeros(shape, out)
    for row in range(0, out.rows, stage.rows):
        for start in range(0, right.rows, depth):
            part = left.at(row, start).first(stage.rows, depth)
            _copy(one_row(tile), part, stage)
            strips = stage.first(part.rows, part.columns)
            for column in range(0, out.columns, width):
                _pack(one_row(tile), right.at(start, column).first(depth, width), panels)
                target = out.at(row, column).first(part.rows, width)
                next_block = right.at(start, column + width)
                _multiply_block(tile, strips, panels, target, start > 0, next_block)

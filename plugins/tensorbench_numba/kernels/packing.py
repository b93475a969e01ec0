"""Copying blocks into the layout that the micro-kernel reads, and fetching them beforehand.

A block may be row-major or column-major. While one is multiplied, each strip prefetches a band of
the next: a piece of it for every run of the micro-kernel's steps.
"""

from tensorbench_numba.kernels.tiling import prefetch_rows
from tensorbench_numba.kernels.transpose import transpose
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, by_layout, line_columns, prefetch_to_l2
from tensorbench_numba.simd.memory import load, load_edge, store
from tensorbench_numba.simd.tile import Tile

# Packing prefetches this many rows ahead, since its rows lie too far apart for the hardware to.
PACKING_LOOKAHEAD = 8
# Between prefetches, the micro-kernel takes a run of this many steps, which LLVM unrolls. That many
# float64 elements fill a cache line.
RUN = 8


@jit
def _load_padded(like: Tile, source: Matrix) -> Tile:
    return load(like, source) if source.columns >= like.columns else load_edge(like, source)


@jit
def _pack_rows(like: Tile, block: Matrix, panels: Matrix) -> None:
    for row in range(block.rows):
        target = panels.at(row, 0)
        for column in range(0, block.columns, like.columns):
            source = block.at(row, column)
            prefetch_rows(source.at(PACKING_LOOKAHEAD, 0), 1, like)
            store(target, _load_padded(like, source))
            target = target.at(block.rows, 0)
            keep_rolled()


@jit
def _pack_columns(like: Tile, block: Matrix, panels: Matrix) -> None:
    for index, column in enumerate(range(0, block.columns, like.columns)):
        source = block.at(0, column).first(block.rows, like.columns)
        transpose(source.transposed(), panels.at(index * block.rows, 0).with_rows(block.rows), None)


@jit
def pack(like: Tile, block: Matrix, panels: Matrix) -> None:
    """Lay the block's panels one below the other. What pads the last one is never stored."""
    by_layout(block, _pack_rows, _pack_columns)(like, block, panels)


@jit
def copy_block(like: Tile, block: Matrix, target: Matrix) -> None:
    """Copy a block to a target whose rows have room for a last whole tile."""
    for row in range(block.rows):
        for column in range(0, block.columns, like.columns):
            source = block.at(row, column)
            prefetch_rows(source.at(PACKING_LOOKAHEAD, 0), 1, like)
            store(target.at(row, column), _load_padded(like, source))
            keep_rolled()


@jit
def _band_of_rows(block: Matrix, tile: Tile, strip: int, strips: int) -> Matrix:
    """Return a strip's band of a row-major block.

    The last `RUN` strips each take a band. The others prefetch one row again and again.
    """
    band = RUN - (strips - strip)
    return block.at(band * (block.rows // RUN), 0) if band >= 0 else block.repeated(1)


@jit
def _band_of_columns(block: Matrix, tile: Tile, strip: int, strips: int) -> Matrix:
    """Return a strip's few columns of a column-major block, since each of those is contiguous."""
    start, stop = tile.columns * strip // strips, tile.columns * (strip + 1) // strips
    return block.at(0, start).with_columns(stop - start)


@jit
def band_to_prefetch(block: Matrix, column: int, tile: Tile, strip: int, strips: int) -> Matrix:
    """Return what strip number `strip` of `strips` prefetches of the panel at `column`."""
    band_of = by_layout(block, _band_of_rows, _band_of_columns)
    return band_of(block.at(0, column), tile, strip, strips)


@jit
def _prefetch_row(band: Matrix, tile: Tile, run: int) -> None:
    prefetch_rows(band.at(run, 0), 1, tile)


@jit
def _prefetch_columns(band: Matrix, _: Tile, run: int) -> None:
    """Prefetch some of the band's columns. The runs within one cache line take them in turn."""
    runs_per_line = line_columns(band) // RUN
    for column in range(run % runs_per_line, band.columns, runs_per_line):
        prefetch_to_l2(band.at(run * RUN, column))
        keep_rolled()


@jit
def prefetch_piece(band: Matrix, tile: Tile, run: int) -> None:
    """Prefetch the piece of a band that belongs to one run of the micro-kernel."""
    by_layout(band, _prefetch_row, _prefetch_columns)(band, tile, run)

"""Computes `out = left @ right.T` for a `left` of few rows, as dot products, without packing.

A strip of `right` comes from memory once, and stays cached while it meets each group of those rows.
"""

from tensorbench_numba.kernels.tiling import prefetch_paced
from tensorbench_numba.simd.arithmetic import fma_pairs
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.memory import load_clamped, load_edge, store_edge
from tensorbench_numba.simd.shuffles import vector_sums
from tensorbench_numba.simd.tile import Tile, zeros
from tensorbench_numba.target import ISA, Shape

PAIRS = ISA.dot_tile
GROUP_ROWS, STRIP_ROWS = PAIRS.rows, PAIRS.vectors
GROUP, STRIP = Shape(GROUP_ROWS, 1), Shape(STRIP_ROWS, 1)


@jit
def _dot_tile(group: Matrix, strip: Matrix, upcoming: Matrix, groups: int) -> Tile:
    """Return the dot products of a group of rows with a strip.

    Meanwhile it prefetches this group's share of the columns of `upcoming`, at an even pace.
    """
    total, left, right = zeros(PAIRS, group), zeros(GROUP, group), zeros(STRIP, group)
    whole = strip.columns - strip.columns % left.columns
    fetched = 0
    for column in range(0, whole, left.columns):
        fetched = prefetch_paced(upcoming, STRIP_ROWS, fetched, column, groups)
        left = load_clamped(left, group.at(0, column))
        total = fma_pairs(total, left, load_clamped(right, strip.at(0, column)))
        keep_rolled()
    if whole < strip.columns:
        left = load_edge(left, group.at(0, whole))
        total = fma_pairs(total, left, load_edge(right, strip.at(0, whole)))
    return vector_sums(total)


@jit
def dot_products(left: Matrix, right: Matrix, out: Matrix, accumulate: bool, ahead: int) -> None:
    """Store `left @ right.T`, or add it to `out`. `right` is prefetched `ahead` rows ahead."""
    groups = (left.rows + GROUP_ROWS - 1) // GROUP_ROWS
    for column in range(0, right.rows, STRIP_ROWS):
        strip = right.at(column, 0).first(STRIP_ROWS, right.columns)
        for turn, row in enumerate(range(0, left.rows, GROUP_ROWS)):
            upcoming = strip.at(ahead, turn * strip.columns // groups)
            sums = _dot_tile(left.at(row, 0), strip, upcoming, groups)
            corner = out.at(row, column).first(GROUP_ROWS, strip.rows)
            store_edge(corner, sums + load_edge(sums, corner) if accumulate else sums)

"""Transposition: squares in registers, inside blocks that fit the cache."""

import os

from tensorbench_numba.kernels.copies import copy_rows
from tensorbench_numba.kernels.mapping import finish
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array, aligned_zeros
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns, exceeds_cache
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.memory import load, load_edge, store, store_edge
from tensorbench_numba.simd.shuffles import square, transposed
from tensorbench_numba.simd.tile import zeros
from tensorbench_numba.target import CACHE_LINE, VECTOR

STAGE_ROWS = int(os.environ.get("SR", 128))
STAGE_COLUMNS = int(os.environ.get("SC", 512))


def shuffling(a: Array, out: Array) -> Plan:
    def call(part: Part) -> Call:
        span = part.of_columns(a)
        if not exceeds_cache(a, out):
            return Call(_transpose, a[:, span], out[span])
        # The extra line keeps the rows of the stage out of each other's cache sets.
        padded = STAGE_COLUMNS + CACHE_LINE // out.itemsize
        stage = aligned_zeros((STAGE_ROWS, padded), out.dtype)[:, :STAGE_COLUMNS]
        return Call(_transpose_staged, a[:, span], out[span], stage)

    return Plan(call, estimate_ns(a, out, instructions=4 * out.size))


@jit
def _transpose(a: Matrix, out: Matrix) -> None:
    tile = square(zeros(VECTOR, out))
    size = tile.rows
    if a.rows < size or a.columns < size:
        for row in range(0, a.rows, size):
            for column in range(0, a.columns, size):
                store_edge(out.at(column, row), transposed(load_edge(tile, a.at(row, column))))
        return

    # The last square of a row or column overlaps its neighbour.
    for band in range(0, a.rows, 2 * size):
        for next_column in range(0, a.columns, size):
            column = min(next_column, a.columns - size)
            for next_row in range(band, min(band + 2 * size, a.rows), size):
                row = min(next_row, a.rows - size)
                store(out.at(column, row), transposed(load(tile, a.at(row, column))))
                keep_rolled()


@jit
def _transpose_staged(a: Matrix, out: Matrix, stage: Matrix) -> None:
    """Go through a cached block, so that memory is read and written in long runs."""
    for column in range(0, out.columns, stage.columns):
        for row in range(0, out.rows, stage.rows):
            _transpose(a.at(column, row).first(stage.columns, stage.rows), stage)
            copy_rows(stage, out.at(row, column).first(stage.rows, stage.columns), True)
    finish(True)

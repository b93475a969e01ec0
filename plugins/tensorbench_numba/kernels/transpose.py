"""Transposition: squares in registers, inside blocks that fit the cache."""

from tensorbench_numba.kernels.copies import copy_row
from tensorbench_numba.kernels.mapping import finish
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array, aligned_zeros
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns, streaming_pays
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, columns_to_next_line, line_columns, prefetch
from tensorbench_numba.simd.memory import load, load_edge, store, store_edge
from tensorbench_numba.simd.shuffles import square, transposed
from tensorbench_numba.simd.tile import zeros
from tensorbench_numba.target import CACHE_LINE, VECTOR

# A staged block reads runs of STAGE_ROWS elements and writes runs of STAGE_COLUMNS. Both are
# several cache lines long, and the block stays in L2.
STAGE_ROWS = 128
STAGE_COLUMNS = 256
# Prefetches run one band ahead, which is 16 rows in float32.
PREFETCH_ROWS = 16
# Staging is a second pass, so it pays only for larger shares than streaming alone does.
L2_SIZES_WORTH_STAGING = 8


def shuffling(a: Array, out: Array) -> Plan:
    def call(part: Part) -> Call:
        span = part.column_span(a)
        if not streaming_pays(part, a, out.ravel(), l2_sizes=L2_SIZES_WORTH_STAGING):
            return Call(transpose, a[:, span], out[span], None)
        overlap = CACHE_LINE // out.itemsize
        stage = aligned_zeros((STAGE_ROWS, STAGE_COLUMNS + overlap), out.dtype)
        return Call(_transpose_staged, a[:, span], out[span], stage)

    return Plan(call, estimate_ns(a, out, instructions=4 * out.size))


@jit
def transpose(a: Matrix, out: Matrix, lookahead: int | None) -> None:
    """Transpose `a` into `out`. If `a` comes from memory, prefetch `lookahead` rows ahead."""
    tile = square(zeros(VECTOR, out))
    size = tile.rows
    if a.rows < size or a.columns < size:
        for row in range(0, a.rows, size):
            for column in range(0, a.columns, size):
                store_edge(out.at(column, row), transposed(load_edge(tile, a.at(row, column))))
        return

    # A band fills whole cache lines of the output. Squares at the edges overlap their neighbours.
    band_rows = line_columns(out)
    for band in range(0, a.rows, band_rows):
        for next_column in range(0, a.columns, size):
            column = min(next_column, a.columns - size)
            if lookahead is not None:
                for offset in range(size):
                    prefetch(a.at(band + lookahead + next_column % band_rows + offset, column))
            for next_row in range(band, min(band + band_rows, a.rows), size):
                row = min(next_row, a.rows - size)
                store(out.at(column, row), transposed(load(tile, a.at(row, column))))
                keep_rolled()


@jit
def _transpose_staged(a: Matrix, out: Matrix, stage: Matrix) -> None:
    """Go through a cached block, so that the output can be streamed in whole cache lines.

    Each output row meets a line boundary at its own column, so blocks overlap by one line.
    """
    for column in range(0, out.columns, STAGE_COLUMNS):
        for top in range(0, out.rows, stage.rows):
            transpose(a.at(column, top).first(stage.columns, stage.rows), stage, PREFETCH_ROWS)
            for row in range(min(stage.rows, out.rows - top)):
                target = out.at(top + row, column)
                boundary = columns_to_next_line(target)
                start = boundary if column else 0
                run = target.first(1, boundary + STAGE_COLUMNS).at(0, start)
                if run.columns > 0:
                    copy_row(stage.at(row, start), run, True)
    finish(True)

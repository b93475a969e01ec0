"""Convolution with any filter, one register tile of the output at a time.

Output row r needs filter row f against input row r + f. Taking the filter's rows in a different
order for each row of the tile lets all of them share one load of the input: at step s, row r
takes filter row s - r, against input row s. Where s - r is negative it wraps round to the end of
the filter, against input row s + height. Only the first few steps have such a seam.
"""

from tensorbench_numba.kernels.tiling import cheapest_tile, prefetch_rows
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns, exceeds_cache
from tensorbench_numba.simd.arithmetic import fma
from tensorbench_numba.simd.control import keep_rolled, unroll_seams
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, columns_to_next_line
from tensorbench_numba.simd.memory import (
    flush_streams,
    load,
    load_column,
    load_edge,
    store,
    store_edge,
    stream,
)
from tensorbench_numba.simd.shuffles import splice_rows
from tensorbench_numba.simd.tile import Tile, zeros
from tensorbench_numba.target import CACHE_LINE, ISA, L2_BYTES, VECTOR, Shape

# A later tile of the instruction set must save this much work to be preferred.
TILE_MARGIN = 1.05
# With more taps than this, the arithmetic hides the time that memory takes.
MOST_TAPS_TO_STREAM = 16
# While streaming, the input is prefetched this many tiles ahead.
LOOKAHEAD = 8


def convolution(a: Array, weights: Array, out: Array) -> Plan:
    waits_for_memory = exceeds_cache(a, out) and weights.size <= MOST_TAPS_TO_STREAM

    def call(part: Part) -> Call:
        rows = part.of(len(out), ISA.convolution_tiles[0].rows)
        return _call(a[rows.start :], weights, out[rows], waits_for_memory)

    return Plan(call, estimate_ns(a, out, instructions=out.size * weights.size))


def _call(a: Array, weights: Array, out: Array, waits_for_memory: bool) -> Call:
    if weights.shape[1] == 1 and _fits(ISA.column_filter_tile, weights, out):
        shape, cached, streaming = ISA.column_filter_tile, _convolve_column, _stream_column
    elif shapes := [shape for shape in ISA.convolution_tiles if _fits(shape, weights, out)]:
        shape = cheapest_tile(shapes, out, _tap_cost, TILE_MARGIN)
        cached, streaming = _convolve, _stream
    else:
        return Call(_convolve_narrow, a, weights, out)
    if waits_for_memory and _can_stream(shape, out):
        return Call(streaming, shape, a, weights, out)
    return Call(cached, shape, a, weights, out, _strip_columns(shape, weights))


def _fits(shape: Shape, weights: Array, out: Array) -> bool:
    columns = ISA.columns(shape, out.itemsize)
    return shape.rows <= min(len(weights), len(out)) and columns <= out.shape[1]


def _tap_cost(shape: Shape) -> int:
    """The multiply-adds, the weights, and the loads of input, twice since they are unaligned."""
    return shape.rows * shape.vectors + shape.rows + 2 * shape.vectors


def _can_stream(shape: Shape, out: Array) -> bool:
    """Streaming stores must be aligned in every row of a tile, and should fill cache lines."""
    rows_align = shape.rows == 1 or out.strides[0] % ISA.vector_bytes == 0
    return rows_align and shape.vectors * ISA.vector_bytes % CACHE_LINE == 0


def _strip_columns(shape: Shape, weights: Array) -> int:
    """How wide a strip of whole tiles can be for the input rows under the filter to stay in L2."""
    tile_bytes = (len(weights) + 2 * shape.rows) * shape.vectors * ISA.vector_bytes
    return max(1, L2_BYTES // 2 // tile_bytes) * ISA.columns(shape, weights.itemsize)


@jit
def _taps(like: Tile, weights: Matrix, step: int, column: int) -> Tile:
    """In row r of the tile, the weight at row `step - r`."""
    return load_column(like, weights.at(step, column).upwards(like.rows))


@jit
def _seam_step(total: Tile, seam: int, a: Matrix, weights: Matrix) -> Tile:
    """`seam` is a constant once unrolled, so the rows that a splice drops are never loaded."""
    step, wrapped = seam - 1, seam - 1 + weights.rows
    for column in range(weights.columns):
        taps = splice_rows(
            seam, _taps(total, weights, step, column), _taps(total, weights, wrapped, column)
        )
        inputs = splice_rows(
            seam,
            load(total, a.at(step, column).repeated(total.rows)),
            load(total, a.at(wrapped, column).repeated(total.rows)),
        )
        total = fma(taps, inputs, total)
        keep_rolled()
    return total


@jit
def _convolve_tile(tile: Tile, window: Matrix, weights: Matrix) -> Tile:
    total = unroll_seams(_seam_step, tile, (window, weights))
    for step in range(tile.rows - 1, weights.rows):
        for column in range(weights.columns):
            inputs = load(tile, window.at(step, column).repeated(tile.rows))
            total = fma(_taps(tile, weights, step, column), inputs, total)
            keep_rolled()
    return total


@jit
def _convolve(shape: Shape, a: Matrix, weights: Matrix, out: Matrix, strip_columns: int) -> None:
    """Down one strip of columns after another. Tiles at the edges overlap their neighbours."""
    tile = zeros(shape, out)
    for strip in range(0, out.columns, strip_columns):
        for next_top in range(0, out.rows, tile.rows):
            top = min(next_top, out.rows - tile.rows)
            for next_left in range(strip, min(strip + strip_columns, out.columns), tile.columns):
                left = min(next_left, out.columns - tile.columns)
                store(out.at(top, left), _convolve_tile(tile, a.at(top, left), weights))


@jit
def _stream_band(tile: Tile, a: Matrix, weights: Matrix, out: Matrix) -> None:
    """The ends do not overlap the tiles: mixing plain and streaming stores in a line is slow."""
    done = min(columns_to_next_line(out), out.columns)
    _convolve_narrow(a, weights, out.first(tile.rows, done))
    # Plain stores that miss the cache would hold up the streaming ones behind them.
    prefetch_rows(out.at(0, out.columns - tile.columns), tile.rows, tile)
    while done + tile.columns <= out.columns:
        prefetch_rows(a.at(weights.rows - 1, done + LOOKAHEAD * tile.columns), tile.rows, tile)
        stream(out.at(0, done), _convolve_tile(tile, a.at(0, done), weights))
        done += tile.columns
    _convolve_narrow(a.at(0, done), weights, out.at(0, done))


@jit
def _stream(shape: Shape, a: Matrix, weights: Matrix, out: Matrix) -> None:
    """Along whole rows, with stores that bypass the caches."""
    tile = zeros(shape, out)
    for next_top in range(0, out.rows, tile.rows):
        top = min(next_top, out.rows - tile.rows)
        _stream_band(tile, a.at(top, 0), weights, out.at(top, 0).with_rows(tile.rows))
    flush_streams()


@jit
def _convolve_column(
    shape: Shape, a: Matrix, weights: Matrix, out: Matrix, strip_columns: int
) -> None:
    """For a filter of one column. As a constant, that removes the loops along its rows."""
    _convolve(shape, a, weights.with_columns(1), out, strip_columns)


@jit
def _stream_column(shape: Shape, a: Matrix, weights: Matrix, out: Matrix) -> None:
    _stream(shape, a, weights.with_columns(1), out)


@jit
def _convolve_narrow(a: Matrix, weights: Matrix, out: Matrix) -> None:
    """For an output, or a part of one, that is smaller than a tile."""
    vector = zeros(VECTOR, out)
    for top in range(out.rows):
        for left in range(0, out.columns, vector.columns):
            total = vector
            for row in range(weights.rows):
                for column in range(weights.columns):
                    inputs = load_edge(vector, a.at(top + row, left + column))
                    total = fma(inputs, weights[row, column], total)
                    keep_rolled()
            store_edge(out.at(top, left), total)

"""Convolution with any filter, one register tile of the output at a time.

Output row r needs filter row f against input row r + f. Taking the filter's rows in a different
order for each row of the tile lets all of them share one load of the input: at step s, row r
takes filter row s - r, against input row s. Where s - r is negative it wraps round to the end of
the filter, against input row s + height. Only the first few steps have such a seam.
"""

from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns
from tensorbench_numba.simd.arithmetic import fma
from tensorbench_numba.simd.control import keep_rolled, unroll_seams
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.memory import load, load_column, load_edge, store, store_edge
from tensorbench_numba.simd.shuffles import splice_rows
from tensorbench_numba.simd.tile import Tile, zeros
from tensorbench_numba.target import ISA, L2_BYTES, VECTOR, Shape


def convolution(a: Array, weights: Array, out: Array) -> Plan:
    def call(part: Part) -> Call:
        rows = part.of(len(out), ISA.convolution_tiles[0].rows)
        operands = a[rows.start :], weights, out[rows]
        for shape in ISA.convolution_tiles:
            if _fits(shape, weights, out[rows]):
                return Call(_convolve, shape, *operands, _strip_tiles(shape, weights))
        return Call(_convolve_narrow, *operands)

    return Plan(call, estimate_ns(a, out, instructions=out.size * weights.size))


def _fits(shape: Shape, weights: Array, out: Array) -> bool:
    columns = ISA.columns(shape, out.itemsize)
    return shape.rows <= min(len(weights), len(out)) and columns <= out.shape[1]


def _strip_tiles(shape: Shape, weights: Array) -> int:
    """How many tiles wide a strip can be for the input rows under the filter to stay in L2."""
    tile_bytes = (len(weights) + 2 * shape.rows) * shape.vectors * ISA.vector_bytes
    return max(1, L2_BYTES // 2 // tile_bytes)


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
def _convolve(shape: Shape, a: Matrix, weights: Matrix, out: Matrix, strip_tiles: int) -> None:
    """Down one strip of columns after another. Tiles at the edges overlap their neighbours."""
    tile = zeros(shape, out)
    strip_columns = strip_tiles * tile.columns
    for strip in range(0, out.columns, strip_columns):
        for next_top in range(0, out.rows, tile.rows):
            top = min(next_top, out.rows - tile.rows)
            for next_left in range(strip, min(strip + strip_columns, out.columns), tile.columns):
                left = min(next_left, out.columns - tile.columns)
                store(out.at(top, left), _convolve_tile(tile, a.at(top, left), weights))


@jit
def _convolve_narrow(a: Matrix, weights: Matrix, out: Matrix) -> None:
    """For an output that is smaller than every tile."""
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

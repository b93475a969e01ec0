"""Splitting float32 matrices into the bfloat16 parts that AMX multiplies, a square at a time.

A word of a factor pairs step k of the product with step k + 16, which takes a shift and no shuffle.
"""

from typing import TypeAlias

from tensorbench_numba.kernels.transpose import transpose
from tensorbench_numba.simd.amx import SIDE, SPLIT_ROWS, SQUARE
from tensorbench_numba.simd.arithmetic import all_lanes, fma, from_bits, least_unsigned, to_bits
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, by_layout
from tensorbench_numba.simd.memory import load, load_edge, store
from tensorbench_numba.simd.tile import Tile, full, zeros
from tensorbench_numba.target import ISA, Shape

# For each lane, the sum of the squares that it has seen, and a key of the least nonzero magnitude.
Extremes: TypeAlias = tuple[Tile, Tile]

TILE_ROW = Shape(1, SIDE // ISA.lanes(4))
SQUARE_ROW = Shape(1, SQUARE // ISA.lanes(4))
# AMX flushes what is below 2**-126 to zero. If no factor is below 2**-51, that is less than one
# rounding of any product.
SMALLEST_EXPONENT = -51
# Below this sum of squares, no part and no product overflows where float32 itself would not.
LARGEST_SQUARES = 2.0**126


@jit
def no_extremes(matrix: Matrix) -> Extremes:
    row = zeros(TILE_ROW, matrix)
    return row, full(to_bits(row), -1)


@jit
def _observe(extremes: Extremes, values: Tile) -> Extremes:
    squares, least = extremes
    # Doubling drops the sign, and subtracting 1 makes zero the largest unsigned number.
    return fma(values, values, squares), least_unsigned(least, (to_bits(values) << 1) - 1)


@jit
def splits_exactly(extremes: Extremes) -> bool:
    """Return whether all the values seen were finite, and neither too large nor too small."""
    squares, least = extremes
    limit = full(least, ((127 + SMALLEST_EXPONENT) << 24) - 1)
    return bool(all_lanes((squares < LARGEST_SQUARES) & (least_unsigned(least, limit) == limit)))


@jit
def _nearest_bfloat16(values: Tile) -> Tile:
    return from_bits(values, (to_bits(values) + 0x8000) & -0x10000)


@jit
def _paired(low: Tile, high: Tile) -> Tile:
    return from_bits(low, (to_bits(low) >> 16) & 0xFFFF | to_bits(high))


@jit
def _split_row(low: Tile, high: Tile, target: Matrix, extremes: Extremes) -> Extremes:
    """Split two rows of 16 into a row of a tile for each part. The parts add up exactly."""
    extremes = _observe(_observe(extremes, low), high)
    for part in range(2):
        low_part, high_part = _nearest_bfloat16(low), _nearest_bfloat16(high)
        store(target.at(part * SQUARE, 0), _paired(low_part, high_part))
        low, high = low - low_part, high - high_part
    store(target.at(2 * SQUARE, 0), _paired(low, high))
    return extremes


@jit
def _clear(square: Matrix) -> None:
    for row in range(SQUARE):
        store(square.at(row, 0), zeros(SQUARE_ROW, square))
        keep_rolled()


@jit
def _square_of_rows(corner: Matrix, scratch: Matrix) -> Matrix:
    if corner.rows == SQUARE and corner.columns == SQUARE:
        return corner
    _clear(scratch)
    for row in range(corner.rows):
        store(scratch.at(row, 0), load_edge(zeros(SQUARE_ROW, corner), corner.at(row, 0)))
        keep_rolled()
    return scratch


@jit
def _square_of_columns(corner: Matrix, scratch: Matrix) -> Matrix:
    if corner.rows < SQUARE or corner.columns < SQUARE:
        _clear(scratch)
    transpose(corner.transposed(), scratch.first(corner.rows, corner.columns), None)
    return scratch


@jit
def _square(corner: Matrix, scratch: Matrix) -> Matrix:
    """Return the square at this corner in row-major order, with zeros past the matrix's edges."""
    in_rows = by_layout(corner, _square_of_rows, _square_of_columns)
    return in_rows(corner.first(SQUARE, SQUARE), scratch)


@jit
def _as_it_lies(corner: Matrix, _: Matrix) -> Matrix:
    return corner


@jit
def split_rows(rows: Matrix, target: Matrix, scratch: Matrix, extremes: Extremes) -> Extremes:
    """Split some rows of a left factor's square. The target's other rows stay as they are."""
    like = zeros(TILE_ROW, rows)
    lows = by_layout(rows, _as_it_lies, _square_of_columns)(rows, scratch)
    highs = lows.at(0, min(SIDE, lows.columns))
    for row in range(rows.rows):
        low, high = load_edge(like, lows.at(row, 0)), load_edge(like, highs.at(row, 0))
        extremes = _split_row(low, high, target.at(row, 0), extremes)
        keep_rolled()
    return extremes


@jit
def split_strip(strip: Matrix, target: Matrix, scratch: Matrix, extremes: Extremes) -> Extremes:
    """Split the first 32 rows of a left factor, and lay their squares one below the other."""
    for step in range(count_squares(strip.columns)):
        square = strip.at(0, step * SQUARE).first(SQUARE, SQUARE)
        extremes = split_rows(square, target.at(step * SPLIT_ROWS, 0), scratch, extremes)
    return extremes


@jit
def split_block(block: Matrix, target: Matrix, scratch: Matrix, extremes: Extremes) -> Extremes:
    """Split a right factor into panels 32 wide, each with its squares one below the other."""
    like = zeros(TILE_ROW, block)
    steps, panels = count_squares(block.rows), count_squares(block.columns)
    for index in range(steps * panels):
        step, panel = by_layout(block, _by_rows, _by_columns)(index, steps, panels)
        square = _square(block.at(step * SQUARE, panel * SQUARE), scratch)
        tiles = target.at((panel * steps + step) * SPLIT_ROWS, 0)
        for row in range(SIDE):
            for half in range(0, SQUARE, SIDE):
                low, high = (
                    load(like, square.at(row, half)),
                    load(like, square.at(SIDE + row, half)),
                )
                extremes = _split_row(low, high, tiles.at(half + row, 0), extremes)
            keep_rolled()
    return extremes


@jit
def _by_rows(index: int, rows: int, columns: int) -> tuple[int, int]:
    return index // columns, index % columns


@jit
def _by_columns(index: int, rows: int, columns: int) -> tuple[int, int]:
    return index % rows, index // rows


@jit
def count_squares(length: int) -> int:
    """Return how many squares cover this length."""
    return (length + SQUARE - 1) // SQUARE

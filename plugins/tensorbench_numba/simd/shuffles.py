"""Operations that move values between the lanes and rows of a tile."""

import math
from functools import partial, reduce
from itertools import pairwise, zip_longest
from typing import Any

from llvmlite import ir

from tensorbench_numba.simd.arithmetic import larger
from tensorbench_numba.simd.extend import INT64, Code, Value, like_first, primitive
from tensorbench_numba.simd.tile import TileType, assemble, registers, shuffle
from tensorbench_numba.target import Shape

# Shuffles are cheapest when they stay inside 128-bit segments, or move whole segments.
SEGMENT_BITS = 128


def _square_type(vector: TileType) -> TileType:
    return TileType(vector.dtype, Shape(vector.lanes, 1), vector.lanes)


@primitive(_square_type)
def square(code: Code, _vector: Value) -> Any:
    """Return zeros, in as many rows as a vector has lanes."""
    return code.context.get_constant_null(code.result_type)


def _transpose_within_segments(builder: Any, rows: list[Any], lanes: int) -> list[Any]:
    """Transpose each segment-sized square of these rows, by interleaving them repeatedly."""
    size, half = len(rows), len(rows) // 2
    low = [
        start + lane + source
        for start in range(0, lanes, size)
        for lane in range(half)
        for source in (0, lanes)
    ]
    high = [pick + half for pick in low]
    for _ in range(size.bit_length() - 1):
        pairs = zip(rows[:half], rows[half:], strict=True)
        rows = [shuffle(builder, *pair, picks) for pair in pairs for picks in (low, high)]
    return rows


def _swap_off_diagonal(builder: Any, rows: list[Any], size: int) -> list[Any]:
    """In every two-by-two group of squares of this size, exchange the off-diagonal pair."""
    lanes = len(rows)
    upper = [lanes + lane - size if lane & size else lane for lane in range(lanes)]
    lower = [pick + size for pick in upper]
    return [
        shuffle(builder, rows[row & ~size], rows[row | size], lower if row & size else upper)
        for row in range(lanes)
    ]


@primitive(like_first)
def transposed(code: Code, tile: Value) -> Any:
    """Return the transpose of a `square` tile."""
    lanes, size = tile.type.lanes, SEGMENT_BITS // tile.type.dtype.bitwidth
    source, rows = registers(code, tile), []
    for start in range(0, lanes, size):
        rows += _transpose_within_segments(code.builder, source[start : start + size], lanes)
    while size < lanes:
        rows = _swap_off_diagonal(code.builder, rows, size)
        size *= 2
    return assemble(code, rows)


def _add_pairwise(code: Code, vectors: list[Any]) -> Any:
    """Add the vectors in pairs, which keeps the chain of dependent additions short."""
    while len(vectors) > 1:
        vectors = [*vectors[2:], code.builder.fadd(*vectors[:2])]
    return vectors[0]


@primitive(lambda tile: tile.dtype)
def tile_sum(code: Code, tile: Value) -> Any:
    """Return the sum of all the tile's elements."""
    total = _add_pairwise(code, registers(code, tile))
    name, element = f"llvm.vector.reduce.fadd.{tile.type.suffix}", tile.type.register.element
    return code.call(name, element, element(-0.0), total, fastmath=("reassoc",))


@primitive(lambda tile: tile.dtype)
def tile_max(code: Code, tile: Value) -> Any:
    """Return the largest element of a tile that holds no NaN."""
    largest = reduce(partial(larger, code.builder), registers(code, tile))
    name, element = f"llvm.vector.reduce.fmax.{tile.type.suffix}", tile.type.register.element
    return code.call(name, element, largest, fastmath=("nnan",))


def _add_neighbours(builder: Any, first: Any, second: Any) -> Any:
    """Return the sums of neighbouring lanes: those of `first`, and then those of `second`."""
    both = 2 * first.type.count
    even, odd = (shuffle(builder, first, second, range(start, both, 2)) for start in (0, 1))
    return builder.fadd(even, odd)


def _add_lanes(code: Code, tile: Value) -> list[Any]:
    """Return vectors that hold the sum of each of the tile's vectors, in order."""
    sums = registers(code, tile)
    for _ in range(tile.type.lanes.bit_length() - 1):
        pairs = zip_longest(sums[::2], sums[1::2], fillvalue=sums[-1])
        sums = [_add_neighbours(code.builder, *pair) for pair in pairs]
    return sums


@primitive(
    lambda tile: TileType.for_target(tile.dtype, Shape(1, math.ceil(tile.rows / tile.lanes)))
)
def row_sums(code: Code, tile: Value) -> Any:
    """Return the row sums of a tile one vector wide, along a row. Later columns are undefined."""
    return assemble(code, _add_lanes(code, tile))


def _sums_type(tile: TileType) -> TileType:
    vectors = math.ceil(tile.shape.vectors / tile.lanes)
    return TileType(tile.dtype, Shape(tile.rows, vectors), tile.lanes)


@primitive(_sums_type)
def vector_sums(code: Code, tile: Value) -> Any:
    """Return the sum of vector j of row i, at row i and column j. Later columns are undefined."""
    builder, lanes, sums = code.builder, tile.type.lanes, _add_lanes(code, tile)

    def starting_at(position: int) -> Any:
        index, lane = divmod(position, lanes)
        following = sums[min(index + 1, len(sums) - 1)]
        return shuffle(builder, sums[index], following, range(lane, lane + lanes))

    width, positions = tile.type.shape.vectors, code.result_type.positions()
    return assemble(code, (starting_at(row * width + column) for row, column in positions))


@primitive(lambda tile: TileType.for_target(tile.dtype, Shape(1, tile.shape.vectors)))
def column_sums(code: Code, tile: Value) -> Any:
    """Return the sum of each column, as a tile of one row."""
    vectors, width = registers(code, tile), tile.type.shape.vectors
    return assemble(code, (_add_pairwise(code, vectors[i::width]) for i in range(width)))


@primitive(like_first)
def shift_left(code: Code, repeated: Value, following: Value, count: Value) -> Any:
    """Move a tile of equal rows left, by at most a vector, and fill it up from `following`.

    It exists only on AVX-512, so a call must lie under `if HAS_AVX512`, which Numba prunes.
    """
    builder, tile = code.builder, repeated.type
    index = ir.IntType(tile.dtype.bitwidth)
    # From a table, since computing the lanes' numbers would take slots from the multiply-adds.
    numbers = ir.ArrayType(index, 2 * tile.lanes)(list(range(2 * tile.lanes)))
    table = code.context.insert_unique_const(builder.module, f"lanes{index.width}", numbers)
    start = builder.gep(table, [INT64(0), count.llvm])
    picks_type = ir.VectorType(index, tile.lanes).as_pointer()
    picks = builder.load(builder.bitcast(start, picks_type), align=index.width // 8)
    name = f"llvm.x86.avx512.vpermi2var.p{'s' if index.width == 32 else 'd'}.512"
    row = [*registers(code, repeated)[: tile.shape.vectors], *registers(code, following)]
    shifted = [code.call(name, tile.register, low, picks, high) for low, high in pairwise(row)]
    return assemble(code, shifted * tile.rows)


@primitive(lambda _, upper, _lower: upper)
def splice_rows(code: Code, count: Value, upper: Value, lower: Value) -> Any:
    """Return the first `count` rows of `upper` and the rest of `lower`.

    It costs no instruction if `count` is constant.
    """
    masks = (
        code.builder.icmp_signed("<", INT64(row), count.llvm) for row, _ in upper.type.positions()
    )
    return assemble(
        code, map(code.builder.select, masks, registers(code, upper), registers(code, lower))
    )

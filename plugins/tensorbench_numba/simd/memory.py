"""Moving tiles between registers and the top left corner of a matrix.

A load takes its size and element type from a tile, `like`, and converts integers to that type.
The `_edge` forms touch only what lies inside the matrix; the others need the whole tile to fit.
A matrix may have no columns, but not fewer.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias

from llvmlite import binding, ir
from numba.core import types

from tensorbench_numba.simd.control import empty_assembly
from tensorbench_numba.simd.extend import INT32, INT64, Code, Value, like_first, nothing, primitive
from tensorbench_numba.simd.matrix import Matrix, MatrixType, View, at, prefetch, smaller
from tensorbench_numba.simd.tile import Tile, TileType, assemble, registers, shuffle, splat
from tensorbench_numba.target import CACHE_LINE, ISA

Loader: TypeAlias = Callable[[Tile, Matrix], Tile]


class _Access:
    """The addresses and masks of a tile that is laid over a matrix."""

    def __init__(self, code: Code, tile: TileType, matrix: Value, clamped: bool = False) -> None:
        if matrix.type.column_major:
            raise TypeError("a column-major matrix has no vectors along its rows")
        self.builder = code.builder
        self.view = View(code, matrix)
        self.tile, self.clamped = tile, clamped
        self.stored = TileType(matrix.type.dtype, tile.shape, tile.lanes)
        self.itemsize: int = matrix.type.dtype.bitwidth // 8

    def pointer(self, row: int, column: int) -> Any:
        index = self.view.clamp(row) if self.clamped else INT64(row)
        address = self.view.address(index, INT64(column))
        return self.builder.bitcast(address, self.stored.register.as_pointer())

    def pointers(self) -> Iterator[Any]:
        return (self.pointer(row, column) for row, column in self.tile.positions())

    def has_row(self, row: int) -> Any:
        return self.builder.icmp_signed("<", INT64(row), self.view.rows)

    def has_column(self, column: int) -> Any:
        return self.builder.icmp_signed("<", INT64(column), self.view.columns)

    def mask(self, row: int, column: int) -> Any:
        """Return which lanes of a register lie inside the matrix."""
        builder, lanes = self.builder, self.tile.lanes
        width = builder.trunc(smaller(builder, self.view.columns, INT64(self.tile.columns)), INT32)
        width = builder.select(self.has_row(row), width, INT32(0)) if row else width
        columns = ir.VectorType(INT32, lanes)([INT32(column + lane) for lane in range(lanes)])
        return builder.icmp_signed("<", columns, splat(builder, width, lanes))

    def convert(self, vector: Any) -> Any:
        if self.stored == self.tile:
            return vector
        return self.builder.sitofp(vector, self.tile.register)

    def read(self, row: int, column: int) -> Any:
        return self.convert(self.builder.load(self.pointer(row, column), align=self.itemsize))


@primitive(like_first)
def load(code: Code, like: Value, matrix: Value) -> Any:
    """Load a tile that lies wholly inside the matrix."""
    access = _Access(code, like.type, matrix)
    return assemble(code, (access.read(row, column) for row, column in like.type.positions()))


@primitive(like_first)
def load_edge(code: Code, like: Value, matrix: Value) -> Any:
    """Load a tile, with zeros for what lies outside the matrix. The matrix must have a row."""
    access = _Access(code, like.type, matrix)
    name, register = f"llvm.masked.load.{access.stored.suffix}.p0", access.stored.register

    def read(row: int, column: int) -> Any:
        pointer, mask = access.pointer(row, column), access.mask(row, column)
        vector = code.call(name, register, pointer, INT32(access.itemsize), mask, register(None))
        return access.convert(vector)

    return assemble(code, (read(row, column) for row, column in like.type.positions()))


@primitive(like_first)
def load_clamped(code: Code, like: Value, matrix: Value) -> Any:
    """Load a tile whose columns fit. Past the bottom of the matrix, its last row repeats."""
    access = _Access(code, like.type, matrix, clamped=True)
    return assemble(code, (access.read(row, column) for row, column in like.type.positions()))


@primitive(like_first)
def fill_outside(code: Code, tile: Value, matrix: Value, filler: Value) -> Any:
    """Return the tile, with `filler` wherever it overhangs the matrix."""
    access = _Access(code, tile.type, matrix)
    inside = (access.mask(row, column) for row, column in tile.type.positions())
    choices = registers(code, tile), registers(code, filler, tile.type)
    return assemble(code, map(code.builder.select, inside, *choices))


def _loaded_types(like: TileType, operands: Any, _column: Any) -> Any:
    return types.Tuple([like if isinstance(each, MatrixType) else each for each in operands])


def _for_each_operand(read: Callable[..., Any]) -> Callable[..., Any]:
    """Return a primitive that applies `read` to each matrix of a tuple, from some column on.

    It is called as `read_each(like, operands, column)`. Numbers in the tuple stay as they are.
    """

    @primitive(_loaded_types)
    def read_each(code: Code, like: Value, operands: Value, column: Value) -> Any:
        def loaded(index: int) -> Any:
            operand = Value(operands.type[index], code.builder.extract_value(operands.llvm, index))
            if not isinstance(operand.type, MatrixType):
                return operand.llvm
            corner = Value(operand.type, at(code, operand, Value(types.int64, INT64(0)), column))
            return read(replace(code, result_type=like.type), like, corner)

        values = [loaded(index) for index in range(len(operands.type))]
        return code.context.make_tuple(code.builder, code.result_type, values)

    return read_each


def _prefetch_row(code: Code, like: Value, matrix: Value) -> Any:
    for column in range(0, like.type.columns, CACHE_LINE * 8 // matrix.type.dtype.bitwidth):
        offsets = (Value(types.int64, INT64(offset)) for offset in (0, column))
        prefetch(code, Value(matrix.type, at(code, matrix, *offsets)))
    return like.llvm


def _load_among_ones(code: Code, like: Value, matrix: Value) -> Any:
    """Load a tile, with ones for what lies outside the matrix.

    Zeros would send a logarithm or a root down its slow path for special values.
    """
    tile = Value(like.type, load_edge(code, like, matrix))
    return fill_outside(code, tile, matrix, Value(types.int64, INT64(1)))


prefetch_each = _for_each_operand(_prefetch_row)
load_each = _for_each_operand(load)
load_each_edge = _for_each_operand(_load_among_ones)


@primitive(like_first)
def load_column(code: Code, like: Value, matrix: Value) -> Any:
    """Load the first column of the matrix into every column of the tile.

    Past the bottom of the matrix its last row repeats, so this is safe at an edge.
    """
    builder, view, tile = code.builder, View(code, matrix), like.type
    vectors = []
    for row in range(tile.rows):
        element = builder.load(view.address(view.clamp(row), INT64(0)))
        vectors += [splat(builder, element, tile.lanes)] * tile.shape.vectors
    return assemble(code, vectors)


@primitive(nothing)
def store(code: Code, matrix: Value, tile: Value) -> None:
    """Store a tile that lies wholly inside the matrix."""
    access = _Access(code, tile.type, matrix)
    for pointer, vector in zip(access.pointers(), registers(code, tile), strict=True):
        code.builder.store(vector, pointer, align=access.itemsize)


@primitive(nothing)
def store_edge(code: Code, matrix: Value, tile: Value) -> None:
    """Store the part of a tile that lies inside the matrix."""
    access, vectors = _Access(code, tile.type, matrix), registers(code, tile)
    write_row = _store_row_masked if ISA.fast_masked_stores else _store_row_in_pieces
    width = tile.type.shape.vectors
    for row in range(tile.type.rows):
        with code.builder.if_then(access.has_row(row)):
            write_row(code, access, row, vectors[row * width : (row + 1) * width])


def _store_row_masked(code: Code, access: _Access, row: int, vectors: list[Any]) -> None:
    name, alignment = f"llvm.masked.store.{access.tile.suffix}.p0", INT32(access.itemsize)
    for index, vector in enumerate(vectors):
        column = index * access.tile.lanes
        pointer, mask = access.pointer(row, column), access.mask(0, column)
        code.call(name, ir.VoidType(), vector, pointer, alignment, mask)


def _store_row_in_pieces(code: Code, access: _Access, row: int, vectors: list[Any]) -> None:
    """Store part of a row without masks.

    Whole vectors come first. Then come half of the next, a quarter, and so on, as the bits of the
    remaining length say.
    """
    builder, lanes = code.builder, access.tile.lanes
    cut = vectors[0]
    for index, vector in enumerate(vectors):
        is_whole = access.has_column((index + 1) * lanes - 1)
        with builder.if_then(is_whole):
            builder.store(vector, access.pointer(row, index * lanes), align=access.itemsize)
        if index + 1 < len(vectors):
            cut = builder.select(is_whole, vectors[index + 1], cut)

    length = smaller(builder, access.view.columns, INT64(access.tile.columns))
    while lanes := lanes // 2:
        low, high = (shuffle(builder, cut, cut, range(at, at + lanes)) for at in (0, lanes))
        has_piece = builder.icmp_signed("!=", builder.and_(length, INT64(lanes)), INT64(0))
        with builder.if_then(has_piece):
            address = access.view.address(INT64(row), builder.and_(length, INT64(-2 * lanes)))
            builder.store(low, builder.bitcast(address, low.type.as_pointer()), access.itemsize)
        cut = builder.select(has_piece, high, low)


@primitive(nothing)
def stream(code: Code, matrix: Value, tile: Value) -> None:
    """Store past the caches, at a vector-aligned address. Finish with `flush_streams`."""
    access = _Access(code, tile.type, matrix)
    nontemporal = code.builder.module.add_metadata([INT32(1)])
    for pointer, vector in zip(access.pointers(), registers(code, tile), strict=True):
        instruction = code.builder.store(vector, pointer, align=ISA.vector_bytes)
        instruction.set_metadata("nontemporal", nontemporal)
    # Or LLVM merges this with a plain store in another branch, and drops the hint.
    empty_assembly(code)


@primitive(nothing)
def copy_string(code: Code, source: Value, out: Value) -> None:
    """Copy the first row, between matrices of one type, with x86's `rep movsb`."""
    binding.initialize_native_asmparser()
    builder, target = code.builder, View(code, out)
    addresses = [builder.ptrtoint(view.data, INT64) for view in (target, View(code, source))]
    nbytes = builder.mul(target.columns, INT64(out.type.dtype.bitwidth // 8))
    signature = ir.FunctionType(ir.LiteralStructType([INT64] * 3), [INT64] * 3)
    constraints = "={di},={si},={cx},0,1,2,~{memory}"
    builder.asm(signature, "rep movsb", constraints, [*addresses, nbytes], side_effect=True)


@primitive(nothing)
def flush_streams(code: Code) -> None:
    """Wait until all streamed stores are visible to other threads."""
    code.builder.fence("seq_cst")

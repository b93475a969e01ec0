"""`Tile`: a block of values held in vector registers. A vector is the smallest tile."""

# mypy: allow-subclassing-any, allow-untyped-decorators

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import types
from numba.core.imputils import lower_constant, lower_getattr_generic
from numba.core.typing import templates
from numba.extending import models, register_model, typeof_impl

from tensorbench_numba.simd.extend import INT32, INT64, Code, Value, like_first, primitive
from tensorbench_numba.target import ISA, Shape

# Exists only in compiled code. Has the constants `rows` and `columns`, and arithmetic operators.
Tile: TypeAlias = Any
# One number of a tile's element type.
Scalar: TypeAlias = Any


class ShapeType(types.Type):
    """Numba's type for a `Shape`. It holds the value, so each shape gets its own unrolled code."""

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        super().__init__(f"Shape({shape.rows}x{shape.vectors})")


class TileType(types.Type):
    """Numba's type for a `Tile`."""

    def __init__(self, dtype: Any, shape: Shape, lanes: int) -> None:
        self.dtype, self.shape, self.lanes = dtype, shape, lanes
        self.rows, self.columns = shape.rows, shape.vectors * lanes
        super().__init__(f"Tile({dtype}, {shape.rows}x{shape.vectors}x{lanes})")

    @classmethod
    def for_target(cls, dtype: Any, shape: Shape) -> "TileType":
        return cls(dtype, shape, ISA.lanes(dtype.bitwidth // 8))

    @property
    def register(self) -> Any:
        """Return the LLVM type of one vector."""
        if isinstance(self.dtype, types.Float):
            element = ir.FloatType() if self.dtype.bitwidth == 32 else ir.DoubleType()
        else:
            element = ir.IntType(1 if self.dtype == types.boolean else self.dtype.bitwidth)
        return ir.VectorType(element, self.lanes)

    @property
    def suffix(self) -> str:
        """Return the type of one vector, as the names of LLVM's intrinsics spell it."""
        kind = "f" if isinstance(self.dtype, types.Float) else "i"
        return f"v{self.lanes}{kind}{self.dtype.bitwidth}"

    def positions(self) -> Iterator[tuple[int, int]]:
        """Yield the row and first column of each register."""
        for row in range(self.rows):
            for column in range(0, self.columns, self.lanes):
                yield row, column


register_model(ShapeType)(models.OpaqueModel)


@typeof_impl.register(Shape)
def _typeof_shape(shape: Shape, _: Any) -> ShapeType:
    return ShapeType(shape)


@lower_constant(ShapeType)
def _shape_constant(context: Any, *_: Any) -> Any:
    return context.get_dummy_value()


@register_model(TileType)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, tile: TileType) -> None:
        count = tile.shape.rows * tile.shape.vectors
        super().__init__(manager, tile, ir.ArrayType(tile.register, count))


@templates.infer_getattr
class _TileAttributes(templates.AttributeTemplate):
    key = TileType

    def generic_resolve(self, _: TileType, name: str) -> Any:
        return types.int64 if name in ("rows", "columns") else None


@lower_getattr_generic(TileType)
def _tile_attribute(_context: Any, _builder: Any, tile: TileType, _value: Any, name: str) -> Any:
    return INT64(getattr(tile, name))


def shuffle(builder: Any, first: Any, second: Any, picks: Iterable[int]) -> Any:
    """Emit a vector of the chosen lanes, numbered through `first` and on through `second`."""
    mask = [INT32(pick) for pick in picks]
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(mask))(mask))


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    """Emit a vector with the scalar in every lane."""
    empty = ir.VectorType(scalar.type, lanes)(ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, scalar, INT32(0)), empty, [0] * lanes)


def registers(code: Code, value: Value, tile: TileType | None = None) -> list[Any]:
    """Return a tile's vectors, row by row. A number is converted and spread over `tile`."""
    if isinstance(value.type, TileType):
        return [code.builder.extract_value(value.llvm, i) for i in range(value.llvm.type.count)]
    assert tile is not None
    vector = splat(code.builder, code.cast(value, tile.dtype), tile.lanes)
    return [vector for _ in tile.positions()]


def assemble(code: Code, vectors: Iterable[Any]) -> Any:
    """Build a primitive's result from its vectors."""
    tile = code.context.get_value_type(code.result_type)(ir.Undefined)
    for index, vector in enumerate(vectors):
        tile = code.builder.insert_value(tile, vector, index)
    return tile


@primitive(lambda shape, matrix: TileType.for_target(matrix.dtype, shape.shape))
def zeros(code: Code, _shape: Value, _matrix: Value) -> Any:
    """Return a tile of zeros of the matrix's element type."""
    return code.context.get_constant_null(code.result_type)


@primitive(like_first)
def full(code: Code, like: Value, number: Value) -> Any:
    """Return a tile with `number` everywhere."""
    return assemble(code, registers(code, number, like.type))


@primitive(lambda tile: TileType.for_target(tile.dtype, Shape(1, tile.shape.vectors)))
def one_row(code: Code, _like: Value) -> Any:
    """Return zeros, as wide as a tile and one row high."""
    return code.context.get_constant_null(code.result_type)

"""`Matrix`: a view of rows in memory, without NumPy's reference counts and index checks."""

# mypy: allow-subclassing-any

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import types
from numba.extending import make_attribute_wrapper, models, register_model

from tensorbench_numba.simd.extend import (
    INT32,
    INT64,
    Code,
    Value,
    integer,
    like_first,
    method,
    nothing,
    overload,
    primitive,
)
from tensorbench_numba.target import CACHE_LINE

# Exists only in compiled code. Has `data`, `rows`, `columns`, `stride`, `[row, column]` and the
# methods below.
Matrix: TypeAlias = Any

FIELDS = ("data", "rows", "columns", "stride")


class MatrixType(types.Type):
    """Numba's type for a `Matrix`.

    If it is `column_major`, the stride lies between columns, and vectors cannot be loaded from its
    rows.
    """

    def __init__(self, dtype: Any, column_major: bool = False) -> None:
        self.dtype, self.column_major = dtype, column_major
        super().__init__(f"Matrix({dtype}, {'F' if column_major else 'C'})")


@register_model(MatrixType)
class _MatrixModel(models.StructModel):
    def __init__(self, manager: Any, matrix: MatrixType) -> None:
        field_types = (types.CPointer(matrix.dtype), types.int64, types.int64, types.int64)
        super().__init__(manager, matrix, list(zip(FIELDS, field_types, strict=True)))


for _field in FIELDS:
    make_attribute_wrapper(MatrixType, _field, _field)


class View:
    """A matrix argument of a primitive, taken apart into LLVM values."""

    def __init__(self, code: Code, matrix: Value) -> None:
        self.builder = code.builder
        self.column_major: bool = matrix.type.column_major
        self.data, self.rows, self.columns, self.stride = (
            code.builder.extract_value(matrix.llvm, index) for index in range(len(FIELDS))
        )

    def address(self, row: Any, column: Any) -> Any:
        major, minor = (column, row) if self.column_major else (row, column)
        start = self.builder.gep(self.data, [self.builder.mul(major, self.stride)])
        return self.builder.gep(start, [minor])

    def clamp(self, row: int) -> Any:
        """Return `row`, or the last row if the matrix has fewer."""
        last_row = self.builder.sub(self.rows, INT64(1))
        return smaller(self.builder, INT64(row), last_row) if row else INT64(0)


def smaller(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.icmp_signed("<", first, second), first, second)


def _replace(code: Code, matrix: Value, **fields: Any) -> Any:
    result = matrix.llvm
    for name, value in fields.items():
        result = code.builder.insert_value(result, value, FIELDS.index(name))
    return result


@method(MatrixType, like_first)
def at(code: Code, matrix: Value, row: Value, column: Value) -> Any:
    """Return NumPy's `matrix[row:, column:]`."""
    view = View(code, matrix)
    return _replace(
        code,
        matrix,
        data=view.address(row.llvm, column.llvm),
        rows=code.builder.sub(view.rows, row.llvm),
        columns=code.builder.sub(view.columns, column.llvm),
    )


@method(MatrixType, like_first)
def first(code: Code, matrix: Value, rows: Value, columns: Value) -> Any:
    """Return NumPy's `matrix[:rows, :columns]`."""
    view = View(code, matrix)
    return _replace(
        code,
        matrix,
        rows=smaller(code.builder, view.rows, rows.llvm),
        columns=smaller(code.builder, view.columns, columns.llvm),
    )


@method(MatrixType, like_first)
def with_rows(code: Code, matrix: Value, rows: Value) -> Any:
    """Return `matrix[:rows]` without checking that they exist, so a constant stays constant."""
    return _replace(code, matrix, rows=rows.llvm)


@method(MatrixType, like_first)
def with_columns(code: Code, matrix: Value, columns: Value) -> Any:
    """Return `matrix[:, :columns]` without checking that they exist."""
    return _replace(code, matrix, columns=columns.llvm)


@method(MatrixType, like_first)
def repeated(code: Code, matrix: Value, rows: Value) -> Any:
    """Return the first row, `rows` times over. A tile loads such a row only once."""
    return _replace(code, matrix, rows=rows.llvm, stride=INT64(0))


@method(MatrixType, like_first)
def upwards(code: Code, matrix: Value, rows: Value) -> Any:
    """Return `rows` rows, from the first one upwards through the matrix that contains this one."""
    stride = code.builder.neg(View(code, matrix).stride)
    return _replace(code, matrix, rows=rows.llvm, stride=stride)


@method(MatrixType, lambda matrix: MatrixType(matrix.dtype, not matrix.column_major))
def transposed(code: Code, matrix: Value) -> Any:
    """Return NumPy's `matrix.T`."""
    view = View(code, matrix)
    return _replace(code, matrix, rows=view.columns, columns=view.rows)


@method(MatrixType, like_first)
def reshaped(code: Code, matrix: Value, rows: Value, columns: Value) -> Any:
    """View the memory from the first element on as contiguous rows of another length."""
    return _replace(code, matrix, rows=rows.llvm, columns=columns.llvm, stride=columns.llvm)


@method(MatrixType, like_first)
def in_batch(code: Code, matrix: Value, index: Value) -> Any:
    """Return NumPy's `batch[index]`, where this is the first matrix of a batch without gaps."""
    builder, view = code.builder, View(code, matrix)
    offset = builder.mul(index.llvm, builder.mul(view.rows, view.columns))
    return _replace(code, matrix, data=builder.gep(view.data, [offset]))


@primitive(lambda matrix, by_rows, by_columns: by_columns if matrix.column_major else by_rows)
def by_layout(_: Code, matrix: Value, row_major: Value, column_major: Value) -> Any:
    """Choose the argument that suits the matrix's layout, while compiling."""
    return (column_major if matrix.type.column_major else row_major).llvm


def _element_type(matrix: Any, *_: Any) -> Any:
    return matrix.dtype if isinstance(matrix, MatrixType) else None


def _assignment_type(matrix: Any, *_: Any) -> Any:
    return types.none if isinstance(matrix, MatrixType) else None


def _element_address(code: Code, matrix: Value, index: Value) -> Any:
    row, column = (code.builder.extract_value(index.llvm, axis) for axis in range(2))
    return View(code, matrix).address(row, column)


def _get(code: Code, matrix: Value, index: Value) -> Any:
    return code.builder.load(_element_address(code, matrix, index))


def _set(code: Code, matrix: Value, index: Value, value: Value) -> None:
    code.builder.store(code.cast(value, matrix.type.dtype), _element_address(code, matrix, index))


overload(operator.getitem, _element_type, _get, [MatrixType, types.BaseTuple])
overload(operator.setitem, _assignment_type, _set, [MatrixType, types.BaseTuple, types.Any])


@primitive(integer)
def line_columns(_: Code, matrix: Value) -> Any:
    """Return how many elements fill a cache line."""
    return INT64(CACHE_LINE * 8 // matrix.type.dtype.bitwidth)


@primitive(integer)
def columns_to_next_line(code: Code, matrix: Value) -> Any:
    """Return how many elements come before the first that starts a cache line."""
    builder = code.builder
    address = builder.ptrtoint(View(code, matrix).data, INT64)
    gap = builder.urem(builder.neg(address), INT64(CACHE_LINE))
    return builder.udiv(gap, INT64(matrix.type.dtype.bitwidth // 8))


@primitive(nothing)
def prefetch(code: Code, matrix: Value) -> None:
    """Start fetching the cache line of the first element. It is harmless at any address."""
    _prefetch(code, matrix, locality=3)


@primitive(nothing)
def prefetch_to_l2(code: Code, matrix: Value) -> None:
    """Start fetching that line into L2, if it is not needed soon and would only crowd L1."""
    _prefetch(code, matrix, locality=2)


def _prefetch(code: Code, matrix: Value, locality: int) -> None:
    read, data_cache = INT32(0), INT32(1)
    address = code.builder.bitcast(View(code, matrix).data, ir.IntType(8).as_pointer())
    code.call("llvm.prefetch.p0", ir.VoidType(), address, read, INT32(locality), data_cache)

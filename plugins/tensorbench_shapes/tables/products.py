"""This module reads a table's row as the matrix product C[m, n] = A[m, k] B[k, n]."""

from dataclasses import dataclass
from typing import NamedTuple

import tensorbench as tb
from tensorbench_shapes.dtypes import FLOATS, QUANTIZED
from tensorbench_shapes.entries import Entry
from tensorbench_shapes.tables.row import Row

TRANSPOSED = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "c", "trans", "transpose"], "true"),
    **dict.fromkeys(["false", "f", "no", "n", "0", "notrans", "none"], "false"),
}
ORDERS = {
    f"{word}{ending}": order
    for order, words in {"row": ["row"], "column": ["column", "col"]}.items()
    for word in words
    for ending in ("", "major", "_major", "-major", " major")
}
LAYOUTS = {**ORDERS, **{letters: letters for letters in ("nn", "nt", "tn", "tt")}}

BLAS_COLUMNS = (
    "a_t",
    "b_t",
    "layout",
    "lda",
    "ldb",
    "ldc",
    "ldd",
    "a_order",
    "b_order",
    "out_order",
)
"""A table with one of these columns is written in BLAS's terms, so it is column-major."""


class Matrix(NamedTuple):
    rows: int
    columns: int
    dtype: str
    row_major: bool

    @property
    def leading_dimension(self) -> int:
        return self.columns if self.row_major else self.rows


@dataclass(frozen=True)
class Product:
    """A product is `out = a @ b`, for each matrix of a batch."""

    batch: int
    a: Matrix
    b: Matrix
    out: Matrix

    def transposed(self, operand: Matrix) -> bool:
        """Return whether an operand is transposed for BLAS: its order is not the result's."""
        return operand.row_major != self.out.row_major

    def describe(self) -> str:
        batch = f"b{self.batch}_" if self.batch != 1 else ""
        sizes = f"m{self.out.rows}_n{self.out.columns}_k{self.a.columns}"
        letters = "".join("T" if self.transposed(one) else "N" for one in (self.a, self.b))
        return f"{batch}{sizes}_{letters}_{self.a.dtype}{'_rowmajor' * self.out.row_major}"

    def problem(self) -> tb.Problem:
        """Return the operation that runs this product, or raise Unsupported.

        Our operations are in C order, where a column-major product has its operands exchanged.
        """
        m, n, k = self.out.rows, self.out.columns, self.a.columns
        left_t, right_t = self.transposed(self.a), self.transposed(self.b)
        if not self.out.row_major:
            m, n, left_t, right_t = n, m, right_t, left_t
        if 0 in (self.batch, m, n, k):
            raise tb.Unsupported("it is empty")
        if (dtype := self.a.dtype) not in (*FLOATS, *QUANTIZED):
            raise tb.Unsupported(f"tensorbench does not multiply {dtype}")
        if self.b.dtype != dtype or self.out.dtype != QUANTIZED.get(dtype, dtype):
            types = f"{dtype} by {self.b.dtype} into {self.out.dtype}"
            raise tb.Unsupported(f"tensorbench does not multiply {types}")
        if dtype in QUANTIZED:
            if self.batch > 1 or left_t or not right_t:
                raise tb.Unsupported(f"tensorbench multiplies {dtype} only as TN, with no batch")
            return tb.ops.Linear(m, k, n, dtype)
        if self.batch > 1:
            return tb.ops.BatchedContraction(self.batch, m, k, n, dtype, a_t=left_t, b_t=right_t)
        if left_t or right_t:
            return tb.ops.TransposedContraction(n, k, m, right_t, left_t, dtype)
        return tb.ops.Contraction(n, k, m, dtype)


def product_of(row: Row) -> Entry:
    """Return the row's entry, which is a skip if the row asks for more than a plain product."""
    product = _product(row)
    label = f"gemm_{row.prefix}{product.describe()}"
    try:
        problem = product.problem()
        _refuse_gaps(row, product)
        _refuse_other_arithmetic(row, product)
        row.refuse_unread()
    except tb.Unsupported as reason:
        return Entry(label, reason)
    return Entry(label, problem)


def _product(row: Row) -> Product:
    m, n, k = map(row.integer, "mnk")
    batch = row.integer("batch", 1)
    a_type, a_order = row.operand("a_type", "in_type", "dtype", "out_type", "c_type")
    b_type, b_order = row.operand("b_type", "in_type", "a_type", "dtype", "out_type", "c_type")
    out_type, out_order = row.operand("out_type", "c_type")
    if not {"out_type", "c_type"} & row.cells.keys():
        given = row.operand("dtype", "in_type", "a_type")[0]
        out_type = QUANTIZED.get(given, given)

    # With no word on the order, a batch is as torch.bmm has it, and one product as BLAS has it.
    has_order = a_order or b_order or out_order or row.cells.keys() & BLAS_COLUMNS
    layout = row.choice("layout", LAYOUTS, "row" if batch > 1 and not has_order else "column")
    letters, default_order = ("nn", layout) if layout in ORDERS else (layout, "column")

    def is_row_major(name: str, order: str, letter: str = "n") -> bool:
        if order and order not in ORDERS:
            return False  # `_refuse_gaps` makes that a skip.
        stored = row.choice(f"{name}_order", ORDERS, ORDERS.get(order, default_order))
        transposed = letter == "t" or row.choice(f"{name}_t", TRANSPOSED) == "true"
        return (stored == "row") != transposed

    return Product(
        batch,
        Matrix(m, k, a_type, is_row_major("a", a_order, letters[0])),
        Matrix(k, n, b_type, is_row_major("b", b_order, letters[1])),
        Matrix(m, n, out_type, is_row_major("out", out_order)),
    )


def _refuse_gaps(row: Row, product: Product) -> None:
    """Raise Unsupported unless every matrix is packed. A leading dimension of 0 means packed."""
    for column in ("a_type", "b_type", "c_type", "out_type"):
        if column in row.cells and row.operand(column)[1] not in ("", *ORDERS):
            raise row.unsupported(column)
    matrices = product.a, product.b, product.out, product.out
    for name, matrix in zip("abcd", matrices, strict=True):
        leading, size = matrix.leading_dimension, matrix.rows * matrix.columns
        if row.integer(f"ld{name}", 0) not in (0, leading):
            raise row.unsupported(f"ld{name}", f"a packed matrix has {leading}")
        if row.integer(f"stride_{name}", size) != size and product.batch > 1:
            raise row.unsupported(f"stride_{name}", f"a packed batch has {size}")


def _refuse_other_arithmetic(row: Row, product: Product) -> None:
    """Raise Unsupported if the row scales the product, or accumulates it in another type."""
    for column, plain in (("alpha", 1), ("beta", 0), ("groups", 1)):
        if row.number(column, plain) != plain:
            raise row.unsupported(column)
    accumulator = {"float64": "float64", "int8": "int32"}.get(product.a.dtype, "float32")
    if "compute_type" in row.cells and row.operand("compute_type")[0] != accumulator:
        raise row.unsupported("compute_type", f"it accumulates {product.a.dtype} in {accumulator}")

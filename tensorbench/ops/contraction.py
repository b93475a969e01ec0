"""The matrix product, with its operands as Eigen lays them out."""

from numpy.typing import DTypeLike

from tensorbench.api import Array, Tensor
from tensorbench.ops.matrix_product import MatrixProduct


class Contraction(MatrixProduct):
    """Computes Eigen's column-major (m, k) by (k, n) product, which in C order is `b @ a`."""

    name = "contraction"

    def __init__(self, m: int, k: int, n: int, dtype: DTypeLike = "float32") -> None:
        self.m, self.k, self.n = m, k, n
        self.inputs = [Tensor((k, m), dtype), Tensor((n, k), dtype)]
        self.output = Tensor((n, m), dtype)
        self.terms = self.inputs[0].shape[0]
        self.flops = 2 * self.output.size * self.terms

    def factors(self, a: Array, b: Array) -> tuple[Array, Array]:
        return b, a

    def inputs_of_rows(self, rows: slice, a: Array, b: Array) -> tuple[Array, Array]:
        return a, b[rows]


class TransposedContraction(Contraction):
    """Computes the same product, with `a`, `b` or both stored transposed, as BLAS allows.

    It has a name of its own because a kernel for `contraction` may assume C order.
    """

    name = "transposedContraction"

    def __init__(
        self, m: int, k: int, n: int, a_t: bool, b_t: bool, dtype: DTypeLike = "float32"
    ) -> None:
        super().__init__(m, k, n, dtype)
        self.a_t, self.b_t = a_t, b_t
        self.inputs = [
            Tensor((k, m), dtype, strides=(1, k) if a_t else None),
            Tensor((n, k), dtype, strides=(1, n) if b_t else None),
        ]

"""The matrix product, with its operands as Eigen lays them out."""

from numpy.typing import DTypeLike

from tensorbench.ops.problem import Array, ArrayModule, Tensor
from tensorbench.ops.sums import Projectable


class Contraction(Projectable):
    """Eigen's column-major (m, k) by (k, n) product, which in C order is `b @ a`."""

    name = "contraction"

    def __init__(self, m: int, k: int, n: int, dtype: DTypeLike = "float32") -> None:
        self.m, self.k, self.n = m, k, n
        self.inputs = [Tensor((k, m), dtype), Tensor((n, k), dtype)]
        self.output = Tensor((n, m), dtype)
        self.terms = self.inputs[0].shape[0]
        self.flops = 2 * self.output.size * self.terms

    def reference(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return b @ a

    def inputs_of_rows(self, rows: slice, a: Array, b: Array) -> tuple[Array, Array]:
        return a, b[rows]

    def project(self, xp: ArrayModule, weights: Array, a: Array, b: Array) -> Array:
        return b @ (a @ weights)

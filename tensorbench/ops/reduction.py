"""Sums along one axis of a square matrix, or along both."""

from numpy.typing import DTypeLike

from tensorbench.ops.problem import Array, ArrayModule, Tensor
from tensorbench.ops.sums import Sum


class AxisSum(Sum):
    family = "reduction"
    axis: int | None

    def __init__(self, n: int, dtype: DTypeLike = "float32") -> None:
        self.inputs = [Tensor((n, n), dtype)]
        self.output = Tensor(() if self.axis is None else (n,), dtype)
        self.flops = self.inputs[0].size
        self.terms = self.flops // self.output.size

    def reference(self, xp: ArrayModule, a: Array) -> Array:
        return a.sum(axis=self.axis)


class Reduction(AxisSum):
    name = "reduction"
    axis = 1


class ColReduction(AxisSum):
    name = "colReduction"
    axis = 0


class FullReduction(AxisSum):
    name = "fullReduction"
    axis = None

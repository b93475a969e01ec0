"""Eigen's convolution of one image with one filter."""

from itertools import product

from numpy.typing import DTypeLike

from tensorbench.api import Array, ArrayModule, Tensor, Unsupported
from tensorbench.ops.sums import Sum


class Convolution(Sum):
    """Computes a correlation, with no padding and no flip. `kx` runs along the contiguous axis."""

    name = "convolution"
    takes_large_values = True

    def __init__(self, n: int, kx: int, ky: int, dtype: DTypeLike = "float32") -> None:
        if n < max(kx, ky):
            raise Unsupported(f"the {n}x{n} input is smaller than the {kx}x{ky} filter")
        self.n, self.kx, self.ky = n, kx, ky
        self.inputs = [Tensor((n, n), dtype), Tensor((ky, kx), dtype)]
        self.output = Tensor((n - ky + 1, n - kx + 1), dtype)
        self.terms = self.inputs[1].size
        self.flops = 2 * self.output.size * self.terms

    def reference(self, xp: ArrayModule, a: Array, w: Array) -> Array:
        height, width = len(a) - self.ky + 1, self.output.shape[1]
        total = xp.zeros((height, width))
        for y, x in product(range(self.ky), range(self.kx)):
            total += w[y, x] * a[y : y + height, x : x + width]
        return total

    def inputs_of_rows(self, rows: slice, a: Array, w: Array) -> tuple[Array, Array]:
        return a[rows.start : rows.stop + self.ky - 1], w

    def projected_reference(self, xp: ArrayModule, weights: Array, a: Array, w: Array) -> Array:
        height, width = self.output.shape
        # What each input column adds to the projection, through each row of the filter.
        column_weights = xp.zeros((self.n, self.ky))
        for x in range(self.kx):
            column_weights[x : x + width] += xp.outer(weights, w[:, x])
        by_filter_row = a @ column_weights
        return sum(by_filter_row[y : y + height, y] for y in range(self.ky))

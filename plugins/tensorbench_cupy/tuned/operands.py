"""This module describes a matrix product as `product.cuh` sees it."""

import math
from dataclasses import dataclass

from tensorbench_cuda import Array
from tensorbench_cupy.tuned.program import pack_length


@dataclass(frozen=True)
class Product:
    """A product is `out = x @ y.T` for each matrix of a batch. Each is dense, in either order."""

    out: Array
    x: Array
    y: Array

    @classmethod
    def of(cls, out: Array, left: Array, right: Array) -> "Product":
        arrays = out, left, _transposed(right)
        return cls(*(array if array.ndim == 3 else array[None] for array in arrays))

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        """These are the batch, m, n and k."""
        batch, m, n = self.out.shape
        return batch, m, n, self.x.shape[2]

    def transposed(self) -> "Product":
        """Return the same product, with x and y swapped."""
        return Product(_transposed(self.out), self.y, self.x)

    def tall(self) -> "Product":
        """Return the same product, with the larger operand as x."""
        _, m, n, _ = self.sizes
        return self if m >= n else self.transposed()

    def with_row_major_output(self) -> "Product":
        return self if is_row_major(self.out) else self.transposed()

    @property
    def constants(self) -> dict[str, int]:
        _, m, n, k = self.sizes
        arrays = {"OUT": self.out, "X": self.x, "Y": self.y}
        orders = {f"{name}_ROW_MAJOR": int(is_row_major(array)) for name, array in arrays.items()}
        return {"M": m, "N": n, "K": k, **orders}


def _transposed(matrices: Array) -> Array:
    return matrices.swapaxes(-1, -2)


def is_row_major(matrices: Array) -> bool:
    return bool(matrices[0].flags.c_contiguous)


def access_width(matrices: Array) -> int:
    """Return how many elements the widest aligned access moves, which is `Matrix::WIDTH`."""
    leading = matrices.shape[2 if is_row_major(matrices) else 1]
    return math.gcd(leading, pack_length(matrices.dtype))

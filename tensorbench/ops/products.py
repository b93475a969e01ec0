"""The matrix products of a network, with their operands as PyTorch lays them out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tensorbench.api import SIGNED, Array, ArrayModule, Pass, Tensor, Uniform, Unsupported, traits
from tensorbench.api.dtypes import as_dtype
from tensorbench.api.problem import REFILLED
from tensorbench.ops.matrix_product import MatrixProduct
from tensorbench.ops.rows import floats_only
from tensorbench.ops.sums import Sum

INT8 = Uniform(-128, 127)

FLOAT8_SUM_ERROR = 2.0**-9
"""A sum of float8 products may err by this share of a typical sum.

Tensor cores add those products in fewer bits than float32 has. The manual's page on operations
gives the error measured on an H100.
"""


class Linear(MatrixProduct):
    """Computes `x[m, k] @ w[n, k].T`. int8 gives int32, and a float8 type gives bfloat16.

    `m` may be several leading dimensions, which are joined. With `x_t` or `w_t`, that operand is
    stored transposed, which its strides show.
    """

    name = "linear"

    def __init__(
        self,
        m: int | Sequence[int],
        k: int,
        n: int,
        dtype: DTypeLike = "float32",
        *,
        x_t: bool = False,
        w_t: bool = False,
    ) -> None:
        self.m, self.k, self.n = math.prod(m) if isinstance(m, Sequence) else m, k, n
        self.x_t, self.w_t = x_t, w_t
        given = as_dtype(dtype)
        values = INT8 if given == np.int8 else SIGNED
        self.inputs = [
            _matrices((self.m, k), given, x_t, values),
            _matrices((n, k), given, w_t, values),
        ]
        self.output = Tensor((self.m, n), _product_type(given))
        self.terms = self.inputs[0].shape[1]
        self.flops = 2 * self.output.size * self.terms

    def factors(self, x: Array, w: Array) -> tuple[Array, Array]:
        return x, w.T

    def inputs_of_rows(self, rows: slice, x: Array, w: Array) -> tuple[Array, Array]:
        return x[rows], w

    def error_bound(self, xp: ArrayModule, reference: Array, *inputs: Array) -> Any:
        bound = super().error_bound(xp, reference, *inputs)
        x, w = self.inputs
        if x.dtype.itemsize > 1:
            return bound
        typical_sum = math.sqrt(self.terms) * x.distribution.rms * w.distribution.rms
        return bound + FLOAT8_SUM_ERROR * (typical_sum + abs(reference))

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        if traits(self.dtype).is_float:
            return super().check_passes(methods)
        # Sums of one sign go beyond what 16 bits hold, and what float32 holds exactly.
        positive = Pass("on large values of one sign", Uniform(64, 127), exact=True)
        return self._unwidened([Pass(exact=True), replace(REFILLED, exact=True), positive])


class BatchedContraction(Sum):
    """Computes `a[batch, m, k] @ b[batch, k, n]`.

    `batch` may be several leading dimensions, which are joined. With `a_t` or `b_t`, each matrix of
    that operand is stored transposed, which its strides show.
    """

    name = "batchedContraction"
    takes_large_values = True

    def __init__(
        self,
        batch: int | Sequence[int],
        m: int,
        k: int,
        n: int,
        dtype: DTypeLike = "float32",
        *,
        a_t: bool = False,
        b_t: bool = False,
    ) -> None:
        floats_only(self.name, dtype)
        self.batch = math.prod(batch) if isinstance(batch, Sequence) else batch
        self.m, self.k, self.n = m, k, n
        self.a_t, self.b_t = a_t, b_t
        self.inputs = [
            _matrices((self.batch, m, k), dtype, a_t),
            _matrices((self.batch, k, n), dtype, b_t),
        ]
        self.output = Tensor((self.batch, m, n), dtype)
        self.terms = self.inputs[0].shape[2]
        self.flops = 2 * self.output.size * self.terms

    def reference(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return a @ b

    def inputs_of_rows(self, rows: slice, a: Array, b: Array) -> tuple[Array, Array]:
        return a[rows], b[rows]


def _matrices(
    shape: tuple[int, ...], dtype: DTypeLike, transposed: bool, values: Uniform = SIGNED
) -> Tensor:
    tensor = Tensor(shape, dtype, values)
    if not transposed:
        return tensor
    return replace(tensor, strides=(*tensor.element_strides[:-2], 1, shape[-2]))


def _product_type(given: np.dtype[Any]) -> DTypeLike:
    if given == np.int8:
        return "int32"
    if not traits(given).is_float:
        raise Unsupported(f"linear takes floats or int8, not {given}")
    return "bfloat16" if given.itemsize == 1 else given

"""Operations that compute each output element from the inputs' elements at the same place."""

import math
from dataclasses import replace

from numpy.typing import DTypeLike

from tensorbench.api import Unsupported, traits
from tensorbench.api.dtypes import accumulator_roundoff
from tensorbench.api.problem import REFILLED, SAFETY, Array, ArrayModule, Pass, Problem
from tensorbench.api.tensor import SIGNED, Tensor, Uniform
from tensorbench.ops.distributions import Spread, largest_for

POSITIVE = Uniform(1 / 64, 4)
"""These values keep roots and logarithms away from 0, and exponentials far from overflow."""


class _TwoTerms(Problem):
    """Computes `f(a) + g(b)`. The error is relative to the two terms, because they may cancel."""

    family = "elementwise"
    _distribution = SIGNED
    _flops_per_element: int

    def __init__(self, n: int, dtype: DTypeLike = "float32") -> None:
        self.inputs = [Tensor((n, n), dtype, self._distribution)] * 2
        self.output = Tensor((n, n), dtype)
        self.flops = self._flops_per_element * self.output.size

    def _terms(self, xp: ArrayModule, a: Array, b: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def reference(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        first, second = self._terms(xp, a, b)
        return first + second

    def error_bound(self, xp: ArrayModule, reference: Array, a: Array, b: Array) -> Array:
        first, second = self._terms(xp, a, b)
        return SAFETY * accumulator_roundoff(self.dtype) * (abs(first) + abs(second))

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        largest = self._largest_input(largest_for(self.dtype))
        values = Spread(-largest if self._distribution.low < 0 else 0, largest)
        return [Pass(), replace(REFILLED, values=values, bound=self._bound_on_large_values)]

    def _largest_input(self, largest_term: float) -> float:
        return largest_term

    def _bound_on_large_values(
        self, xp: ArrayModule, reference: Array, a: Array, b: Array
    ) -> Array:
        return self.error_bound(xp, reference, a, b)

    def inputs_of_rows(self, rows: slice, a: Array, b: Array) -> tuple[Array, Array]:
        return a[rows], b[rows]


class CoeffWiseOp(_TwoTerms):
    """Computes `3.14 * a + 2.7 * b`."""

    name = "coeffWiseOp"
    _flops_per_element = 3

    def _terms(self, xp: ArrayModule, a: Array, b: Array) -> tuple[Array, Array]:
        return 3.14 * a, 2.7 * b


class AlgebraicFunc(_TwoTerms):
    """Computes `1 / sqrt(a) + sqrt(b) * b * b`."""

    name = "algebraicFunc"
    _distribution = POSITIVE
    _flops_per_element = 5

    def _terms(self, xp: ArrayModule, a: Array, b: Array) -> tuple[Array, Array]:
        return 1 / xp.sqrt(a), xp.sqrt(b) * b * b

    def _largest_input(self, largest_term: float) -> float:
        return math.pow(largest_term, 0.4)


class TranscendentalFunc(_TwoTerms):
    """Computes `exp(a) + log(b)`."""

    name = "transcendentalFunc"
    _distribution = POSITIVE
    _flops_per_element = 3

    def _terms(self, xp: ArrayModule, a: Array, b: Array) -> tuple[Array, Array]:
        return xp.exp(a), xp.log(b)

    def _largest_input(self, largest_term: float) -> float:
        return math.log(largest_term)

    def _bound_on_large_values(
        self, xp: ArrayModule, reference: Array, a: Array, b: Array
    ) -> Array:
        """Widen the bound, since rounding `a * log2(e)` moves an exponential by `a` roundoffs."""
        return self.error_bound(xp, reference, a, b) * (1 + a / 4)


class MultiplyAdd(Problem):
    """Takes `steps` steps of `x = x * r[0] + 1` for each element, starting from `x = a`."""

    name = "multiplyAdd"
    steps = 1024
    """With this many steps, the one load and store of an element are no part of the time."""

    def __init__(self, rows: int, dtype: DTypeLike = "float32") -> None:
        # A row is a whole number of register tiles, for every vector width.
        self.output = Tensor((rows, 192), dtype)
        if traits(self.dtype).is_narrow:
            raise Unsupported(f"multiplyAdd needs a ratio closer to 1 than {self.dtype} holds")
        # The ratio is so close to 1 that the last step still adds more than all the rounding.
        self.inputs = [self.output, Tensor((1,), dtype, Uniform(0.999, 0.9999))]
        self.flops = 2 * self.steps * self.output.size

    def reference(self, xp: ArrayModule, a: Array, r: Array) -> Array:
        power = r**self.steps
        return a * power + (1 - power) / (1 - r)

    def error_bound(self, xp: ArrayModule, reference: Array, a: Array, r: Array) -> Array:
        return 2 * self.steps * accumulator_roundoff(self.dtype) * abs(reference)

    def inputs_of_rows(self, rows: slice, a: Array, r: Array) -> tuple[Array, Array]:
        return a[rows], r

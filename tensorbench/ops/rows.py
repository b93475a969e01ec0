"""Operations that work on each row of a matrix by itself: softmax, the norms and SwiGLU."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from tensorbench.api import SIGNED, Array, ArrayModule, Pass, Problem, Tensor, Uniform, Unsupported
from tensorbench.api.dtypes import accumulator_roundoff, as_dtype, traits
from tensorbench.api.pieces import bands
from tensorbench.api.problem import REFILLED, SAFETY

SCORES = Uniform(-8, 8)
"""Scores in this range give weights of very different sizes, and no exponential overflows."""

OVERFLOWING = 800
"""The exponential of this is too large even for float64."""

CHANGED_AT_ONCE = 2**20
"""A pass changes this many elements at a time, so that its temporaries stay small."""


def floats_only(operation: str, dtype: DTypeLike) -> None:
    """Raise Unsupported unless the dtype is a float of 16 bits or more."""
    if not traits(dtype).is_float or as_dtype(dtype).itemsize < 2:
        raise Unsupported(f"{operation} takes floats of 16 bits or more, not {as_dtype(dtype)}")


def positive_sum_roundoffs(terms: int) -> float:
    """Return how many roundoffs a sum of positive terms may lose.

    The part that is linear in `terms` is there because in a long sum, the small terms all round
    down.
    """
    return SAFETY * math.sqrt(terms) + terms / 16


def narrow_roundoff(dtype: DTypeLike) -> float:
    """Return the error of storing an intermediate in a 16-bit type, or 0 for a wider type."""
    return traits(dtype).roundoff if traits(dtype).is_narrow else 0.0


class _Rows(Problem):
    """Works on matrices of `rows` by `columns`, into which any leading dimensions are joined."""

    def __init__(self, shape: Sequence[int], dtype: DTypeLike) -> None:
        floats_only(self.name, dtype)
        whole = Tensor(shape or (1,), dtype)
        self.rows, self.columns = math.prod(whole.shape[:-1]), whole.shape[-1]
        self._matrix = Tensor((self.rows, self.columns), dtype)
        self._vector = Tensor((self.columns,), dtype)
        self._unit = accumulator_roundoff(dtype)
        self._narrow = narrow_roundoff(dtype)

    def inputs_of_rows(self, rows: slice, *inputs: Array) -> list[Array]:
        return [array[rows] if array.ndim == 2 else array for array in inputs]

    def _raise_one_of_each_row(
        self, xp: ArrayModule, rng: np.random.Generator, x: Array, by: float
    ) -> None:
        """Raise one element of each row, so that a kernel that leaves it out is far off.

        It is the last, the first or a random one, in turn.
        """
        columns = rng.integers(self.columns, size=self.rows)
        columns[0::3], columns[1::3] = self.columns - 1, 0
        for rows, wide in self._widened_bands(x):
            wide[xp.arange(len(wide)), xp.asarray(columns[rows])] += by
            x[rows] = wide

    def _shift_rows(self, xp: ArrayModule, rng: np.random.Generator, x: Array, by: float) -> None:
        """Shift the rows up and down in turn, by at least half of `by`."""
        shifts = by * rng.uniform(0.5, 1, (self.rows, 1))
        shifts[1::2] *= -1
        for rows, wide in self._widened_bands(x):
            x[rows] = wide + xp.asarray(shifts[rows].astype(wide.dtype))

    def _widened_bands(self, x: Array) -> Iterator[tuple[slice, Array]]:
        """Yield runs of rows, each with a copy of its values in the accumulator's type."""
        for rows in bands(x.shape, CHANGED_AT_ONCE):
            yield rows, x[rows].astype(traits(x.dtype).accumulator)


class Softmax(_Rows):
    """Computes a softmax along the last axis. Leading dimensions are joined, so `x` is a matrix."""

    name = "softmax"

    def __init__(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> None:
        super().__init__(shape, dtype)
        self.inputs = [replace(self._matrix, distribution=SCORES)]
        self.output = self._matrix
        self.flops = 5 * self.output.size

    def reference(self, xp: ArrayModule, x: Array) -> Array:
        powers = xp.exp(x - x.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def error_bound(self, xp: ArrayModule, reference: Array, x: Array) -> Array:
        # Rounding `x * log2(e)` moves an exponential by `x` roundoffs.
        exponent = 2 * (abs(x) + abs(x.max(axis=1, keepdims=True)))
        roundoffs = SAFETY + exponent + positive_sum_roundoffs(self.columns)
        stored = traits(self.dtype)
        flushed = SAFETY * float(np.finfo(stored.accumulator).tiny) + stored.underflow
        return (self._unit * roundoffs + 2 * self._narrow) * reference + flushed

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        def shift(xp: ArrayModule, rng: np.random.Generator, x: Array) -> None:
            self._shift_rows(xp, rng, x, 2 * OVERFLOWING)

        def peak(xp: ArrayModule, rng: np.random.Generator, x: Array) -> None:
            self._raise_one_of_each_row(xp, rng, x, OVERFLOWING)

        return [
            Pass(),
            Pass("on scores whose exponentials overflow", SCORES, shift, poison=False),
            Pass("with one score far above the rest of its row", SCORES, peak),
        ]


class _Norm(_Rows):
    def __init__(self, shape: Sequence[int], dtype: DTypeLike, eps: float) -> None:
        super().__init__(shape, dtype)
        if not 0 <= eps < math.inf:
            raise ValueError(f"eps must be 0 or more, not {eps}")
        self.eps = float(eps)

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        def outlier(xp: ArrayModule, rng: np.random.Generator, x: Array, *others: Array) -> None:
            self._raise_one_of_each_row(xp, rng, x, 2 * math.sqrt(self.columns))

        def shrink(xp: ArrayModule, rng: np.random.Generator, *inputs: Array) -> None:
            for matrix in (array for array in inputs if array.ndim == 2):
                for rows, wide in self._widened_bands(matrix):
                    matrix[rows] = wide * math.sqrt(self.eps)

        passes = [Pass(), Pass("with an outlier in each row", SIGNED, outlier, poison=False)]
        if self.eps:
            passes.append(Pass("on rows so small that eps counts", SIGNED, shrink))
        return passes


class LayerNorm(_Norm):
    """Computes `(x - mean) / sqrt(variance + eps) * weight + bias`, along the last axis.

    The leading dimensions are joined, so `x` is a matrix.
    """

    name = "layerNorm"

    def __init__(
        self, shape: Sequence[int], dtype: DTypeLike = "float32", *, eps: float = 1e-5
    ) -> None:
        super().__init__(shape, dtype, eps)
        self.inputs = [self._matrix, self._vector, self._vector]
        self.output = self._matrix
        self.flops = 7 * self.output.size

    def reference(self, xp: ArrayModule, x: Array, weight: Array, bias: Array) -> Array:
        centred, deviation = self._statistics(xp, x)
        return centred / deviation * weight + bias

    def _statistics(self, xp: ArrayModule, x: Array) -> tuple[Array, Array]:
        centred = x - x.mean(axis=1, keepdims=True)
        return centred, xp.sqrt((centred * centred).mean(axis=1, keepdims=True) + self.eps)

    def error_bound(
        self, xp: ArrayModule, reference: Array, x: Array, weight: Array, bias: Array
    ) -> Array:
        centred, deviation = self._statistics(xp, x)
        size = abs(centred) / deviation
        mean_roundoffs = SAFETY + 2 * math.sqrt(self.columns)
        of_mean = self._unit * mean_roundoffs * abs(x).mean(axis=1, keepdims=True) / deviation
        of_scale = self._unit * (SAFETY + positive_sum_roundoffs(self.columns)) + 2 * self._narrow
        normalised = of_mean * (1 + size) + of_scale * size
        underflow = 2 * traits(self.dtype).underflow
        return normalised * abs(weight) + SAFETY * self._unit * abs(bias) + underflow

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        # The rows move so far that the mean square loses the variance, but the values and their
        # sum still keep it.
        kept_by_values = 1 / traits(self.dtype).roundoff / 16
        kept_by_sum = 1 / self._unit / self.columns / 4
        distance = min(self._unit**-0.5 / 4, kept_by_values, kept_by_sum)

        def shift(xp: ArrayModule, rng: np.random.Generator, x: Array, *others: Array) -> None:
            self._shift_rows(xp, rng, x, distance)

        return [
            *super().check_passes(methods),
            Pass("on rows with a mean far from 0", SIGNED, shift),
        ]


class AddRmsNorm(_Norm):
    """Computes `sum / sqrt(mean(sum**2) + eps) * weight` and `sum`, where `sum = x + residual`.

    The mean is along the last axis. The leading dimensions are joined, so `x` is a matrix.
    """

    name = "addRmsNorm"

    def __init__(
        self, shape: Sequence[int], dtype: DTypeLike = "float32", *, eps: float = 1e-5
    ) -> None:
        super().__init__(shape, dtype, eps)
        self.inputs = [self._matrix, self._matrix, self._vector]
        self.outputs = [self._matrix, self._matrix]
        self.flops = 5 * self._matrix.size

    def reference(
        self, xp: ArrayModule, x: Array, residual: Array, weight: Array
    ) -> tuple[Array, Array]:
        total = x + residual
        rms = xp.sqrt((total * total).mean(axis=1, keepdims=True) + self.eps)
        return total / rms * weight, total

    def error_bound(
        self, xp: ArrayModule, reference: tuple[Array, Array], *inputs: Array
    ) -> tuple[Array, Array]:
        normalised, total = reference
        # The sum may be rounded before it is normalised, and again before it is weighted.
        share = self._unit * (SAFETY + positive_sum_roundoffs(self.columns)) + 3 * self._narrow
        underflow = 2 * traits(self.dtype).underflow
        return share * abs(normalised) + underflow, 2 * self._unit * abs(total)


class SwiGlu(_Rows):
    """Computes `gate * sigmoid(gate) * up`. Leading dimensions are joined, so both are matrices."""

    name = "swiglu"

    def __init__(self, shape: Sequence[int], dtype: DTypeLike = "float32") -> None:
        super().__init__(shape, dtype)
        self.inputs = [replace(self._matrix, distribution=SCORES), self._matrix]
        self.output = self._matrix
        self.flops = 5 * self.output.size

    def reference(self, xp: ArrayModule, gate: Array, up: Array) -> Array:
        return gate / (1 + xp.exp(-gate)) * up

    def error_bound(self, xp: ArrayModule, reference: Array, gate: Array, up: Array) -> Array:
        """Allow for a sigmoid made from `tanh`, which errs relative to 1 however small it is."""
        underflow = 2 * traits(self.dtype).underflow * (1 + abs(gate)) * (1 + abs(up))
        rounding = 2 * SAFETY * self._unit * abs(gate * up) + 2 * self._narrow * abs(reference)
        return rounding + underflow

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        def widen(xp: ArrayModule, rng: np.random.Generator, gate: Array, up: Array) -> None:
            for rows, wide in self._widened_bands(gate):
                gate[rows] = wide * wide * wide * (2 * OVERFLOWING)

        return [Pass(), REFILLED, Pass("on gates whose exponentials overflow", SIGNED, widen)]

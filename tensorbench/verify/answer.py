"""The right answer of one output, how far an array is from it, and how far it may be."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, Self, TypeVar

from tensorbench.api import Array, results_of, traits
from tensorbench.api.pieces import Piece, pieces
from tensorbench.api.problem import FILL_RATIO, ordinary
from tensorbench.verify.float8 import as_numbers
from tensorbench.verify.reference import Reference
from tensorbench.verify.sums import Piecewise, finite, how_many, largest, norm, wide

ALIKE = 1 / 4
"""Relative errors are judged to be one factor if they scatter by this share of their mean."""

Value = TypeVar("Value")


def shared(reference: Reference, key: object, compute: Callable[[], Value]) -> Value:
    """Return something that all outputs and all kernels have in common on this filling."""
    if key not in reference.memo:
        reference.memo[key] = compute()
    value: Value = reference.memo[key]
    return value


def nothing(at: Piece) -> float:
    return 0.0


@dataclass(frozen=True)
class Allowance:
    """How far an output may be off. It has to meet all of the limits."""

    each: Piecewise = nothing
    """What each element's error may be, on top of its usual bound."""

    whole: float = 0.0
    """The limit on the norm of the errors."""

    gain: float = 0.0
    """The share by which the output may be too large or too small as a whole."""

    factor: float = 0.0
    """That share where all elements are off by it alike, which chance does not explain."""

    def __add__(self, other: Self) -> "Allowance":
        def each(at: Piece) -> Array:
            return self.each(at) + other.each(at)

        return Allowance(each, *map(operator.add, self.limits, other.limits))

    @property
    def limits(self) -> tuple[float, float, float]:
        return self.whole, self.gain, self.factor


class Error(NamedTuple):
    """How far an array is from the right answer."""

    norm: float = 0.0
    largest: float = 0.0
    gain: float = 0.0
    """The share by which it is too large as a whole. It is negative if the array is too small."""


class Answer:
    """The right answer of one output. NaN, infinity and a mask's fill count in none of its sums.

    `own` is what the baseline gives in its own types, if there is a baseline.
    """

    def __init__(
        self, reference: Reference, index: int, right: Array, own: Array | None = None
    ) -> None:
        self.xp = xp = reference.xp
        self.right, self.own, self.shape = right, own, right.shape
        tensors = shared(reference, "results", partial(results_of, reference.problem))
        self.stored = traits(tensors[index].dtype)
        overwritten = shared(reference, "overwritten", partial(_overwritten, reference))
        self._before = overwritten[index] if index < len(overwritten) else None
        self.top = largest(xp, self.shape, lambda at: abs(self._values(at)))
        """The largest size of a value."""
        self._ordinary = None
        if self.top >= FILL_RATIO and (mask := ordinary(xp, self.right)).ndim:
            self._ordinary = mask
            self.top = largest(xp, self.shape, lambda at: abs(self.counted(self._values(at), at)))

    def size(self, at: Piece) -> Array:
        """Return the size of each value that the operation computes."""
        return self.where_written(abs(self._values(at)), at)

    def size_of_unchanged(self, at: Piece) -> Array:
        """Return the size of each value that an overwritten input keeps, and 0 elsewhere."""
        return abs(self._values(at)) - self.size(at)

    def where_written(self, values: Any, at: Piece) -> Array:
        """Return the values, with 0 where an overwritten input is to stay as it was."""
        if self._before is None:
            return values
        before = as_numbers(self.xp, self._before[at])
        written = as_numbers(self.xp, self.right[at]) != before
        if self.own is not None:
            written |= as_numbers(self.xp, self.own[at]) != before
        return self.xp.where(written, values, 0.0)

    def counted(self, values: Array, at: Piece) -> Array:
        """Return the values, with 0 where the answer is a mask's fill."""
        return values if self._ordinary is None else self.xp.where(self._ordinary[at], values, 0.0)

    def norm_of(self, values: Piecewise) -> float:
        return norm(self.xp, self.shape, lambda at: self.counted(values(at), at))

    def count_of(self, values: Piecewise) -> float:
        """Return how many equal values would be as evenly spread as these, and at least 1."""
        if not 0 < (whole := self.norm_of(values)) < math.inf:
            return 1.0
        return 1 / self.norm_of(lambda at: (values(at) / whole) ** 2) ** 2

    @cached_property
    def norm(self) -> float:
        return self.norm_of(self.size)

    @cached_property
    def count(self) -> float:
        """The number of values that make up its norm."""
        return self.count_of(self.size)

    @cached_property
    def rounding(self) -> float:
        """The norm of what rounding the answer to the output's type loses."""
        return self.norm_of(self._rounding)

    @cached_property
    def is_representable(self) -> bool:
        """Whether the output's type holds every value exactly."""
        return largest(self.xp, self.shape, self._rounding) == 0

    @cached_property
    def is_constant(self) -> bool:
        return bool(self.right.min() == self.right.max())

    def error_of(self, array: Array, beyond_rounding: bool = False) -> Error:
        """Measure an array's error, or only the part that rounding the answer does not explain."""
        squares, worst, along = 0.0, 0.0, 0.0
        for at in pieces(self.shape, self.xp):
            difference = wide(self.xp, array[at]) - wide(self.xp, self.right[at])
            difference = self.counted(finite(self.xp, difference), at)
            error = abs(difference)
            if beyond_rounding:
                error = self.xp.maximum(error - self._rounding(at), 0.0)
            squares += float((error * error).sum())
            worst = max(worst, float(error.max()))
            along += float((difference * self.where_written(self._values(at), at)).sum())
        gain = along / self.norm / self.norm if self.norm else 0.0
        return Error(math.sqrt(squares), worst, gain)

    def factor_of(self, array: Array) -> float:
        """Return the share by which all of an array's elements are too large alike, or else 0."""
        xp, count, mean, squares = self.xp, 0, 0.0, 0.0
        smallest_normal = self.stored.underflow / (self.stored.roundoff or 1)
        for at in pieces(self.shape, xp):
            is_counted = self.counted(self.size(at), at) > smallest_normal
            shares = finite(xp, wide(xp, array[at]) / wide(xp, self.right[at]) - 1)
            shares = xp.where(is_counted, shares, 0.0)
            count += how_many(xp, is_counted)
            mean, squares = mean + float(shares.sum()), squares + float((shares * shares).sum())
        if count < 2:
            return 0.0
        mean, squares = mean / count, squares / count
        return mean if squares - mean * mean <= ALIKE * ALIKE * mean * mean else 0.0

    def work(self, at: Piece) -> Array:
        """Return how far each element is from 0, or from what an overwritten input held before."""
        before = 0.0 if self._before is None else finite(self.xp, wide(self.xp, self._before[at]))
        return self.counted(abs(self._values(at) - before), at)

    @property
    def is_overwritten(self) -> bool:
        return self._before is not None

    def _values(self, at: Piece) -> Array:
        return finite(self.xp, wide(self.xp, self.right[at]))

    def _rounding(self, at: Piece) -> Array:
        """Return each value's distance from the nearest one of the output's type."""
        xp, values, stored = self.xp, self._values(at), self.stored
        if not stored.is_float:
            return abs(values - xp.rint(values))
        spacing = xp.ldexp(xp.full(values.shape, stored.roundoff), xp.frexp(values)[1])
        spacing = xp.maximum(spacing, max(2 * stored.underflow, math.ulp(0)))
        return abs(values - xp.rint(values / spacing) * spacing)


def _overwritten(reference: Reference) -> list[Array]:
    inputs = zip(reference.originals, reference.problem.inputs, strict=False)
    return [array for array, tensor in inputs if tensor.inplace]

"""Compares outputs with the reference, within the bounds of a pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tensorbench.api import Array, ArrayModule, Device, DTypeTraits, Pass, traits
from tensorbench.api.pieces import WHOLE, Piece, bands, origin, pieces
from tensorbench.api.problem import row_elements
from tensorbench.verify.allowances import ALL_NOISE
from tensorbench.verify.derived_bound import DerivedBound, looks_like_rounding
from tensorbench.verify.diagnosis import Errors
from tensorbench.verify.float8 import as_numbers, assign, copy_of
from tensorbench.verify.generator import Generator
from tensorbench.verify.operand import Operand, any_of
from tensorbench.verify.reference import Reference
from tensorbench.verify.rules import Tolerances

PROJECT_ABOVE_FLOPS = 10**9
"""A larger product is checked by projection. A smaller one is judged cheap to recompute whole."""

MAX_ROWS_RECOMPUTED = 64
"""This many rows of a large, wrong product are judged enough to say where its errors lie."""

INPUTS_AT_ONCE = 2**20
"""The inputs of a band of rows may have this many elements, even where its outputs have fewer."""

TINY = float(np.finfo(np.float64).tiny)

Range = tuple[float, float]
BoundOfPiece = Callable[[Piece], Array]


@dataclass(frozen=True)
class Accuracy:
    """How close a right result came to the reference."""

    error: float = 0.0
    """The largest error, over the largest reference value."""

    bound_used: float = 0.0
    """The largest share of its bound that an element's error takes."""

    constants: tuple[Range, ...] = ()
    """For each output, the ends of the range of constants that would have passed in its place."""

    could_fail: tuple[bool, ...] = ()
    """For each output, this is false if its bound lets nearly anything pass."""


class _Part(NamedTuple):
    """The largest figures of some rows of one output, and the ends of their reference values."""

    error: float
    bound_used: float
    bound: float
    highest: float
    lowest: float
    could_fail: float = True


@dataclass
class Comparison:
    """One comparison of all outputs, made a few rows at a time where the problem allows."""

    device: Device
    reference: Reference
    outputs: Sequence[Operand]
    rule: Pass
    errors: dict[int, Errors] = field(default_factory=dict)
    """The errors by the output's index. The kernel is right if `run` finds none, and no `fault`."""

    fault: str | None = None
    """What is wrong with an output as a whole, though each of its elements is within its bound."""

    is_like_rounding: bool = True
    """Whether a lower precision might explain whatever is wrong."""

    def run(self, generator: Generator) -> Accuracy:
        with np.errstate(all="ignore"):
            of_each_output = map(_together, zip(*self._compare_parts(generator), strict=True))
            figures = np.transpose(list(of_each_output))
            error, bound_used, bound, highest, lowest, could_fail = figures
            largest = np.fmax(abs(highest), abs(lowest))
            relative = np.nan_to_num(np.where(largest > 0, error / largest, 0.0))
            constants = zip((highest - bound).tolist(), (lowest + bound).tolist(), strict=True)
        # An output that is truly zero has no relative error, and must not hide the others'.
        worst = float(max(relative[relative < ALL_NOISE], default=relative.max()))
        return Accuracy(
            worst, float(bound_used.max()), tuple(constants), tuple(map(bool, could_fail))
        )

    def _compare_parts(self, generator: Generator) -> list[list[_Part]]:
        problem, shape = self.reference.problem, self.outputs[0].array.shape
        if not problem.inputs_of_rows:
            return [self._compare_rows(None)]
        large = problem.flops > PROJECT_ABOVE_FLOPS and len(self.outputs) == 1
        if not (large and problem.projected_reference):
            return list(map(self._compare_rows, bands(shape, self._band_elements())))
        parts, suspects = [], self._suspect_rows(generator.projection_weights(shape[1]))
        for row in suspects:
            parts.append(self._compare_rows(slice(row, row + 1)))
            if self.errors and len(parts) >= MAX_ROWS_RECOMPUTED:
                runs = [slice(row, row + 1) for row in suspects]
                self.errors[0].extend(runs[: len(parts)], to=runs[len(parts) :])
                break
        return parts

    def _band_elements(self) -> int:
        """Return how many outputs to compare at once. It is fewer if they have many inputs each."""
        problem, most = self.reference.problem, self.device.band_elements
        rows = max(most, INPUTS_AT_ONCE) // max(1, row_elements(problem, problem.inputs))
        return min(most, rows * math.prod(self.outputs[0].array.shape[1:]))

    def _suspect_rows(self, weights: Array) -> list[int]:
        """Return the rows whose projection is off, worst first. One is always given, for its error.

        This is only a filter: recomputing the row decides, so it can raise no false alarm.
        """
        xp, out, reference = self.device.xp, self.outputs[0].array, self.reference
        runs = bands(out.shape, self.device.band_elements)
        actual = xp.concatenate(
            [as_numbers(xp, out[rows]).astype(np.float64) @ weights for rows in runs]
        )
        error = abs(actual - reference.problem.projected_reference(xp, weights, *reference.inputs))
        error = xp.where(xp.isnan(error), np.inf, error)
        rows: list[int] = xp.argsort(-error).tolist()
        (bound,) = self._bounds(reference.of_rows(slice(rows[0], rows[0] + 1)), self.rule.bound)
        projected_bound = xp.sqrt(((bound(WHOLE) * weights) ** 2).sum())
        return rows[: max(1, int((error > projected_bound).sum()))]

    def _bounds(
        self, reference: Reference, bound_of: Callable[..., Any] | None
    ) -> list[BoundOfPiece]:
        """Return each output's bound, with what storing a value in its type can add."""
        xp, values, several = self.device.xp, reference.values, len(self.outputs) > 1
        if self.rule.exact:
            return [lambda piece: xp.zeros(())] * len(values)
        right = tuple(values) if several else values[0]
        given = (bound_of or reference.problem.error_bound)(xp, right, *reference.inputs)
        each = given if several and isinstance(given, tuple | list) else [given] * len(values)

        def of_piece(output: Operand, expected: Array, whole: Any, piece: Piece) -> Array:
            bound = xp.asarray(whole, np.float64)
            if bound.ndim:
                bound = xp.broadcast_to(bound, expected.shape)[piece]
            if (stored := traits(output.tensor.dtype)).is_narrow:
                bound = bound + stored.roundoff * abs(expected[piece]) + stored.underflow
            return bound

        return [partial(of_piece, *one) for one in zip(self.outputs, values, each, strict=True)]

    def _compare_rows(self, rows: slice | None) -> list[_Part]:
        reference = self.reference.of_rows(rows) if rows else self.reference
        stored = [output.array[rows or ...] for output in self.outputs]
        for array, expected in zip(stored, reference.values, strict=True):
            if expected.shape != array.shape:
                raise ValueError(f"the reference has the shape {expected.shape}, not {array.shape}")
        bounds = self._bounds(reference, self.rule.bound)
        wider = cache(partial(self._bounds, reference, self.rule.wider_bound))
        derived = self.rule.wider_bound if isinstance(self.rule.wider_bound, DerivedBound) else None
        parts = []
        for index, (array, expected) in enumerate(zip(stored, reference.values, strict=True)):
            bound, fault, could_fail = bounds[index], None, True
            part = self._measure(array, expected, bound)
            if not part.bound_used <= 1 and self.rule.wider_bound:  # NaN fails too.
                if derived:
                    passes = partial(self._passes, array, expected, bound)
                    more, fault, could_fail = derived(reference, index, array, passes)
                    bound = partial(_sum, bound, more)
                else:
                    bound = partial(_larger, self.device.xp, bound, wider()[index])
                part = self._measure(array, expected, bound)
            if not part.bound_used <= 1:
                self._note_errors(index, rows.start if rows else 0, array, expected, bound)
            elif fault:
                self.fault = self.fault or f"{self.outputs[index].name} {fault}"
            if (fault or not part.bound_used <= 1) and self.is_like_rounding:
                self.is_like_rounding = looks_like_rounding(reference, index, array)
            if isinstance(self.rule.bound, Tolerances) and self.rule.bound.each[index]:
                could_fail = not 0 < max(abs(part.highest), abs(part.lowest)) <= part.bound
            elif derived and could_fail:
                could_fail = derived.could_fail(reference, index)
            parts.append(part._replace(could_fail=could_fail))
        return parts

    def _passes(self, stored: Array, right: Array, bound: BoundOfPiece, more: BoundOfPiece) -> bool:
        return self._measure(stored, right, partial(_sum, bound, more)).bound_used <= 1

    def _measure(self, stored: Array, right: Array, bound: BoundOfPiece) -> _Part:
        """Compare one output, or some rows of it, a piece at a time."""
        xp, parts = self.device.xp, []
        for piece in pieces(stored.shape, xp):
            actual, expected = self._pair(stored[piece], right[piece])
            if self.rule.exact and not any_of(actual != expected):
                parts.append(_Part(0.0, 0.0, 0.0, math.inf, -math.inf))
                continue
            error, allowed = self._error(actual, expected, traits(stored.dtype)), bound(piece)
            used = _share(xp, error, allowed).max()
            figures = error.max(), used, allowed.max()
            parts.append(_Part(*map(float, (*figures, expected.max(), expected.min()))))
        return _together(parts)

    def _note_errors(
        self, index: int, first_row: int, stored: Array, right: Array, bound: BoundOfPiece
    ) -> None:
        xp = self.device.xp
        errors = self.errors.setdefault(index, Errors(xp, self.outputs[index]))
        for piece in pieces(stored.shape, xp):
            actual, expected = self._pair(stored[piece], right[piece])
            allowed = xp.broadcast_to(bound(piece), actual.shape)
            share = _share(xp, self._error(actual, expected, traits(stored.dtype)), allowed)
            if float(share.max()) <= 1:
                continue
            if not self.rule.equal_nan and any_of(xp.isnan(expected)):
                raise ValueError(
                    "the reference holds NaN; give each input a distribution that suits it"
                )
            first = origin(piece, stored.ndim)
            first[:1] = [row + first_row for row in first[:1]]
            errors.add(first, share, actual, expected, allowed)

    def _pair(self, stored: Array, right: Array) -> tuple[Array, Array]:
        """Return both in types that the device can compute with, rounded alike if it is exact."""
        xp = self.device.xp
        if self.rule.exact and right.dtype != stored.dtype:
            rounded = copy_of(xp, stored)
            assign(xp, rounded, right)
            right = rounded
        return as_numbers(xp, stored), as_numbers(xp, right)

    def _error(self, actual: Array, expected: Array, stored: DTypeTraits) -> Array:
        xp, equal = self.device.xp, actual == expected
        error = abs(actual.astype(np.float64) - expected)
        if not stored.is_float and expected.dtype.kind != "f":
            error = xp.maximum(error, 1.0)  # float64 cannot tell large integers apart.
        elif any_of(xp.isinf(actual)):
            # Infinity stands for every value beyond the type's largest, on that side.
            short = stored.max - xp.sign(actual) * expected.astype(np.float64)
            error = xp.where(xp.isinf(actual), xp.maximum(short, 0.0), error)
        if self.rule.equal_nan:
            equal = equal | (xp.isnan(actual) & xp.isnan(expected))
        return xp.where(equal, 0.0, error)


def _together(parts: Sequence[_Part]) -> _Part:
    """Return the figures of several parts as one. NaN in any of them stays."""
    error, bound_used, bound, highest, lowest, could_fail = np.transpose(parts)
    largest = error.max(), bound_used.max(), bound.max(), highest.max()
    return _Part(*largest, lowest.min(), could_fail.max())


def _sum(one: BoundOfPiece, other: BoundOfPiece, piece: Piece) -> Array:
    return one(piece) + other(piece)


def _larger(xp: ArrayModule, one: BoundOfPiece, other: BoundOfPiece, piece: Piece) -> Array:
    return xp.maximum(one(piece), other(piece))


def _share(xp: ArrayModule, error: Array, bound: Array) -> Array:
    """Return the share of its bound that each error takes. A bound that is NaN allows nothing."""
    return xp.asarray(error / xp.fmax(bound, TINY))

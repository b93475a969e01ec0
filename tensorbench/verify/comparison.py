"""Compares outputs with the reference, within the bounds of a pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from tensorbench.api import Array, ArrayModule, Device, DTypeTraits, Pass, traits
from tensorbench.api.dtypes import comparable
from tensorbench.verify.diagnosis import Errors
from tensorbench.verify.operand import Generator, Operand, any_of, bands
from tensorbench.verify.reference import Reference

PROJECT_ABOVE_FLOPS = 10**9
"""A larger product is checked by projection. A smaller one is judged cheap to recompute whole."""

MAX_ROWS_RECOMPUTED = 64
"""This many rows of a large, wrong product are judged enough to say where its errors lie."""

TINY = float(np.finfo(np.float64).tiny)

Range = tuple[float, float]


@dataclass(frozen=True)
class Accuracy:
    """How close a right result came to the reference."""

    error: float = 0.0
    """The largest error, over the largest reference value."""

    bound_used: float = 0.0
    """The largest share of its bound that an element's error takes."""

    constants: tuple[Range, ...] = ()
    """For each output, the ends of the range of constants that would have passed in its place."""


class _Part(NamedTuple):
    """The largest figures of some rows of one output, and the ends of their reference values."""

    error: float
    bound_used: float
    bound: float
    highest: float
    lowest: float


@dataclass
class Comparison:
    """One comparison of all outputs, made a few rows at a time where the problem allows."""

    device: Device
    reference: Reference
    outputs: Sequence[Operand]
    rule: Pass
    errors: dict[int, Errors] = field(default_factory=dict)
    """The errors by the output's index. The kernel is right if this is empty after `run`."""

    def run(self, generator: Generator) -> Accuracy:
        with np.errstate(all="ignore"):
            parts = np.array(self._compare_parts(generator))  # By run of rows, output and figure.
            error, bound_used, bound, highest, _ = parts.max(axis=0).T
            lowest = parts[..., -1].min(axis=0)
            largest = np.fmax(abs(highest), abs(lowest))
            relative = np.nan_to_num(np.where(largest > 0, error / largest, 0.0))
            constants = zip((highest - bound).tolist(), (lowest + bound).tolist(), strict=True)
        return Accuracy(float(relative.max()), float(bound_used.max()), tuple(constants))

    def _compare_parts(self, generator: Generator) -> list[list[_Part]]:
        problem, shape = self.reference.problem, self.outputs[0].array.shape
        if not problem.inputs_of_rows:
            return [self._compare_rows(None)]
        large = problem.flops > PROJECT_ABOVE_FLOPS and len(self.outputs) == 1
        if not (large and problem.projected_reference):
            return list(map(self._compare_rows, bands(shape, self.device.band_elements)))
        parts, suspects = [], self._suspect_rows(generator.projection_weights(shape[1]))
        for row in suspects:
            parts.append(self._compare_rows(slice(row, row + 1)))
            if self.errors and len(parts) >= MAX_ROWS_RECOMPUTED:
                self.errors[0].extend_to(suspects, looked_at=len(parts))
                break
        return parts

    def _suspect_rows(self, weights: Array) -> list[int]:
        """Return the rows whose projection is off, worst first. One is always given, for its error.

        This is only a filter: recomputing the row decides, so it can raise no false alarm.
        """
        xp, out, reference = self.device.xp, self.outputs[0].array, self.reference
        runs = bands(out.shape, self.device.band_elements)
        actual = xp.concatenate([out[rows].astype(np.float64) @ weights for rows in runs])
        error = abs(actual - reference.problem.projected_reference(xp, weights, *reference.inputs))
        error = xp.where(xp.isnan(error), np.inf, error)
        rows: list[int] = xp.argsort(-error).tolist()
        (bound,) = self._bounds(reference.of_rows(slice(rows[0], rows[0] + 1)), self.rule.bound)
        projected_bound = xp.sqrt(((bound * weights) ** 2).sum())
        return rows[: max(1, int((error > projected_bound).sum()))]

    def _bounds(self, reference: Reference, bound_of: Callable[..., Any] | None) -> list[Array]:
        """Return each output's bound, with what storing a value in its type can add."""
        xp, values, several = self.device.xp, reference.values, len(self.outputs) > 1
        if self.rule.exact:
            return [xp.zeros(())] * len(values)
        right = tuple(values) if several else values[0]
        given = (bound_of or reference.problem.error_bound)(xp, right, *reference.inputs)
        each = given if several and isinstance(given, tuple | list) else [given] * len(values)
        bounds = []
        for output, expected, bound in zip(self.outputs, values, each, strict=True):
            if (stored := traits(output.tensor.dtype)).is_narrow:
                bound = bound + stored.roundoff * abs(expected) + stored.underflow
            bounds.append(xp.asarray(bound, np.float64))
        return bounds

    def _compare_rows(self, rows: slice | None) -> list[_Part]:
        xp, reference = self.device.xp, self.reference.of_rows(rows) if rows else self.reference
        stored = [output.array[rows or ...] for output in self.outputs]
        for array, expected in zip(stored, reference.values, strict=True):
            if expected.shape != array.shape:
                raise ValueError(f"the reference has the shape {expected.shape}, not {array.shape}")
        bounds = self._bounds(reference, self.rule.bound)
        wider = cache(partial(self._bounds, reference, self.rule.wider_bound))
        parts = []
        for index, (array, expected) in enumerate(zip(stored, reference.values, strict=True)):
            actual, bound = comparable(array), bounds[index]
            if self.rule.exact:
                expected = comparable(expected.astype(array.dtype, copy=False))
                if not any_of(actual != expected):
                    parts.append(_Part(0.0, 0.0, 0.0, math.inf, -math.inf))
                    continue
            error = self._error(actual, expected, traits(array.dtype))
            share = _share(xp, error, bound)
            if not float(share.max()) <= 1 and self.rule.wider_bound:  # NaN fails too.
                bound = xp.maximum(bound, wider()[index])
                share = _share(xp, error, bound)
            extremes = error.max(), share.max(), bound.max(), expected.max(), expected.min()
            parts.append(_Part(*map(float, extremes)))
            if not parts[-1].bound_used <= 1:
                if not self.rule.equal_nan and any_of(xp.isnan(expected)):
                    raise ValueError(
                        "the reference holds NaN; give each input a distribution that suits it"
                    )
                errors = self.errors.setdefault(index, Errors(xp, self.outputs[index]))
                allowed = xp.broadcast_to(bound, actual.shape)
                errors.add(rows.start if rows else 0, share, actual, expected, allowed)
        return parts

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


def _share(xp: ArrayModule, error: Array, bound: Array) -> Array:
    """Return the share of its bound that each error takes. A bound that is NaN allows nothing."""
    return xp.asarray(error / xp.fmax(bound, TINY))

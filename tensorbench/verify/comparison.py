"""Compares an output with the reference, and says where it is wrong and by how much."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tensorbench.device import Device
from tensorbench.errors import Mismatch, WrongResult
from tensorbench.ops.dtypes import comparable, is_float, limits
from tensorbench.ops.problem import Array, ArrayModule, Problem, RowWise
from tensorbench.ops.sums import Projectable
from tensorbench.verify.data import Generator, any_of, bands
from tensorbench.verify.operand import Operand, poison
from tensorbench.verify.tolerance import Tolerance

PROJECT_ABOVE_FLOPS = 10**9
WORST_SHOWN = 8
TINY = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True)
class Accuracy:
    error: float = 0.0
    """The largest error, over the largest reference value."""

    bound_used: float = 0.0
    """The largest share of its bound that an element's error takes."""


@dataclass(frozen=True)
class Reference:
    xp: ArrayModule
    problem: Problem
    inputs: Sequence[Array]
    """Copies, taken before the kernel ran."""

    @cached_property
    def values(self) -> Array:
        return self.xp.asarray(self.problem.reference(self.xp, *self.inputs))


@dataclass(frozen=True)
class Comparison:
    device: Device
    reference: Reference
    output: Operand
    tolerance: Tolerance

    def run(self, generator: Generator) -> Accuracy:
        with np.errstate(all="ignore"):
            parts = [self._compare(*part) for part in self._parts(generator)]
        error, largest, bound_used = map(max, zip(*parts, strict=True))
        return Accuracy(error / largest if largest else 0.0, bound_used)

    def _parts(self, generator: Generator) -> Iterator[tuple[int, Array, Reference]]:
        """The pieces to compare, as their first row, their values and their reference."""
        problem, out = self.tolerance.problem, self.output.array
        if not isinstance(problem, RowWise):
            yield 0, out, self.reference
            return
        if isinstance(problem, Projectable) and problem.flops > PROJECT_ABOVE_FLOPS:
            runs = self._suspect_rows(problem, generator.projection_weights(out.shape[1]))
        else:
            runs = bands(out.shape, self.device.band_elements)
        for rows in runs:
            inputs = problem.inputs_of_rows(rows, *self.reference.inputs)
            yield rows.start, out[rows], Reference(self.device.xp, problem, inputs)

    def _suspect_rows(self, problem: Projectable, weights: Array) -> Iterator[slice]:
        """The rows whose projection is off, worst first; at least one, for the error figure.

        This is only a filter: recomputing the row decides, so it can raise no false alarm.
        """
        xp, out = self.device.xp, self.output.array
        runs = bands(out.shape, self.device.band_elements)
        actual = xp.concatenate([out[rows].astype(np.float64) @ weights for rows in runs])
        error = abs(actual - problem.project(xp, weights, *self.reference.inputs))
        error = xp.where(xp.isnan(error), np.inf, error)
        typical = self.tolerance.bound(xp, problem.spread, self.reference.inputs)
        suspects = int((error > typical * xp.sqrt(weights @ weights)).sum())
        for row in xp.argsort(-error)[: max(suspects, 1)].tolist():
            yield slice(row, row + 1)

    def _compare(
        self, first_row: int, stored: Array, reference: Reference
    ) -> tuple[float, float, float]:
        """The largest error, reference value and share of the bound; raises if any is wrong."""
        xp, actual, expected = self.device.xp, comparable(stored), reference.values
        if expected.shape != actual.shape:
            raise ValueError(f"the reference has the shape {expected.shape}, not {actual.shape}")
        if self.tolerance.exact:
            expected = comparable(expected.astype(stored.dtype, copy=False))
            if not any_of(actual != expected):
                return 0.0, 0.0, 0.0
        bound = xp.asarray(self.tolerance.bound(xp, expected, reference.inputs), np.float64)
        error = xp.where(actual == expected, 0.0, abs(actual.astype(np.float64) - expected))
        if is_float(stored.dtype) and any_of(xp.isinf(actual)):
            # Infinity stands for every value beyond the type's largest, on that side.
            short = float(limits(stored.dtype).max) - xp.sign(actual) * expected.astype(np.float64)
            error = xp.where(xp.isinf(actual), xp.maximum(short, 0.0), error)
        share = error / xp.maximum(bound, TINY)
        worst_share = float(share.max())
        if worst_share <= 1:  # NaN fails
            return float(error.max()), float(abs(expected).max()), worst_share
        if any_of(xp.isnan(expected)):
            raise ValueError(
                "the reference holds NaN; give each input a distribution that suits it"
            )
        wrong = ~(share <= 1)
        columns = actual, expected, xp.broadcast_to(bound, actual.shape)
        places = _largest(xp.where(wrong, error, -1.0), min(int(wrong.sum()), WORST_SHOWN))
        worst = [
            Mismatch(_shifted(place, first_row), *(float(column[place]) for column in columns))
            for place in places
        ]
        unset = stored[places[0]].tobytes() == poison(stored.dtype).tobytes()
        raise WrongResult(self._describe(worst[0], unset, others=int(wrong.sum()) - 1), worst)

    def _describe(self, worst: Mismatch, unset: bool, others: int) -> str:
        place, value, right, allowed = worst
        element = self.output.element(place)
        more = f" (and at least {others} more)" if others else ""
        if unset:
            return f"{element} was never set, expected {right:.9g}{more}"
        return (
            f"{element} is {value:.9g}, expected {right:.9g}: "
            f"off by {abs(value - right):.3g} where {allowed:.3g} is allowed{more}"
        )


def _largest(errors: Array, count: int) -> list[tuple[int, ...]]:
    """The places of the largest errors, which it overwrites. argmax takes NaN for the largest."""
    places = []
    for _ in range(count):
        places.append(tuple(map(int, np.unravel_index(int(errors.argmax()), errors.shape))))
        errors[places[-1]] = -1.0
    return places


def _shifted(place: tuple[int, ...], rows: int) -> tuple[int, ...]:
    return (place[0] + rows, *place[1:]) if place else ()

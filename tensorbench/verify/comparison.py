"""Compares an output with the reference, and says where it is wrong and by how much."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorbench.device import Device
from tensorbench.errors import WrongResult
from tensorbench.ops.problem import Array, Problem, RowWise
from tensorbench.ops.sums import Projectable
from tensorbench.verify.data import Generator, bands
from tensorbench.verify.operand import Operand, poison
from tensorbench.verify.tolerance import Tolerance

PROJECT_ABOVE_FLOPS = 10**9
TINY = float(np.finfo(np.float64).tiny)


@dataclass(frozen=True)
class Accuracy:
    error: float = 0.0
    """The largest error, over the largest reference value."""

    bound_used: float = 0.0
    """The largest share of its bound that an element's error takes."""


@dataclass(frozen=True)
class Comparison:
    device: Device
    problem: Problem
    inputs: Sequence[Array]
    """The reference's copies, taken before the kernel ran."""

    output: Operand
    tolerance: Tolerance

    def run(self, generator: Generator) -> Accuracy:
        with np.errstate(all="ignore"):
            parts = [self._compare(*part) for part in self._parts(generator)]
        error, largest, bound_used = map(max, zip(*parts, strict=True))
        return Accuracy(error / largest if largest else 0.0, bound_used)

    def _parts(self, generator: Generator) -> Iterator[tuple[int, Array, Sequence[Array]]]:
        """The pieces to compare, as their first row, their values and their inputs."""
        problem, out = self.problem, self.output.array
        if not isinstance(problem, RowWise):
            yield 0, out, self.inputs
            return
        if isinstance(problem, Projectable) and problem.flops > PROJECT_ABOVE_FLOPS:
            runs = self._suspect_rows(problem, generator.projection_weights(out.shape[1]))
        else:
            runs = bands(out.shape, self.device.band_elements)
        for rows in runs:
            yield rows.start, out[rows], problem.inputs_of_rows(rows, *self.inputs)

    def _suspect_rows(self, problem: Projectable, weights: Array) -> Iterator[slice]:
        """The rows whose projection is off, worst first; at least one, for the error figure.

        This is only a filter: recomputing the row decides, so it can raise no false alarm.
        """
        xp, out = self.device.xp, self.output.array
        runs = bands(out.shape, self.device.band_elements)
        actual = xp.concatenate([out[rows].astype(np.float64) @ weights for rows in runs])
        error = abs(actual - problem.project(xp, weights, *self.inputs))
        error = xp.where(xp.isnan(error), np.inf, error)
        typical = self.tolerance.bound(xp, problem, problem.spread, self.inputs)
        suspects = int((error > typical * xp.sqrt(weights @ weights)).sum())
        for row in xp.argsort(-error)[: max(suspects, 1)].tolist():
            yield slice(row, row + 1)

    def _compare(
        self, first_row: int, actual: Array, inputs: Sequence[Array]
    ) -> tuple[float, float, float]:
        """The largest error, reference value and share of the bound; raises if any is wrong."""
        xp = self.device.xp
        expected = xp.asarray(self.problem.reference(xp, *inputs))
        if expected.shape != actual.shape:
            raise ValueError(f"the reference has the shape {expected.shape}, not {actual.shape}")
        if self.tolerance.exact:
            expected = expected.astype(actual.dtype, copy=False)
            if (actual == expected).all():
                return 0.0, 0.0, 0.0
        bound = self.tolerance.bound(xp, self.problem, expected, inputs)
        error = xp.where(actual == expected, 0.0, abs(actual.astype(np.float64) - expected))
        share = error / xp.maximum(xp.asarray(bound, np.float64), TINY)
        worst_share = float(share.max())
        if not worst_share <= 1:  # NaN fails too
            raise WrongResult(self._describe(first_row, actual, expected, bound, error, share))
        return float(error.max()), float(abs(expected).max()), worst_share

    def _describe(
        self, first_row: int, actual: Array, expected: Array, bound: Any, error: Array, share: Array
    ) -> str:
        xp = self.device.xp
        wrong = ~(share <= 1)
        # argmax takes a NaN for the largest.
        place = np.unravel_index(int(xp.where(wrong, error, 0.0).argmax()), actual.shape)
        index = [first_row + int(place[0]), *map(int, place[1:])] if place else []
        element = self.output.element(index)
        value, right = actual[place], float(expected[place])
        others = int(wrong.sum()) - 1
        more = f" (and at least {others} more)" if others else ""
        if value.tobytes() == poison(actual.dtype).tobytes():
            return f"{element} was never set, expected {right:.9g}{more}"
        allowed = float(xp.broadcast_to(xp.asarray(bound), actual.shape)[place])
        return (
            f"{element} is {float(value):.9g}, expected {right:.9g}: "
            f"off by {float(error[place]):.3g} where {allowed:.3g} is allowed{more}"
        )

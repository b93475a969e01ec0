"""Compares a large result with the baseline's own first, since that needs no float64.

Agreement clears a result. Disagreement accuses nobody: it only says where the reference is needed.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from tensorbench.api import Array, ArrayModule, traits
from tensorbench.api.pieces import pieces, sample_of
from tensorbench.api.problem import ordinary
from tensorbench.verify.comparison import Accuracy, Comparison
from tensorbench.verify.float8 import as_numbers
from tensorbench.verify.generator import Generator
from tensorbench.verify.operand import any_of, to_host
from tensorbench.verify.operands import Filling

MAX_RUNS_RECOMPUTED = 2
"""The worst runs of rows, this many, are judged to stand for others that are like them."""

AS_WRONG = 1 / 8
"""Other runs count as wrong too if they differ from the baseline by this share of what those do."""


NEAR_ZERO = 2.0**-8
"""A value under this share of the typical one may be what is left of larger terms."""

UNEQUAL = 2.0
"""This is the least misfit of values that must be equal, and are not. Any above 1 would do."""


class Fit(NamedTuple):
    """How close some values come to an estimate. Each figure is the largest over its elements."""

    error: float
    misfit: float
    """An element's error over what is allowed."""

    steps: float
    """An element's error over its own size."""

    bound: float
    highest: float
    least_negated: float


@dataclass(frozen=True)
class Estimate:
    """One result of the baseline in its own type, and how close to it another must be."""

    values: Array
    typical: float
    """A size that most of the values reach, and that no outlier or mask's fill can inflate."""

    is_constant: bool

    @classmethod
    def of(cls, xp: ArrayModule, values: Array) -> "Estimate":
        sample = to_host(as_numbers(xp, sample_of(values))).astype(np.float64).reshape(-1)
        sizes = abs(sample[np.isfinite(sample) & ordinary(np, sample)])
        typical = float(np.quantile(sizes, 0.75)) if sizes.size else 0.0
        return cls(values, typical, is_constant=not sizes.size or sample.min() == sample.max())

    def compare(
        self, xp: ArrayModule, actual: Array, rows: slice | None, share: float, at_most: float = 1
    ) -> Fit:
        """Compare some rows, allowing this share of their size. Stop once over `at_most` of it."""
        expected, parts = self.values[rows or ...], []
        for piece in pieces(expected.shape, xp):
            parts.append(self._fit(xp, actual[piece], expected[piece], share))
            if parts[-1].misfit > at_most:
                break
        return _together(parts)

    def _fit(self, xp: ArrayModule, actual: Array, expected: Array, share: float) -> Fit:
        actual, expected = as_numbers(xp, actual), as_numbers(xp, expected)
        differs = actual != expected
        # All three are launched before any is read, so that a GPU is waited for once.
        ends = expected.max(), expected.min(), differs.view(np.uint8).max()
        highest, lowest, is_unequal = map(float, ends)
        bound = share * (max(abs(highest), abs(lowest)) + self.typical)
        if math.isnan(highest):
            differs &= ~(xp.isnan(actual) & xp.isnan(expected))
            is_unequal = any_of(differs)
        if not is_unequal:
            return Fit(0.0, 0.0, 0.0, bound, highest, -lowest)
        wide = np.promote_types(expected.dtype, np.float32)
        actual, expected = actual.astype(wide, copy=False), expected.astype(wide, copy=False)
        error = xp.where(differs, abs(actual - expected), 0)
        relative = float(xp.where(differs, error / (abs(expected) + self.typical), 0).max())
        # With no allowance any difference is too much, and a larger one is looked into first.
        used = relative / share if share else UNEQUAL + relative
        used = math.inf if math.isnan(used) else used
        size = abs(expected) + NEAR_ZERO * self.typical
        steps = math.inf if share else float(xp.where(differs, error / size, 0).max())
        return Fit(float(error.max()), used, steps, bound, highest, -lowest)


class Screen(Protocol):
    """Gives the baseline's own results, and says how its reference can be afforded."""

    shares: list[float]
    """For each result, the share of its size within which it is as right as the baseline's."""

    last_places: list[float]
    """For each result, the share of a value that rounding its steps otherwise may change."""

    def estimates(self, filling: Filling) -> Iterator[Sequence[Estimate]]:
        """Yield the baseline's results, and then any that it gives with more precise arithmetic."""

    def runs_of_rows(self, filling: Filling) -> Sequence[slice]:
        """Return runs of rows that the reference can compute one at a time, if there are any."""

    def release_estimates(self) -> None:
        """Free the estimates, unless many more comparisons will need them."""

    def make_room(self, filling: Filling) -> None:
        """Free the memory that the whole reference needs, or raise Unsupported."""


@dataclass(kw_only=True)
class ScreenedComparison(Comparison):
    """A comparison that computes the reference only where the baseline's results leave doubt."""

    screen: Screen
    filling: Filling
    _suspects: list[tuple[list[Fit], slice]] = field(default_factory=list)
    """The runs of rows that need the reference, each after its fits, and the worst first."""

    def run(self, generator: Generator) -> Accuracy:
        with np.errstate(all="ignore"):
            if _misfit(whole := self._screened(None, at_most=1)) <= 1:
                self.screen.release_estimates()
                return _accuracy([whole])
            runs = self.screen.runs_of_rows(self.filling)
            screened = [(self._screened(rows, at_most=math.inf), rows) for rows in runs]
        cleared = [fits for fits, _ in screened if _misfit(fits) <= 1]
        suspects = [(fits, rows) for fits, rows in screened if _misfit(fits) > 1]
        self.screen.release_estimates()
        self._suspects = sorted(suspects, key=lambda suspect: -_misfit(suspect[0]))
        if not runs:
            self.screen.make_room(self.filling)
        found = [super().run(generator)] if suspects or not runs else []
        found += [_accuracy(cleared)] if cleared else []
        ranges = np.array([one.constants for one in found])  # By accuracy, output and end.
        constants = zip(ranges[..., 0].max(axis=0), ranges[..., 1].min(axis=0), strict=True)
        error, used = max(one.error for one in found), max(one.bound_used for one in found)
        could_fail = map(any, zip(*(one.could_fail for one in found), strict=True))
        return Accuracy(error, used, tuple(constants), tuple(could_fail))

    def _compare_parts(self, generator: Generator) -> list[Any]:
        if not self._suspects:
            return [self._compare_rows(None)]
        parts, wrong = [], list[slice]()
        for number, (fits, rows) in enumerate(self._suspects, start=1):
            if number > MAX_RUNS_RECOMPUTED and self._differs_in_last_places(fits):
                continue
            parts.append(self._compare_rows(rows))
            if self.fault and not self.errors:
                break
            wrong += [rows] if self.errors else []
            if len(wrong) == MAX_RUNS_RECOMPUTED:
                rest = self._suspects[number:]
                alike = [run for other, run in rest if _misfit(other) >= AS_WRONG * _misfit(fits)]
                next(iter(self.errors.values())).extend(wrong, to=alike)
                break
        return parts

    def _differs_in_last_places(self, fits: Sequence[Fit]) -> bool:
        """Return whether rows differ so little that only a bound of no rounding could refuse them.

        The worst rows have shown whether that is the bound.
        """
        pairs = zip(fits, self.screen.last_places, strict=True)
        return all(fit.misfit <= 1 or 0 < fit.steps <= allowed for fit, allowed in pairs)

    def _screened(self, rows: slice | None, at_most: float) -> list[Fit]:
        """Compare some rows of each output with the estimates that they come closest to."""
        xp, closest = self.device.xp, list[Fit]()
        for estimates in self.screen.estimates(self.filling):
            fits = []
            for output, one, share in zip(self.outputs, estimates, self.screen.shares, strict=True):
                fit = one.compare(xp, output.array[rows or ...], rows, share, at_most)
                # A baseline that gives a constant may have lost all of its digits.
                if one.is_constant and traits(output.tensor.dtype).is_float:
                    fit = fit._replace(misfit=max(fit.misfit, UNEQUAL))
                fits.append(fit)
            closest = min(closest, fits, key=_misfit) if closest else fits
            if _misfit(closest) <= 1:
                break
        return closest


def _misfit(fits: Sequence[Fit]) -> float:
    return max((fit.misfit for fit in fits), default=math.inf)


def _together(fits: Sequence[Fit]) -> Fit:
    return Fit(*np.max(fits, axis=0).tolist())


def _accuracy(runs: Sequence[Sequence[Fit]]) -> Accuracy:
    """Return the accuracy of runs of rows that are cleared, with the baseline as the reference."""
    fits = [_together(of_output) for of_output in zip(*runs, strict=True)]
    largest = [max(fit.highest, fit.least_negated) for fit in fits]
    errors = [fit.error / top for fit, top in zip(fits, largest, strict=True) if top > 0]
    constants = [(fit.highest - fit.bound, fit.bound - fit.least_negated) for fit in fits]
    return Accuracy(max(errors, default=0.0), _misfit(fits), tuple(constants), (True,) * len(fits))

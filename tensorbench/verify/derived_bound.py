"""Derives how far rounding alone could move the right answer, and holds an output to that.

The reference shows that itself: rounding an intermediate is much like changing the inputs a little.
"""

import math
from collections.abc import Callable, Collection, Set
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tensorbench.api import Array
from tensorbench.api.pieces import Piece
from tensorbench.verify.allowances import Allowances, Baseline
from tensorbench.verify.answer import Allowance, Answer, Error, nothing, shared
from tensorbench.verify.diagnosis import told_apart
from tensorbench.verify.reference import Reference
from tensorbench.verify.sensitivity import MIN_NEIGHBOURS
from tensorbench.verify.sums import Piecewise, finite, largest, wide

HALF_THE_WORK = 0.5
"""A check is no check if a result passes that is this share off, and so halfway to no work."""

NOISE = 1e-6
"""An answer this far below the baseline's error is zero, of which float64 leaves 2e-9 as much."""

MOSTLY = 0.8
"""An error is taken for a gain if that makes up this share of its norm."""

MOST_ROUNDED = 0.15
"""No precision explains an error of more than this share. float8 products err by a third of it."""

MOST_ROUNDED_IN_FEW = 0.01
"""A few values do not show what their error is like, so only this much is put down to rounding."""

LEAST_SPREAD = 0.1
"""Rounding spreads its error over the elements at least this share as evenly as the values are."""

CUT_OFF_GAIN = 2.0**-9
"""Products whose operands are cut off to TF32 come out smaller, by no more than this share."""


class Finding(NamedTuple):
    """What the derived bound makes of an output that exceeds its usual bound."""

    each: Piecewise
    """What each element was allowed on top of that. The elements need not have met it."""

    fault: str | None = None
    """What is wrong with the output as a whole, if all of its elements pass."""

    could_fail: bool = True


@dataclass(frozen=True)
class DerivedBound:
    """The bound of an operation that gives none, for a kernel that declares these methods."""

    methods: Set[str]
    baseline: Baseline | None = None
    skipped: Collection[int] = ()
    """The outputs that are held to tolerances instead."""

    def __call__(
        self, reference: Reference, index: int, actual: Array, passes: Callable[[Piecewise], bool]
    ) -> Finding:
        """Widen an output's bound until it passes, if it does. `passes` tests its elements."""
        if index in self.skipped or _has_stray_nan(reference, index, actual):
            return Finding(nothing)
        allowances = self._allowances(reference, index)
        answer, finding = allowances.answer, Finding(nothing)
        error, factor = answer.error_of(actual), answer.factor_of(actual)
        for allowed in allowances.in_order(self.methods, actual):
            if not passes(allowed.each):
                finding = Finding(allowed.each)
            elif fault := _fault_of_the_whole(answer, error, factor, allowed):
                finding = Finding(allowed.each, fault)
            else:
                # One value, such as a sum, may be nearly 0 by chance.
                has_few = answer.right.size < MIN_NEIGHBOURS
                return Finding(allowed.each, None, has_few or _could_fail(answer, allowed))
        return finding

    def could_fail(self, reference: Reference, index: int) -> bool:
        """Return whether the baseline's own error still leaves something to check in an output."""
        if self.baseline is None or index in self.skipped:
            return True
        allowances = self._allowances(reference, index)
        answer, own = allowances.answer, allowances.own_error
        if answer.stored.is_float and answer.top > NOISE * own.largest:
            relative = max(self.baseline.relative_error, own.largest / answer.top)
            self.baseline.relative_error = relative
        return _could_fail(answer, allowances.twice(own))

    def _allowances(self, reference: Reference, index: int) -> Allowances:
        make = partial(Allowances, reference, index, self.baseline)
        return shared(reference, ("allowances", index), make)


def looks_like_rounding(reference: Reference, index: int, actual: Array) -> bool:
    """Return whether an output's error is small, and neither a gain nor in a few elements."""
    answer = Answer(reference, index, reference.values[index])
    error, xp = answer.error_of(actual), reference.xp
    has_few = answer.count <= MIN_NEIGHBOURS
    most = (MOST_ROUNDED_IN_FEW if has_few else MOST_ROUNDED) * answer.norm_of(answer.work)
    if not 0 < error.norm <= most or _has_stray_nan(reference, index, actual):
        return False

    def errors(at: Piece) -> Array:
        return finite(xp, wide(xp, actual[at]) - wide(xp, answer.right[at]))

    is_gain = abs(error.gain) * answer.norm >= MOSTLY * error.norm and not has_few
    is_spread = answer.count_of(errors) >= LEAST_SPREAD * answer.count
    return is_spread and not (is_gain and abs(error.gain) > CUT_OFF_GAIN)


def _has_stray_nan(reference: Reference, index: int, actual: Array) -> bool:
    """Return whether an element is NaN that should not be, which no bound can excuse."""
    xp, right = reference.xp, reference.values[index]

    def is_stray(at: Piece) -> Array:
        return xp.isnan(wide(xp, actual[at])) & ~xp.isnan(wide(xp, right[at]))

    return bool(largest(xp, right.shape, is_stray))


def _fault_of_the_whole(
    answer: Answer, error: Error, factor: float, allowed: Allowance
) -> str | None:
    for share, most in (factor, allowed.factor), (error.gain, allowed.gain):
        if abs(share) > most:
            found, limit = told_apart(abs(share) * 100, most * 100, 3)
            side = "large" if share > 0 else "small"
            return f"is {found}% too {side} as a whole, where {limit}% is allowed"
    if error.norm <= allowed.whole:
        return None
    root = math.sqrt(answer.right.size)
    rms, limit = told_apart(error.norm / root, allowed.whole / root, 3)
    return f"is too far off as a whole: its rms error is {rms} where {limit} is allowed"


def _could_fail(answer: Answer, allowed: Allowance) -> bool:
    """Return whether a result would fail that is halfway to zeros, or to an untouched input."""
    if not answer.stored.is_float:
        return True
    work, whole = answer.norm, allowed.whole
    if answer.is_overwritten:
        work, whole = answer.norm_of(answer.work), whole + answer.rounding
    if not NOISE * allowed.whole < work or whole < HALF_THE_WORK * work:
        return True

    def excess(at: Piece) -> Array:
        bound = allowed.each(at) + answer.stored.roundoff * answer.size(at)
        return HALF_THE_WORK * answer.work(at) - bound

    return largest(answer.xp, answer.shape, excess) > 0

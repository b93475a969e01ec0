"""Says of a wrong output where its errors lie, so that they lead to the bug."""

import math
from collections.abc import Sequence

import numpy as np

from tensorbench.api import Array, ArrayModule, Mismatch, WrongResult
from tensorbench.verify.operand import Operand, poison
from tensorbench.verify.pieces import bits_of

WORST_SHOWN = 8
"""This many wrong elements are kept, which is judged enough to show a pattern in their values."""

MAX_RUNS_NAMED = 3
"""More runs of wrong indices than this would not read as one phrase."""

MARGINAL = 2
"""A miss by less than this many bounds may be rounding that the bound did not foresee."""

RETURNED = "the kernel returned a value: write it to out, or wrap the kernel in tb.Returning"


class Errors:
    """The wrong elements of one output, gathered a few rows at a time."""

    def __init__(self, xp: ArrayModule, output: Operand) -> None:
        self._xp, self._output = xp, output
        self._along = [np.zeros(size, bool) for size in output.tensor.shape]
        """For each axis, the indices at which any is wrong."""
        self._worst: list[Mismatch] = []
        self._count = 0.0
        self._largest_share = 0.0

    def add(
        self, first: Sequence[int], share: Array, actual: Array, expected: Array, allowed: Array
    ) -> None:
        """Add a piece that starts at `first`. `share` is each error over what is allowed."""
        xp, wrong = self._xp, ~(share <= 1)
        count = int(wrong.sum())
        self._count += count
        self._largest_share = float(np.maximum(self._largest_share, float(share.max())))
        for axis, along in enumerate(self._along):
            others = tuple(other for other in range(wrong.ndim) if other != axis)
            indices = np.array(xp.flatnonzero(wrong.any(axis=others)).tolist(), int)
            along[indices + first[axis]] = True
        errors = xp.where(wrong, abs(actual.astype(np.float64) - expected), -1.0)
        for _ in range(min(count, WORST_SHOWN)):  # argmax takes NaN for the largest.
            place = tuple(map(int, np.unravel_index(int(errors.argmax()), errors.shape)))
            if len(self._worst) == WORST_SHOWN and _is_no_worse(errors[place], self._worst[-1]):
                break
            errors[place] = -1.0
            in_the_whole = tuple(np.add(first, place).tolist())
            figures = (float(array[place]) for array in (actual, expected, allowed))
            self._worst.append(Mismatch(in_the_whole, *figures))
            self._worst = sorted(self._worst, key=_distance, reverse=True)[:WORST_SHOWN]

    def extend_to(self, rows: Sequence[int], looked_at: int) -> None:
        """Count these rows as being as wrong as the few of them that were recomputed."""
        self._along[0][rows] = True
        self._count *= len(rows) / looked_at

    def wrong_result(self, advice: str, returned: object) -> WrongResult:
        """Return the error that names the worst element, and says where the others lie."""
        worst = self._worst
        place, value, right, allowed = worst[0]
        element, stored = self._output.element(place), bits_of(self._output.array)
        if stored[place].tobytes() == poison(self._output.tensor.dtype).tobytes():
            what = f"{element} was never set, or read before it was written: expected {right:.9g}"
            advice = "" if returned is None else RETURNED
        else:
            what = (
                f"{element} is {value:.9g}, expected {right:.9g}: "
                f"off by {abs(value - right):.3g} where {allowed:.3g} is allowed"
            )
            if self._largest_share < MARGINAL:
                advice = f"a marginal miss, at {self._largest_share:.2f} times the bound; {advice}"
        return WrongResult("; ".join(filter(None, [what, self._extent(), advice])), worst)

    def _extent(self) -> str:
        size = self._output.tensor.size
        if size == 1:
            return ""
        if self._count == 1:
            return f"no other of the {size} elements is wrong"
        where = _location(self._along) if self._count < size else ""
        return f"{self._count / size * 100:.3g}% of the elements are wrong{where}"


def _distance(mismatch: Mismatch) -> float:
    distance = abs(mismatch.value - mismatch.expected)
    return math.inf if math.isnan(distance) else distance


def _is_no_worse(error: Array, mismatch: Mismatch) -> bool:
    return float(error) <= _distance(mismatch) or _distance(mismatch) == math.inf


def _location(along: Sequence[Array]) -> str:
    """Return a phrase like ", in columns 192 to 199 of every row", or none if scattered."""
    nouns = ["element"] if len(along) == 1 else [*["slice"] * (len(along) - 2), "row", "column"]
    named, any_narrowed = [], False
    for axis, (noun, wrong) in enumerate(zip(nouns, along, strict=True)):
        of_axis = f" along axis {axis}" if noun == "slice" else ""
        if wrong.all():
            named += [f"every {noun}"] if len(along) == 2 else []
        elif text := _indices(noun, np.flatnonzero(wrong)):
            named.append(text + of_axis)
            any_narrowed = True
    return f", in {' of '.join(reversed(named))}" if any_narrowed else ""


def _indices(noun: str, indices: Array) -> str:
    """Name one index, a few runs of them, or an even step. Any other pattern gets no words."""
    if len(indices) == 1:
        return f"{noun} {indices[0]}"
    steps = np.diff(indices)
    runs = np.split(indices, np.flatnonzero(steps > 1) + 1)
    if len(runs) <= MAX_RUNS_NAMED:
        texts = [f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
        *others, last = texts
        return f"{noun}s {', '.join(others)} and {last}" if others else f"{noun}s {last}"
    if (steps == steps[0]).all():
        return f"{noun}s {indices[0]}, {indices[1]}, ... {indices[-1]}"
    return ""

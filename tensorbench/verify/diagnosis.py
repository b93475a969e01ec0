"""Says of a wrong output where its errors lie, so that they lead to the bug."""

import math
from collections.abc import Sequence

import numpy as np

from tensorbench.api import Array, ArrayModule, Mismatch, WrongResult
from tensorbench.verify.operand import Operand, to_host
from tensorbench.verify.sums import how_many

WORST_SHOWN = 8
"""This many wrong elements are kept, which is judged enough to show a pattern in their values."""

MAX_RUNS_NAMED = 3
"""More runs of wrong indices than this would not read as one phrase."""

MARGINAL = 2
"""A miss by less than this many bounds may be rounding that the bound did not foresee."""

FLOAT64_DIGITS = 17
"""This many digits tell any two float64 values apart."""

RETURNED = "the kernel returned a value: write it to out, or wrap the kernel in tb.Returning"


class Errors:
    """The wrong elements of one output, gathered a few rows at a time."""

    def __init__(self, xp: ArrayModule, output: Operand) -> None:
        self._xp, self._output = xp, output
        self._along = [np.zeros(size, bool) for size in output.tensor.shape]
        """For each axis, the indices at which any is wrong."""
        self._worst: list[Mismatch] = []
        self._exactly: dict[tuple[int, ...], tuple[int, int]] = {}
        """The values of wrong integers, which a float may be too short for."""
        self._count = 0.0
        self._largest_share = 0.0

    def add(
        self, first: Sequence[int], share: Array, actual: Array, expected: Array, allowed: Array
    ) -> None:
        """Add a piece that starts at `first`. `share` is each error over what is allowed."""
        xp, wrong = self._xp, ~(share <= 1)
        count = how_many(xp, wrong)
        self._count += count
        self._largest_share = float(np.maximum(self._largest_share, float(share.max())))
        for axis, along in enumerate(self._along):
            others = tuple(other for other in range(wrong.ndim) if other != axis)
            found = to_host(wrong.view(np.uint8).max(axis=others) if others else wrong)
            along[first[axis] :][: len(found)] |= found.astype(bool)
        errors = xp.where(wrong, abs(actual.astype(np.float64) - expected), -1.0)
        for _ in range(min(count, WORST_SHOWN)):  # argmax takes NaN for the largest.
            place = tuple(map(int, np.unravel_index(int(errors.argmax()), errors.shape)))
            if len(self._worst) == WORST_SHOWN and _is_no_worse(errors[place], self._worst[-1]):
                break
            errors[place] = -1.0
            in_the_whole = tuple(np.add(first, place).tolist())
            figures = (float(array[place]) for array in (actual, expected, allowed))
            self._worst.append(Mismatch(in_the_whole, *figures))
            if expected.dtype.kind != "f" and actual.dtype.kind != "f":
                self._exactly[in_the_whole] = int(actual[place]), int(expected[place])
            self._worst = sorted(self._worst, key=_distance, reverse=True)[:WORST_SHOWN]

    def extend(self, recomputed: Sequence[slice], to: Sequence[slice]) -> None:
        """Count more runs of rows as being as wrong as those that were recomputed."""
        for rows in to:
            self._along[0][rows] = True
        seen, more = (sum(rows.stop - rows.start for rows in runs) for runs in (recomputed, to))
        self._count *= (seen + more) / seen

    def wrong_result(self, advice: str, returned: object) -> WrongResult:
        """Return the error that names the worst element, and says where the others lie."""
        worst = self._worst
        place, value, right, allowed = worst[0]
        element = self._output.element(place)
        exact = self._exactly.get(place, (value, right))
        shown, expected = told_apart(exact[0], exact[1], 9)
        if self._output.holds_poison(place):
            what = f"{element} was never set, or read before it was written: expected {expected}"
            advice = "" if returned is None else RETURNED
        elif math.isnan(value - right):
            what = f"{element} is {shown}, expected {expected}"
        else:
            error, limit = told_apart(abs(value - right) or 1.0, allowed, 3)
            what = f"{element} is {shown}, expected {expected}"
            what += f": off by {error} where {limit} is allowed"
            if self._largest_share < MARGINAL:
                share, _ = told_apart(self._largest_share, 1, 3)
                advice = clauses(f"a marginal miss, at {share} times the bound", advice)
        return WrongResult(clauses(what, self._extent(), advice), worst)

    def _extent(self) -> str:
        size = self._output.tensor.size
        if size == 1:
            return ""
        if self._count == 1:
            return f"no other of the {size} elements is wrong"
        where = _location(self._along) if self._count < size else ""
        return f"{self._count / size * 100:.3g}% of the elements are wrong{where}"


def told_apart(one: float, other: float, digits: int) -> tuple[str, str]:
    """Write two numbers with so many digits, or with as many more as tell them apart."""
    if isinstance(one, int) and isinstance(other, int):
        return str(one), str(other)
    while f"{one:.{digits}g}" == f"{other:.{digits}g}" and digits < FLOAT64_DIGITS:
        digits += 1
    return f"{one:.{digits}g}", f"{other:.{digits}g}"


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
        elif text := _indices(noun, wrong):
            named.append(text + of_axis)
            any_narrowed = True
    return f", in {' of '.join(reversed(named))}" if any_narrowed else ""


def _indices(noun: str, wrong: Array) -> str:
    """Name one index, a few runs of them, or an even step. Any other pattern gets no words."""
    count, first = np.count_nonzero(wrong), int(wrong.argmax())
    if count == 1:
        return f"{noun} {first}"
    edges = np.diff(wrong, prepend=False, append=False)
    if np.count_nonzero(edges) <= 2 * MAX_RUNS_NAMED:
        runs = np.flatnonzero(edges).reshape(-1, 2) - [0, 1]
        *others, last = [f"{start} to {end}" if end > start else str(start) for start, end in runs]
        return f"{noun}s {', '.join(others)} and {last}" if others else f"{noun}s {last}"
    step = int(wrong[first + 1 :].argmax()) + 1
    end = first + (count - 1) * step
    if end < len(wrong) and wrong[first : end + 1 : step].all():
        return f"{noun}s {first}, {first + step}, ... {end}"
    return ""


def clauses(*parts: str | None) -> str:
    """Join the parts of a reason, of which some may be empty."""
    return "; ".join(filter(None, parts))

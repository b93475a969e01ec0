"""Measures how far some results are from others, and whether a format's own check passes them.

Equal infinities agree, and NaN agrees with NaN. The results may be gigabytes, so each function
skips the pieces that are equal, and computes only what it is asked for.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from tensorbench.api import Array, ArrayModule, Setup, Task
from tensorbench.api.pieces import Piece, pieces
from tensorbench.verify.float8 import as_numbers
from tensorbench.verify.operand import any_of

RELATIVE_FLOOR = 1e-8
"""A relative error is over the expected magnitude plus this, as in FlashInfer-Bench."""


class Errors(NamedTuple):
    """The errors of some results' elements, as the formats report them."""

    largest: float
    mean: float
    largest_relative: float


def errors(xp: ArrayModule, actual: Sequence[Array], expected: Sequence[Array]) -> Errors:
    rows = [xp.zeros(3)]
    with np.errstate(all="ignore"):
        for a, b in _unequal_pieces(xp, actual, expected):
            error = xp.where(_agree(a, b), 0.0, abs(_minus(xp, a, b)))
            relative = xp.where(error == 0, 0.0, error / (abs(_wide(b)) + RELATIVE_FLOOR))
            rows.append(xp.stack([error.sum(), error.max(), relative.max()]))
    table = np.array(xp.stack(rows).tolist())
    table[np.isnan(table)] = math.inf
    mean = table[:, 0].sum() / max(1, sum(right.size for right in expected))
    return Errors(float(table[:, 1].max()), float(mean), float(table[:, 2].max()))


def distance(xp: ArrayModule, actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """Return the norm of the difference."""
    total = 0.0
    with np.errstate(all="ignore"):
        for a, b in _unequal_pieces(xp, actual, expected):
            error = _minus(xp, a, b)
            if math.isnan(squares := float(error @ error)):
                error = xp.where(_agree(a, b), 0.0, error)
                squares = float(error @ error)
            total += squares
    return math.inf if math.isnan(total) else math.sqrt(total)


def is_accepted(
    task: Task, setup: Setup, xp: ArrayModule, actual: Sequence[Array], expected: Sequence[Array]
) -> bool:
    """Return whether the format's own check would pass the results."""
    for one, right in zip(actual, expected, strict=True):
        close = right.size
        for a, b in _unequal_pieces(xp, [one], [right]):
            with np.errstate(all="ignore"):
                close -= count_of(~(_agree(a, b) | task.is_close(xp, _wide(a), _wide(b), setup)))
            if close < task.matched_share * right.size:
                return False
    return True


def count_of(mask: Array) -> int:
    """Return `mask.sum()`, without the seconds that CuPy would spend compiling that."""
    return int(mask.astype(np.float64).sum()) if any_of(mask) else 0


def pieces_where(
    xp: ArrayModule, test: Callable[..., Array], *arrays: Array
) -> Iterator[list[Array]]:
    """Give the arrays' pieces in which the test holds anywhere, after one wait for the device."""

    def parts(piece: Piece) -> list[Array]:
        return [as_numbers(xp, one[piece]).ravel() for one in arrays]

    every = list(pieces(arrays[0].shape, xp))
    launched = [test(*parts(piece)).view(np.uint8).max() for piece in every]
    return map(parts, compress(every, map(int, launched)))


def _unequal_pieces(
    xp: ArrayModule, actual: Sequence[Array], expected: Sequence[Array]
) -> Iterator[list[Array]]:
    for one, right in zip(actual, expected, strict=True):
        yield from pieces_where(xp, operator.ne, one, right)


def _agree(a: Array, b: Array) -> Array:
    return (a == b) | ((a != a) & (b != b))


def _minus(xp: ArrayModule, a: Array, b: Array) -> Array:
    return xp.subtract(a, b, dtype=np.float64)


def _wide(array: Array) -> Array:
    return array.astype(np.float64)

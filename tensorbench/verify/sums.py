"""Sums and maxima over arrays that may be too large for a temporary in float64."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorbench.api import Array, ArrayModule
from tensorbench.api.pieces import pieces
from tensorbench.verify.float8 import readable

Piecewise = Callable[[Any], Array]
"""A function that computes the piece of an array at an index from `pieces`."""


def total(xp: ArrayModule, shape: Sequence[int], values: Piecewise) -> float:
    return sum(float(_reducible(values(at)).sum()) for at in pieces(shape, xp))


def how_many(xp: ArrayModule, mask: Array) -> int:
    return int(total(xp, mask.shape, lambda at: mask[at]))


def norm(xp: ArrayModule, shape: Sequence[int], values: Piecewise) -> float:
    return math.sqrt(total(xp, shape, lambda at: values(at) ** 2))


def largest(xp: ArrayModule, shape: Sequence[int], values: Piecewise) -> float:
    return max(float(_reducible(values(at)).max()) for at in pieces(shape, xp))


def wide(xp: ArrayModule, array: Array) -> Array:
    """Return an array of any type in float64. It may be the array itself."""
    return readable(xp, array).astype(np.float64, copy=False)


def finite(xp: ArrayModule, array: Array) -> Array:
    """Return the array with 0 in place of NaN and infinity."""
    return xp.where(xp.isfinite(array), array, 0.0)


def _reducible(array: Array) -> Array:
    """Return booleans as floats, since CuPy spends seconds compiling each reduction of those."""
    return array.astype(np.float64) if array.dtype.kind == "b" else array

"""Works through a large array in pieces, so that no temporary is as large as the array."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from tensorbench.api.problem import Array, ArrayModule

HOST_PIECE = 2**15
"""A few float64 temporaries of this many elements stay in a core's own cache."""

DEVICE_PIECE = 2**24
"""A GPU takes far longer over this many elements than it takes to launch the kernel."""

SAMPLED = 2**16
"""A sample has up to this many elements, which is judged enough and takes no time."""

Piece: TypeAlias = tuple[Any, ...]
"""An index that selects a part of an array, and keeps all of its axes."""

WHOLE: Piece = (...,)


def pieces(shape: Sequence[int], xp: ArrayModule) -> Iterator[Piece]:
    """Yield indices that cover an array of this shape once, in C order."""
    limit = HOST_PIECE if xp is np else DEVICE_PIECE
    if math.prod(shape) <= limit:
        yield WHOLE
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
    for leading in product(*map(range, shape[:axis])):
        for run in bands(shape[axis:], limit):
            yield (*(slice(index, index + 1) for index in leading), run)


def bands(shape: Sequence[int], elements: int) -> Iterator[slice]:
    """Yield runs of rows that hold about `elements` elements each."""
    step = max(1, elements // math.prod(shape[1:]))
    for start in range(0, shape[0], step):
        yield slice(start, min(start + step, shape[0]))


def origin(piece: Piece, ndim: int) -> list[int]:
    """Return the index, in the whole array, of a piece's first element."""
    starts = [] if piece == WHOLE else [run.start for run in piece]
    return starts + [0] * (ndim - len(starts))


def bits_of(array: Array) -> Array:
    """View an array as integers, which a device can read and write whatever the array's type."""
    return array.view(f"u{min(array.itemsize, 8)}")


def strided(xp: ArrayModule, array: Array, shape: Sequence[int], strides: Sequence[int]) -> Array:
    """Do `as_strided`, which by itself loses a type that NumPy has no letter for."""
    return xp.lib.stride_tricks.as_strided(bits_of(array), shape, strides).view(array.dtype)


def sample_of(array: Array) -> Array:
    """Return evenly spaced elements from all over an array. A small one is returned as it is."""
    if array.size <= SAMPLED:
        return array
    step = array.size // SAMPLED + 1
    while math.gcd(step, array.size) > 1:  # It would meet only some of the columns.
        step += 1
    return bits_of(array).reshape(-1)[::step].copy().view(array.dtype)

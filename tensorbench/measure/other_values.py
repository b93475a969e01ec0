"""Gives a kernel other values than those that it was timed on, in place and with no reference."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np

from tensorbench.api import Array, Device, Pass, traits
from tensorbench.api.pieces import pieces
from tensorbench.verify.float8 import as_numbers, assign, copy_of
from tensorbench.verify.operand import Operand, any_of
from tensorbench.verify.operands import Operands

FINEST_STEP = 2**-10
"""Factors differ by this at least, which is a hundred times what `numpy.allclose` overlooks."""

COARSEST_STEP = 2**-7
"""This step changes every bfloat16, and 64 of them still leave half of a value."""

SHORTEST_ROTATED = 64
"""A longer axis has another rotation for each of the audit's tries."""

CORNER_ELEMENTS = 4096
"""So many elements are written in about a microsecond, too soon for a kernel to notice."""

Write = Callable[[int], None]
"""A function that changes the inputs, in another way for each positive number.

Given 0 it does as much work, so that caches cool and threads fall asleep alike, but leaves the
values as they were.
"""


def scalable(operands: Operands) -> list[Operand]:
    """Return the inputs of floats. A lone number is left out: 2.0 may be a power's fast path."""
    floats = [one for one in operands.inputs if traits(one.tensor.dtype).is_float]
    return [one for one in floats if one.tensor.size > 1]


def scaling(operands: Operands, device: Device, only_corners: bool = False) -> Write:
    """Return a write that shrinks the floats a little: all of them, or the first few of each.

    That keeps their signs, their order and their zeros, and so nearly all of a kernel's branches.
    """
    floats = scalable(operands)
    roundoff = max(traits(operand.tensor.dtype).roundoff for operand in floats)
    step = min(COARSEST_STEP, max(FINEST_STEP, 2 * roundoff))

    arrays = [_without_repeats(operand.array) for operand in floats]
    arrays = list(map(_corner, arrays)) if only_corners else arrays

    def scale(steps: int) -> None:
        for array in arrays:
            for piece in pieces(array.shape, device.xp):
                _scale(device, array[piece], 1 - steps * step)

    return partial(_change, operands, scale)


def rotatable(operands: Operands, device: Device) -> list[Array]:
    """Return the inputs of integers whose order is free, each with its longest axis first.

    A short array may hold sizes, and a sorted one offsets, so those are left out. Beside floats,
    several arrays may describe one structure, such as a sparse matrix or a table of pages.
    """
    integers = [one.array for one in operands.inputs if one.tensor.dtype.kind in "iu"]
    arrays = [_without_repeats(array) for array in integers if array.ndim]
    if len(arrays) > 1 and scalable(operands):
        return []
    turned = (device.xp.moveaxis(array, int(np.argmax(array.shape)), 0) for array in arrays)
    long = (one for one in turned if len(one) > SHORTEST_ROTATED)
    return [one for one in long if any_of(one[1:] < one[:-1]) and not _is_forest(device, one)]


def rotating(operands: Operands, device: Device, arrays: Sequence[Array]) -> Write:
    """Return a write that rotates these inputs, which keeps every index within its range."""

    def rotate(places: int) -> None:
        for array in arrays:
            array[...] = device.xp.roll(array, places, axis=0)

    return partial(_change, operands, rotate)


def drawing(
    operands: Operands, device: Device, new_values: Pass, reload: Callable[[], None]
) -> Write:
    """Return a write that draws all values anew. `reload` puts the timed values back."""
    read_outputs = [operand for operand in operands.outputs if operand in operands.read]

    def write(number: int) -> None:
        # Each timed call has found these as the last one left them.
        left = [copy_of(device.xp, output.array) for output in read_outputs]
        if number:
            reload()
        operands.draw(new_values)
        if not number:
            reload()
            for output, values in zip(read_outputs, left, strict=True):
                assign(device.xp, output.array, values)

    return write


@contextmanager
def partly_halved(operands: Operands, device: Device) -> Iterator[None]:
    """Halve the first few floats of each input for a while."""
    corners = [_corner(one.array) for one in scalable(operands) if not one.tensor.inplace]
    saved = [copy_of(device.xp, corner) for corner in corners]
    for corner in corners:
        _scale(device, corner, 0.5)
    device.synchronize()
    try:
        yield
    finally:
        for corner, values in zip(corners, saved, strict=True):
            assign(device.xp, corner, values)
        operands.tell_watchers()
        device.synchronize()


def _change(operands: Operands, change: Write, number: int) -> None:
    """Change the timed values as a pass would, so that a library with copies of its own follows."""
    operands.restore()
    operands.draw(Pass(draw=False, prepare=lambda *unused: change(number)))


def _is_forest(device: Device, array: Array) -> bool:
    """Return whether each element may be the index of its parent, or mark a root.

    Rotating those would make cycles, in which a walk to the root never ends.
    """
    if array.ndim > 1 or int(array.max()) >= len(array):
        return False
    parents = device.xp.where(array < 0, device.xp.arange(len(array)), array.astype(np.int64))
    ancestors = parents
    for _ in range(len(array).bit_length()):
        ancestors = ancestors[ancestors]
    return not any_of(parents[ancestors] != ancestors)


def _without_repeats(array: Array) -> Array:
    """Return a view that holds each element of a broadcast array once."""
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def _corner(array: Array) -> Array:
    """Return a view of the first elements, which are at most `CORNER_ELEMENTS`."""
    room, index = CORNER_ELEMENTS, []
    for size in reversed(array.shape):
        index.append(slice(room))
        room = max(1, room // size)
    return array[tuple(reversed(index))]


def _scale(device: Device, array: Array, factor: float) -> None:
    with np.errstate(all="ignore"):
        assign(device.xp, array, as_numbers(device.xp, array) * factor)

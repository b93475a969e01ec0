"""Reads and writes float8 arrays on a device that can hold them, but has no kernels for them."""

from typing import Any

import numpy as np

from tensorbench.api import Array, ArrayModule
from tensorbench.api.dtypes import comparable
from tensorbench.api.pieces import bits_of, pieces


def readable(xp: ArrayModule, array: Array) -> Array:
    """Return the array itself, or a float32 copy if the device cannot read it."""
    return decode(xp, array) if _is_opaque(xp, array.dtype) else array


def as_numbers(xp: ArrayModule, array: Array) -> Array:
    """Return the array itself, or a float32 copy if its type is not one of NumPy's own."""
    return comparable(readable(xp, array))


def assign(xp: ArrayModule, array: Array, values: Any) -> None:
    """Do `array[...] = values`, even where the device cannot read or write their types."""
    if not _is_opaque(xp, array.dtype):
        array[...] = readable(xp, values)
    elif values.dtype == array.dtype:
        array.view(np.uint8)[...] = values.view(np.uint8)
    else:
        values = xp.broadcast_to(readable(xp, values), array.shape)
        for piece in pieces(array.shape, xp):
            array.view(np.uint8)[piece] = encode(xp, values[piece], array.dtype)


def copy_of(xp: ArrayModule, array: Array) -> Array:
    """Return a copy of an array of any type, with its axes in the same order in memory."""
    if _is_opaque(xp, array.dtype):
        return array.view(np.uint8).copy("K").view(array.dtype)
    return array.copy("K")


def empty_like(xp: ArrayModule, array: Array, dtype: Any) -> Array:
    """Do `empty_like`, from any type and to any type."""
    like = bits_of(array) if _is_opaque(xp, array.dtype) else array
    if _is_opaque(xp, np.dtype(dtype)):
        return xp.empty_like(like, np.uint8).view(dtype)
    return xp.empty_like(like, dtype)


def decode(xp: ArrayModule, array: Array) -> Array:
    """Return the values in float32, with the axes in the same order in memory."""
    codes = array.view(np.uint8)
    values = xp.empty_like(codes, np.float32)
    values[...] = xp.asarray(_values_of(array.dtype))[codes]
    return values


def encode(xp: ArrayModule, values: Array, dtype: np.dtype[Any]) -> Array:
    """Return the bits of the nearest finite value, or of NaN."""
    table = _values_of(dtype)
    codes = np.argsort(table).astype(np.uint8)  # NaN comes last.
    finite = codes[np.isfinite(table[codes])]
    midpoints = (table[finite[1:]] + table[finite[:-1]]) / 2
    wide = values.astype(np.float32)
    nearest = xp.asarray(finite)[xp.searchsorted(xp.asarray(midpoints), wide)]
    return xp.where(xp.isnan(wide), codes[-1], nearest)


def _values_of(dtype: np.dtype[Any]) -> Array:
    return np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32)


def _is_opaque(xp: ArrayModule, dtype: np.dtype[Any]) -> bool:
    return xp is not np and dtype.name.startswith("float8")

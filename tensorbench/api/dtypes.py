"""Describes element types. ml_dtypes is slow to import, so only its own types import it."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


@dataclass(frozen=True)
class DTypeTraits:
    """The properties of an element type that error bounds need."""

    is_float: bool
    is_narrow: bool
    """Whether it is a float of 16 bits or fewer, which is stored so and computed in float32."""

    accumulator: np.dtype[Any]
    """The float type in which it is computed."""

    max: float
    roundoff: float = 0.0
    """The largest relative error of rounding a normal value to it."""

    underflow: float = 0.0
    """The largest absolute error of rounding a subnormal value to it."""


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Return NumPy's dtype, also for a name that only ml_dtypes knows."""
    if isinstance(dtype, str) and dtype not in np.sctypeDict:
        import_module("ml_dtypes")  # It teaches NumPy the names of bfloat16 and float8.
    return np.dtype(dtype)


def traits(dtype: DTypeLike) -> DTypeTraits:
    """Return the traits of an integer type, or of a float type of NumPy's or ml_dtypes'."""
    return _traits(as_dtype(dtype))


@cache
def _traits(dtype: np.dtype[Any]) -> DTypeTraits:
    if dtype.kind in "iu":
        return DTypeTraits(False, False, np.promote_types(dtype, np.float32), np.iinfo(dtype).max)
    if "float" not in dtype.name:
        raise ValueError(f"a tensor holds floats or integers, not {dtype}")
    library = np if issubclass(dtype.type, np.floating) else import_module("ml_dtypes")
    info, narrow = library.finfo(dtype), dtype.itemsize < 4
    roundoff, underflow = float(info.eps) / 2, float(info.smallest_subnormal) / 2
    accumulator = np.dtype(np.float32) if narrow else dtype
    return DTypeTraits(True, narrow, accumulator, float(info.max), roundoff, underflow)


def accumulator_roundoff(dtype: DTypeLike) -> float:
    """Return the unit roundoff of the type in which this one is computed."""
    return traits(traits(dtype).accumulator).roundoff


def comparable(array: Any) -> Any:
    """Return the array, in float32 if a device may be unable to compute with its own type."""
    return array if issubclass(array.dtype.type, np.number) else array.astype(np.float32)

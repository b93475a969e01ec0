"""What DLPack cannot carry, bfloat16 and float8, travels as integers of the same width."""

import re
from collections.abc import Hashable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np


def is_extension(dtype_name: str) -> bool:
    """Return whether the type is one that NumPy has only through ml_dtypes."""
    return dtype_name == "bfloat16" or dtype_name.startswith("float8")


@cache
def why_type_is_refused(dtype: Hashable) -> str | None:
    """Describe an array of this type, if that is packed or has no counterpart in NumPy."""
    name = str(dtype).removeprefix("torch.")
    is_refused = re.fullmatch(r"u?int[1-7]|float[46]_.*|float0|b?complex32|bits.*|q.*", name)
    return f"an array of {name}" if is_refused else None


def imported(array: Any, kind: str, dtype_name: str) -> Any:
    """Return another library's array as one of NumPy or CuPy on the same memory."""
    shared = import_module("numpy" if kind == "cpu" else "cupy").from_dlpack(array)
    if is_extension(dtype_name):
        return shared.view(np.dtype(getattr(import_module("ml_dtypes"), dtype_name)))
    return shared

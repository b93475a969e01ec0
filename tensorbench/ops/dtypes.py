"""Element types. NumPy lacks bfloat16, and does not take the one from ml_dtypes for a float."""

from importlib import import_module
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

DType: TypeAlias = np.dtype[Any]


def as_dtype(dtype: DTypeLike) -> DType:
    if isinstance(dtype, str) and dtype == "bfloat16":
        dtype = import_module("ml_dtypes").bfloat16
    resolved: DType = np.dtype(dtype)
    return resolved


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype.name == "bfloat16"


def is_narrow(dtype: DType) -> bool:
    """Whether it is half precision or bfloat16, which are computed in float32."""
    return is_float(dtype) and dtype.itemsize == 2


def accumulator(dtype: DType) -> DType:
    """The type in which `dtype` is computed."""
    return np.dtype(np.float32) if is_narrow(dtype) else np.promote_types(dtype, np.float32)


def limits(dtype: DType) -> Any:
    """`numpy.finfo`, for any float type."""
    return (np if dtype.kind == "f" else import_module("ml_dtypes")).finfo(dtype)


def comparable(array: Any) -> Any:
    """The array itself; for bfloat16, which a device may only be able to convert, in float32."""
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array

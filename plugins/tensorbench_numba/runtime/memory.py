"""Scratch memory for kernels, and the layout of their operands."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Scratch memory is aligned to two cache lines, since processors fetch them in pairs.
ALIGNMENT = 128


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Return an array of zeros that shares no cache line with anything else."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + 2 * ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def as_rows(array: Array) -> Array:
    """View a contiguous array as a matrix, by joining all its axes but the last."""
    return array.reshape(-1, array.shape[-1])


def has_contiguous_rows(matrix: Array) -> bool:
    rows, columns = matrix.shape
    return rows == 0 or columns <= 1 or matrix.strides[1] == matrix.itemsize

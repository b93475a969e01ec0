"""NumPy's arrays are the CPU's own."""

from typing import Any

import numpy as np

import tensorbench as tb


class NumpyArrays(tb.ArrayLibrary):
    """NumPy's plain and memory-mapped arrays."""

    name = "numpy"
    accumulates_in_float32 = False

    def owns(self, value: object) -> bool:
        # Masked arrays and matrices mean more than their elements.
        return type(value) is np.ndarray or isinstance(value, np.memmap)

    def device(self, array: Any) -> tuple[str, int]:
        return "cpu", 0

    def unwrap(self, array: Any) -> Any:
        return array

    def wrap(self, array: Any, like: Any) -> Any:
        return array

    def poisoned_like(self, array: Any) -> Any:
        return np.full(array.nbytes, 0xFF, np.uint8)

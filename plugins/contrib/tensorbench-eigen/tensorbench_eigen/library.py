"""This module calls a built library. It is the Python side of cpp/harness.h."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from tensorbench_eigen.build import Variant, build

Repeat = Callable[[int], None]


class Operand(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("dimensions", POINTER(c_int64)))


PROTOTYPES: dict[str, tuple[Any, list[Any]]] = {
    "find_loop": (c_void_p, [c_char_p]),
    "open_executor": (c_void_p, [c_int, c_int, c_void_p]),
    "close_executor": (None, [c_void_p]),
    "run_loop": (c_char_p, [c_void_p, c_void_p, POINTER(Operand), c_int64]),
}


@cache
def load(source: Path, variant: Variant) -> ctypes.CDLL:
    library = ctypes.CDLL(str(build(source, variant)))
    for name, (result, arguments) in PROTOTYPES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


class Executor:
    """An executor is an Eigen device with its threads or stream. Its loops keep it alive."""

    def __init__(
        self, library: ctypes.CDLL, threads: int = 1, pool_threads: int = 0, stream: int = 0
    ) -> None:
        self._library = library
        self._handle = library.open_executor(threads, pool_threads, stream)
        weakref.finalize(self, library.close_executor, self._handle)

    def loop(self, entry: str, arrays: Sequence[Any]) -> Repeat:
        """Return the table's entry of that name, as a function of the iteration count."""
        function = self._library.find_loop(entry.encode())
        if function is None:
            raise LookupError(f"the table of operations has no {entry!r}")
        operands = (Operand * len(arrays))(*map(_operand, arrays))

        def repeat(iterations: int) -> None:
            if error := self._library.run_loop(function, self._handle, operands, iterations):
                raise RuntimeError(error.decode())

        return repeat


def _operand(array: Any) -> Operand:
    address = array.ctypes.data if hasattr(array, "ctypes") else array.data.ptr
    return Operand(address, (c_int64 * array.ndim)(*reversed(array.shape)))

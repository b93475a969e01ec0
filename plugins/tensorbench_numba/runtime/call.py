"""A kernel bound to its arguments, inside a compiled loop of its own."""

import ctypes
import functools
import hashlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
import numpy as np
from numba.core import types

from tensorbench_numba.runtime.cache import compile_native
from tensorbench_numba.runtime.memory import Array, has_contiguous_rows
from tensorbench_numba.runtime.system import call_address
from tensorbench_numba.simd.constants import Constants, load_arguments
from tensorbench_numba.simd.control import align_stack, clobber_memory
from tensorbench_numba.simd.matrix import MatrixType
from tensorbench_numba.simd.tile import ShapeType
from tensorbench_numba.target import KIB, Shape

Kernel: TypeAlias = Callable[..., None]
Argument: TypeAlias = Array | Shape | int | float | None

NO_BARRIER = 0
# Operands up to this size fit in L1. Their loops are so short that counting and edges are much of
# the work, so their sizes are compiled in.
SMALL_BYTES = 32 * KIB
_LOOP_PROTOTYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, *[ctypes.c_int64] * 4)


class Constant(int):
    """An argument that is compiled in, as a `bool` is. The kernel sees a plain integer."""


class _Bits(int):
    """An address or a float, which is never compiled in."""


class Call:
    """One thread's work. The kernel sees each array as a `Matrix`, a vector as its only row."""

    def __init__(self, kernel: Kernel, *arguments: Argument) -> None:
        self._kernel = kernel
        self._arguments = arguments  # The words below point into these.
        encoded = [_encode(argument) for argument in arguments]
        self._types = tuple(numba_type for numba_type, _ in encoded)
        self._words = [word for _, words in encoded for word in words]
        self._block = np.array(self._words, np.int64)
        self.arguments_address: int = self._block.ctypes.data

    def compile(self, with_sizes: bool = False) -> int:
        """Return the address of its native loop. `with_sizes` compiles every integer in."""
        constants = Constants(
            tuple(
                int(word)
                if isinstance(word, Constant) or (with_sizes and not isinstance(word, _Bits))
                else None
                for word in self._words
            )
        )
        return int(_compile_loop(self._kernel, self._types, constants).address)

    def loop(self) -> Callable[[int], None]:
        """Return a function that repeats the call on the calling thread alone."""
        nbytes = sum(each.nbytes for each in self._arguments if isinstance(each, np.ndarray))
        native = _LOOP_PROTOTYPE(self.compile(with_sizes=nbytes <= SMALL_BYTES))
        return lambda iterations: native(self.arguments_address, iterations, NO_BARRIER, 0, 0)


def _encode(argument: Argument) -> tuple[Any, list[int]]:
    """Return an argument's Numba type, and the 64-bit words that hold it."""
    if argument is None:
        return types.none, [0]
    if isinstance(argument, Shape):
        return ShapeType(argument), [0]
    if isinstance(argument, int):
        return types.int64, [Constant(argument) if isinstance(argument, bool) else argument]
    if isinstance(argument, float):
        return types.float64, [_Bits(np.float64(argument).view(np.int64))]
    matrix = np.atleast_2d(argument)
    column_major = not has_contiguous_rows(matrix)
    if column_major and not has_contiguous_rows(matrix.T):
        raise ValueError("the rows or the columns of a matrix must be contiguous")
    stride = matrix.strides[1 if column_major else 0] // matrix.itemsize
    words = [_Bits(matrix.ctypes.data), *matrix.shape, stride]
    return MatrixType(numba.from_dtype(matrix.dtype), column_major), words


@functools.cache
def _compile_loop(kernel: Kernel, argument_types: tuple[Any, ...], constants: Constants) -> Any:
    """Compile a native loop that repeats the kernel, with a barrier after each iteration."""

    def loop(block: Any, iterations: int, barrier: int, barrier_state: int, rank: int) -> None:
        align_stack()
        arguments = load_arguments(block, constants)
        for _ in range(iterations):
            kernel(*arguments)
            clobber_memory()
            if barrier != NO_BARRIER:
                call_address(barrier, barrier_state, rank)

    # Symbols and cache files are named after the function, so each variant has its own name.
    variant = hashlib.sha256(
        repr((kernel.__module__, argument_types, constants)).encode()
    ).hexdigest()[:12]
    loop.__qualname__ = f"{kernel.__name__}_{variant}"
    block_type = types.CPointer(types.Tuple(argument_types))
    return compile_native(loop, types.void(block_type, *[types.int64] * 4))

"""Turns any form of kernel into a loop to time and a single call to check."""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from numbers import Number
from typing import Any

import numpy as np

from tensorbench.api import Array, ArrayLibrary, WrongResult
from tensorbench.api.backend import Approximate, Kernel, Loop, Returning, methods_of
from tensorbench.api.device import CPU, Device
from tensorbench.api.errors import NEVER_RUNS
from tensorbench.verify.operand import Operand, to_host
from tensorbench.verify.operands import Operands

POISONED_BLOCKS = 3
"""This many free blocks are poisoned, which is judged enough for a result and two temporaries."""


class Arrays:
    """Handles the values of any array library, on one device."""

    def __init__(self, libraries: Iterable[ArrayLibrary], device: Device) -> None:
        self._libraries, self.device = list(libraries), device

    def library_of(self, value: object) -> ArrayLibrary | None:
        return library_of(value, self._libraries)

    def on_device(self, value: Any) -> Array:
        """Return an array or a scalar as one of the device's, with no copy if it is there."""
        library = self.library_of(value)
        if not (library or isinstance(value, Number | np.generic | np.ndarray | list)):
            raise WrongResult(f"it returned a {type(value).__name__}, and not an array")
        if library:
            library.wait(value)
            there, value = library.device(value)[0] == self.device.name, library.unwrap(value)
            value = value if there else to_host(value)
        return as_real(self.device.xp.asarray(value))

    def poison_free_memory(self, like: object) -> None:
        """Spoil the free memory that the next such result will get, which may hold a right one."""
        owned = [(one, leaf) for leaf in leaves(like) if (one := self.library_of(leaf))]
        held = [one.poisoned_like(leaf) for one, leaf in owned for _ in range(POISONED_BLOCKS)]
        if held:
            self.device.synchronize()

    def waiter(self, value: object) -> Callable[[Any], None] | None:
        """Return a function that waits for such a value, if the device would not."""
        library = self.library_of(value)
        elsewhere = library and library.device(value)[0] not in (self.device.name, CPU)
        return library.wait if library and (library.asynchronous or elsewhere) else None


def library_of(value: object, libraries: Iterable[ArrayLibrary]) -> ArrayLibrary | None:
    return next((one for one in libraries if one.name in sys.modules and one.owns(value)), None)


def as_real(array: Array) -> Array:
    """View an array in a type that a tensor can have: complex as pairs, and booleans as bytes."""
    if array.dtype.kind == "c":
        return array[..., None].view(array.real.dtype)
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def from_real(array: Array, kind: str) -> Array:
    """Undo `as_real`, for an array that was of this kind of dtype."""
    if kind == "c":
        return array.view(f"c{2 * array.itemsize}")[..., 0]
    return array.astype(np.uint8, copy=False).view(bool) if kind == "b" else array


def leaves(value: object) -> list[Any]:
    """Return the arrays and scalars in a tuple, list or dict. A list of numbers is one array.

    Empty arrays are left out, since they hold nothing to check.
    """
    if isinstance(value, Mapping):
        value = tuple(value[key] for key in sorted(value, key=str))
    if isinstance(value, list) and value and all(isinstance(item, Number) for item in value):
        return [value]
    if isinstance(value, tuple | list):
        return [leaf for item in value for leaf in leaves(item)]
    return [] if value is None or 0 in getattr(value, "shape", ()) else [value]


def _refuse_deferred(kernel: object) -> None:
    for function in (kernel, type(kernel).__call__):
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"the kernel is an async def, {NEVER_RUNS}")
        if inspect.isgeneratorfunction(function):
            raise TypeError(f"the kernel is a generator, {NEVER_RUNS}")


class BoundKernel:
    """A kernel of any form on its operands. `arguments` are those of a user's function."""

    def __init__(
        self, kernel: Kernel, operands: Operands, arrays: Arrays, arguments: Sequence[Any] = ()
    ) -> None:
        self.methods, self.arguments = methods_of(kernel), arguments
        inner = kernel.kernel if isinstance(kernel, Approximate) else kernel
        self.loops_natively, self.returns = isinstance(inner, Loop), isinstance(inner, Returning)
        self._call: Callable[[], object]
        self._native_loop = inner.fn if isinstance(inner, Loop) else None
        if isinstance(inner, Loop):
            self._call = partial(inner.fn, 1)
        else:
            self._call = inner.run if isinstance(inner, Returning) else inner
        if not callable(self._call):
            kind = type(self._call).__name__
            raise TypeError(f"an implementation must return a callable or a Loop, not {kind}")
        _refuse_deferred(self._native_loop or self._call)
        self._operands, self._arrays = operands, arrays
        self._waiters: list[tuple[int, Callable[[Any], None]]] = []
        self.returned: object = None

    @property
    def run(self) -> Callable[[int], object]:
        """`run(iterations)` is what is timed."""
        return self._native_loop or (self._keeping_loop if self.returns else self._loop)

    @property
    def waits(self) -> bool:
        return bool(self._waiters)

    @contextmanager
    def on_poisoned_memory(self) -> Iterator[None]:
        """See that a call within cannot allocate memory that holds an earlier, right result."""
        latest = self.returned  # This keeps its memory taken until the call has been made.
        self._arrays.poison_free_memory(like=latest)
        yield

    def call(self) -> object:
        """Make one call and wait for its results. Return any value that it should have stored."""
        returned = self._call()
        if self.returns:
            self.returned = returned
            self._wait()
            return None
        shapes = [output.tensor.shape for output in self._operands.outputs]
        return next((leaf for leaf in leaves(returned) if self._is_new(leaf, shapes)), None)

    def collect(self) -> None:
        """Copy what the latest call returned into the outputs, untimed."""
        values, outputs = self._wait(), self._operands.outputs
        if not (self.returns and outputs):
            return
        if len(values) == len(self._operands.results):  # It returns what it overwrote, too.
            values = values[len(values) - len(outputs) :]
        if len(values) != len(outputs):
            what = "None" if self.returned is None else f"{len(values)} value(s)"
            raise WrongResult(f"it returned {what}, and not {len(outputs)} array(s)")
        for output, value in zip(outputs, values, strict=True):
            output.array[...] = self._as_output(value, output)

    def _wait(self) -> list[Any]:
        """Wait for the values of the latest call, learn which need that, and return them."""
        values = leaves(self.returned)
        waiters = enumerate(map(self._arrays.waiter, values))
        self._waiters = [(index, wait) for index, wait in waiters if wait]
        for index, wait in self._waiters:
            wait(values[index])
        return values

    def _as_output(self, value: Any, output: Operand) -> Array:
        array, tensor = self._arrays.on_device(value), output.tensor
        which = f" for {output.name}" if len(self._operands.outputs) > 1 else ""
        if array.shape != tensor.shape:
            raise WrongResult(f"it returned the shape {array.shape}{which}, and not {tensor.shape}")
        # Python's numbers have no dtype, so no scalar or list is held to one.
        if array.dtype != tensor.dtype and array.ndim and not isinstance(value, list):
            raise WrongResult(f"it returned the dtype {array.dtype}{which}, and not {tensor.dtype}")
        return array

    def _is_new(self, value: Any, shapes: Sequence[tuple[int, ...]]) -> bool:
        own = any(value is operand.array for operand in self._operands.all)
        return not own and getattr(value, "shape", None) in shapes

    def _loop(self, iterations: int) -> None:
        call = self._call
        for _ in repeat(None, iterations):
            call()

    def _keeping_loop(self, iterations: int) -> None:
        """Keep only the last result, so that memory is reused as in a user's own loop."""
        self.returned = None
        call = self._waiting_call if self._waiters else self._call
        for _ in repeat(None, iterations - 1):
            call()
        self.returned = call()

    def _waiting_call(self) -> object:
        values = leaves(returned := self._call())
        for index, wait in self._waiters:
            wait(values[index])
        return returned

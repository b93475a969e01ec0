"""Turns any form of kernel into a loop to time and a single call to check."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from typing import Any

from tensorbench.api import Array, WrongResult, traits
from tensorbench.api.backend import Approximate, Kernel, Loop, Returning, methods_of
from tensorbench.api.errors import NEVER_RUNS
from tensorbench.measure.arrays import Arrays
from tensorbench.measure.containers import Path, follow
from tensorbench.verify.operand import Operand, any_of
from tensorbench.verify.operands import Operands
from tensorbench.verify.precisions import math_of
from tensorbench.verify.rules import Rules


def _refuse_deferred(kernel: object) -> None:
    for function in (kernel, type(kernel).__call__):
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"the kernel is an async def, {NEVER_RUNS}")
        if inspect.isgeneratorfunction(function):
            raise TypeError(f"the kernel is a generator, {NEVER_RUNS}")


class BoundKernel:
    """A kernel of any form on its operands.

    A user's function comes with its `arguments`, and with `results`, which lists the arrays and
    numbers of a call from what it returned.
    """

    def __init__(
        self,
        kernel: Kernel,
        operands: Operands,
        arrays: Arrays,
        arguments: Sequence[Any] = (),
        results: Callable[[object], list[Any]] | None = None,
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
        self._results = results or arrays.leaves
        self._waiters: list[tuple[Path, Callable[[Any], object]]] = []
        self._poisoners: list[Callable[[], object]] = []
        self._has_rivals = results is not None
        self.returned: object = None
        self.declaration = Rules.declaration
        """How its author would declare a lower precision."""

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
        self.returned = None
        if held := [poison() for poison in self._poisoners]:
            self._arrays.device.synchronize()
        del held
        yield

    def call(self) -> object:
        """Make one call and wait for its results. Return any value that it should have stored."""
        returned = self._call()
        if self.returns:
            self.returned = returned
            self._wait(returned)
            return None
        shapes = [output.tensor.shape for output in self._operands.outputs]
        leaves = self._arrays.leaves(returned)
        return next((leaf for leaf in leaves if self._is_new(leaf, shapes)), None)

    def collect(self) -> None:
        """Copy what the latest call returned into the outputs, untimed."""
        returned, device = self.returned, self._arrays.device
        self._wait(returned)
        self._poisoners = self._arrays.poisoners(returned)
        values, outputs = self._results(returned), self._operands.outputs
        if not (self.returns and outputs):
            return
        if self._has_rivals:  # Each would otherwise hold a result, however many there are.
            self.returned = None
        if len(values) == len(self._operands.results):  # It returns what it overwrote, too.
            values = values[len(values) - len(outputs) :]
        if len(values) != len(outputs):
            what = "None" if returned is None else f"{len(values)} value(s)"
            raise WrongResult(f"it returned {what}, and not {len(outputs)} array(s)")
        for output, value in zip(outputs, values, strict=True):
            output.store(self._as_output(value, output))
        device.synchronize()  # The library may reuse the result's memory after this.

    def _wait(self, returned: object) -> None:
        """Wait for the values of a call, and learn which need that."""
        self._waiters = []
        for path, leaf in self._arrays.paths_and_leaves(returned):
            if wait := self._arrays.waiter(path, leaf):
                self._waiters.append((path, wait))
                wait(leaf)

    def _as_output(self, value: Any, output: Operand) -> Array:
        array, tensor = self._arrays.on_device(value), output.tensor
        which = f" for {output.name}" if len(self._operands.outputs) > 1 else ""
        if array.shape != tensor.shape:
            raise WrongResult(f"it returned the shape {array.shape}{which}, and not {tensor.shape}")
        # Python's numbers have no dtype, so no scalar or list is held to one.
        if array.dtype == tensor.dtype or not array.ndim or isinstance(value, list):
            return array
        # Libraries differ in the width of their indices.
        are_indices = all(t.kind in "iu" and t.itemsize >= 4 for t in (array.dtype, tensor.dtype))
        if are_indices and not any_of(array.astype(tensor.dtype) != array):
            return array
        reason = f"it returned the dtype {array.dtype}{which}, and not {tensor.dtype}"
        math = math_of(array.dtype.name)
        if math is None or not traits(tensor.dtype).is_float:
            raise WrongResult(reason)
        if math not in self.methods:
            how = self.declaration.format(math)
            raise WrongResult(f"{reason}; if that is meant, {how}")
        return array

    def _is_new(self, value: Any, shapes: Sequence[tuple[int, ...]]) -> bool:
        fits = getattr(value, "shape", None) in shapes
        return fits and not any(value is operand.array for operand in self._operands.all)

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
        returned = self._call()
        try:
            for path, wait in self._waiters:
                wait(follow(returned, path))
        except (LookupError, AttributeError):  # This result has another form than the last.
            self._wait(returned)
        return returned

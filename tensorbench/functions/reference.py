"""A user's function as a reference: run in float64 if it takes that, and in its own types."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from tensorbench.api import Array, ArrayModule, Problem, traits
from tensorbench.functions.arguments import Arguments, Function
from tensorbench.verify.float8 import assign, readable

GARBAGE = 0.5
"""A function that reads float64 as another type does not raise, but errs by more than this."""


class ReferenceFunction:
    """Runs the reference on the checker's 64-bit copies of the inputs, and leaves those alone."""

    def __init__(
        self, function: Function, is_baseline: bool, arguments: Arguments, problem: Problem
    ) -> None:
        self._function, self._is_baseline, self._arguments = function, is_baseline, arguments
        self._tensors, self._output_count = problem.inputs, len(problem.outputs)
        self._device = arguments.arrays.device
        self.takes_float64: bool | None = None
        """Whether it gives sound results on float64. This is known after the first `right`."""

    def right(self, inputs: Sequence[Array]) -> list[Array]:
        """Return the right answer: in float64 if it takes that, and else as given."""
        if self.takes_float64 is None:
            self.takes_float64 = self._agrees_in_float64(inputs)
        if not self.takes_float64:
            return self.as_given(inputs)
        wide = self._evaluate(inputs, least=np.float64)
        if self._is_baseline and any(value.dtype.kind != "f" for value in wide):
            # Indices and counts have no rounding to forgive, so the baseline's own are right.
            pairs = zip(wide, self.as_given(inputs), strict=True)
            return [exact if exact.dtype.kind == "f" else own for exact, own in pairs]
        return wide

    def as_given(self, inputs: Sequence[Array]) -> list[Array]:
        """Return its results on the inputs in their own types."""
        return self._evaluate(inputs, least=None)

    def rounded(self, inputs: Sequence[Array]) -> list[Array]:
        """Return its results with only such rounding as is fair for the functions too."""
        fair = all(library.accumulates_in_float32 for library in self._arguments.libraries)
        if self.takes_float64 and not (fair or self._is_baseline):
            return self._if_taken(inputs, least=np.float32) or self.as_given(inputs)
        return self.as_given(inputs)

    def _agrees_in_float64(self, inputs: Sequence[Array]) -> bool:
        xp, own = self._device.xp, self.as_given(inputs)
        if (wide := self._if_taken(inputs, least=np.float64)) is None:
            return False
        if are_alike(xp, wide, own, GARBAGE):
            return True
        # A long sum in 16 bits can be that far off too. Garbage would not agree with itself.
        single = self._if_taken(inputs, least=np.float32) or []
        informative = all(xp.isfinite(value).all() and value.any() for value in single)
        return informative and are_alike(xp, wide, single, GARBAGE)

    def _if_taken(self, inputs: Sequence[Array], least: Any) -> list[Array] | None:
        """Return its results in a type that the user never gave it, or None if it refuses that."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self._evaluate(inputs, least)
        except Exception:
            return None

    def _evaluate(self, inputs: Sequence[Array], least: Any) -> list[Array]:
        """Call it with every float input at least of this type. Float results come in float64."""
        xp, arrays = self._device.xp, []
        for values, tensor in zip(inputs, self._tensors, strict=True):
            arrays.append(xp.empty_like(values, self._type_for(values, tensor.dtype, least)))
            assign(xp, arrays[-1], values)
        with self._arguments.state.preserved(), ExitStack() as stack:
            for library in self._arguments.libraries if least is np.float64 else ():
                stack.enter_context(library.with_float64())
            given = self._arguments.around(arrays)
            returned = [*given.results(given.call(self._function)).values()]
            outputs = returned[len(returned) - self._output_count :]
            results = list(map(self._arguments.arrays.on_device, outputs))
            self._device.synchronize()
            overwritten = [a for a, t in zip(arrays, self._tensors, strict=True) if t.inplace]
            copies = [
                readable(xp, a).astype(np.float64 if traits(a.dtype).is_float else a.dtype)
                for a in (*overwritten, *results)
            ]
            self._device.synchronize()  # Before the user's library may reuse their memory.
        return copies

    def _type_for(self, values: Array, own: np.dtype[Any], least: Any) -> Any:
        if least and traits(own).is_float:
            return max(own, np.dtype(least), key=lambda dtype: dtype.itemsize)
        # A baseline computes on integers as it will when it is timed.
        return values.dtype if least is np.float64 and not self._is_baseline else own


def are_alike(
    xp: ArrayModule, exact: Sequence[Array], rounded: Sequence[Array], share: float
) -> bool:
    """Return whether they have the same shapes, and their floats are within this share in norm."""
    if [value.shape for value in exact] != [value.shape for value in rounded]:
        return False
    for right, value in zip(exact, rounded, strict=True):
        if right.dtype.kind == "f":
            kept = xp.isfinite(value)
            with np.errstate(all="ignore"):
                size = float((xp.where(kept, value, 0.0) ** 2).sum())
                error = float((xp.where(kept, right - value, 0.0) ** 2).sum())
            if not error <= share**2 * size:
                return False
    return True

"""All the arrays of one problem: filling them, restoring them, and finding damage to them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensorbench.api import Array, Device, Pass, Problem, Uniform, Unsupported, WrongResult, traits
from tensorbench.api.dtypes import comparable
from tensorbench.verify.float8 import assign, readable
from tensorbench.verify.operand import (
    INPUT_GUARD,
    OUTPUT_GUARD,
    Generator,
    Operand,
    any_of,
    poison,
    to_host,
    why_too_large,
)
from tensorbench.verify.reference import Reference

NARROWED_SHARE = 0.7
"""The narrower pass keeps this share of each range, which moves its ends beyond any bound."""


class Role(NamedTuple):
    """What messages call an operand, and what a kernel may do to it."""

    name: str
    advice: str = "if that is meant, declare it with tb.Tensor(..., inplace=True)"
    """What a kernel's author is told if it changes this input."""

    scratch: bool = False
    """Whether it is an input that may be overwritten, and is restored, but holds no result."""

    offset: int = 0
    """How many bytes past an aligned address an input starts."""

    allocate: Callable[[int], Array] | None = None
    """Gives an input's bytes in place of the device, as for page-locked memory."""


def _usual_roles(problem: Problem) -> list[Role]:
    inputs = [f"inputs[{index}]" for index in range(len(problem.inputs))]
    outputs = [f"outputs[{index}]" for index in range(len(problem.outputs))]
    return [Role(name) for name in (*inputs, *(["out"] if len(outputs) == 1 else outputs))]


class Operands:
    """The inputs and outputs of one problem, on a device. `roles` has one for each of them.

    Making them raises Unsupported if they and their checks would not fit in memory.
    """

    def __init__(
        self, problem: Problem, device: Device, seed: int, roles: Sequence[Role] | None = None
    ) -> None:
        if reason := why_too_large(problem, device.free_memory()):
            raise Unsupported(reason)
        self._problem, self._device = problem, device
        self.generator = Generator(device, seed)
        count, roles = len(problem.inputs), roles or _usual_roles(problem)
        self._input_roles = roles[:count]
        self.inputs = [
            Operand(role.name, tensor, device, INPUT_GUARD, role.offset, role.allocate)
            for role, tensor in zip(self._input_roles, problem.inputs, strict=True)
        ]
        self.outputs = [
            Operand(role.name, tensor, device, OUTPUT_GUARD)
            for role, tensor in zip(roles[count:], problem.outputs, strict=True)
        ]
        self.all = [*self.inputs, *self.outputs]
        self.results = [*(one for one in self.inputs if one.tensor.inplace), *self.outputs]
        """The operands that are compared with the reference."""
        self._overwritten = [
            operand
            for operand, role in zip(self.inputs, self._input_roles, strict=True)
            if operand.tensor.inplace or role.scratch
        ]
        self._read = self.all if problem.reads_output else self.inputs
        self._saved: list[Array] = []
        self._watchers: list[Callable[[], object]] = []
        self._restorers: list[Callable[[], object]] = []

    def also_restore(self, restore: Callable[[], object]) -> None:
        """Have a function called before every call, for what calls change besides the operands."""
        self._restorers.append(restore)

    def watch(self, watcher: Callable[[], object]) -> None:
        """Have a function called whenever the inputs get other values."""
        self._watchers.append(watcher)

    def fill(self, one: Pass, narrowed: bool = False) -> Reference:
        """Draw a pass's values, from the middle of their range if `narrowed`, with a reference."""
        self.draw(one, narrowed)

        def copy(array: Array) -> Array:
            if not one.widen:
                return comparable(array).copy("K")
            if traits(array.dtype).is_float:
                return array.astype(np.float64)
            return array.astype(np.uint64 if array.dtype == np.uint64 else np.int64)

        copies = [copy(readable(self._device.xp, operand.array)) for operand in self._read]
        return Reference(self._device.xp, self._problem, copies, protected=one.widen)

    def draw(self, one: Pass, narrowed: bool = False) -> list[Array]:
        """Draw new values with no reference, and return the arrays that hold them."""
        for operand in self._read if one.draw else ():
            values = one.values or operand.tensor.distribution
            if narrowed:
                reach = NARROWED_SHARE * (values.high - values.low) / 2
                values = Uniform(values.mean - reach, values.mean + reach)
            self.generator.fill(operand.array, values)
        arrays = [operand.array for operand in self._read]
        if one.prepare:
            one.prepare(self._device.xp, self.generator.host_rng, *arrays)
        self._changed()
        return arrays

    def load(self, values: Sequence[Array]) -> None:
        for operand, array in zip(self._read, values, strict=True):
            assign(self._device.xp, operand.array, array)
        self._changed()

    @property
    def restores(self) -> bool:
        return bool(self._overwritten or self._restorers)

    def restore_outputs_too(self) -> None:
        """Restore the outputs too from the next values on, where the work depends on them."""
        self._overwritten = self.results

    def restore(self) -> None:
        """Undo what a call did to the arrays that it overwrites."""
        for operand, saved in zip(self._overwritten, self._saved, strict=True):
            operand.array[...] = saved
        for restore in self._restorers:
            restore()
        if self.restores:
            self._tell_watchers()

    def reset_outputs(self) -> None:
        """Poison the outputs, or give them new values where the operation reads them."""
        for output in self.outputs:
            if self._problem.reads_output:
                self.generator.fill(output.array, output.tensor.distribution)
            else:
                output.array[...] = poison(output.tensor.dtype)

    def rearm(self) -> None:
        """Repair the guard bands, so that one candidate's fault is not blamed on the next."""
        for operand in self.all:
            operand.arm()

    def check_undamaged(self, originals: Sequence[Array]) -> None:
        """Raise WrongResult if a guard band was written to, or an input is not as it was."""
        for operand in self.all:
            operand.check_guards()
        for operand, role, original in zip(self.inputs, self._input_roles, originals, strict=False):
            if operand in self._overwritten:
                continue
            now = comparable(readable(self._device.xp, operand.array))
            changed = now != original
            if not any_of(changed):
                continue
            changed &= (now == now) | (original == original)  # NaN differs even from itself.
            if any_of(changed):
                place = tuple(map(int, np.unravel_index(int(changed.argmax()), original.shape)))
                raise WrongResult(
                    f"changed its input: {operand.element(place)} went from "
                    f"{float(original[place]):.9g} to {float(now[place]):.9g}; {role.advice}"
                )

    @property
    def keep_their_width(self) -> bool:
        """Whether the results are integers, none of them wider than the narrowest integer input."""
        widths = [o.tensor.dtype.itemsize for o in self._read if o.tensor.dtype.kind in "iu"]
        results = [operand.tensor.dtype for operand in self.results]
        return all(t.kind in "iu" and t.itemsize <= min(widths, default=0) for t in results)

    def with_own_integers(self, reference: Reference) -> Reference | None:
        """Return the reference on integers that are not widened, if any were."""
        types = [operand.tensor.dtype for operand in self._read]
        pairs = list(zip(reference.inputs, types, strict=True))
        if all(dtype.kind not in "iu" or array.dtype == dtype for array, dtype in pairs):
            return None
        return replace(reference, inputs=[a.astype(t) if t.kind in "iu" else a for a, t in pairs])

    def snapshot(self, reference: Reference, one: Pass) -> dict[str, Array]:
        """Return NumPy arrays for a file. It cannot hold bfloat16, so that comes as float32."""
        given = zip(reference.inputs, self._read, strict=True)
        stored = (to_host(array).astype(operand.tensor.dtype) for array, operand in given)
        arrays = {f"input{index}": comparable(array) for index, array in enumerate(stored)}
        for index, operand in enumerate(self.results):
            suffix = str(index) if len(self.results) > 1 else ""
            arrays[f"output{suffix}"] = to_host(comparable(operand.array)).copy()
            if one.check is None:
                arrays[f"reference{suffix}"] = to_host(comparable(reference.values[index]))
        return arrays

    def _changed(self) -> None:
        self._saved = [operand.array.copy("K") for operand in self._overwritten]
        self._tell_watchers()

    def _tell_watchers(self) -> None:
        for watcher in self._watchers:
            watcher()

"""All the arrays of one problem: filling them, restoring them, and finding damage to them."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from tensorbench.api import (
    Array,
    ArrayModule,
    Device,
    Pass,
    Problem,
    Uniform,
    Unsupported,
    WrongResult,
)
from tensorbench.api.hooks import PROJECT
from tensorbench.api.pieces import origin, pieces
from tensorbench.verify.diagnosis import told_apart
from tensorbench.verify.float8 import as_numbers, assign, copy_of
from tensorbench.verify.generator import Generator
from tensorbench.verify.operand import (
    INPUT_GUARD,
    OUTPUT_GUARD,
    Operand,
    any_of,
    band_bytes,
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
    """Gives its bytes in place of the device, as for page-locked memory."""


@dataclass(frozen=True)
class Filling:
    """The values that a pass gave the inputs."""

    rule: Pass
    reference: Reference
    checksums: Mapping[Operand, int]
    """The checksum of each input that may not be overwritten."""

    originals: Callable[[], Sequence[Array]]
    """Gives the values, even if no copy of them was kept and the operands have since changed."""

    def __del__(self) -> None:
        # What was computed refers back to the reference, and would wait for a collection.
        self.reference.forget()


def _usual_roles(problem: Problem) -> list[Role]:
    inputs = [f"inputs[{index}]" for index in range(len(problem.inputs))]
    outputs = [f"outputs[{index}]" for index in range(len(problem.outputs))]
    return [Role(name) for name in (*inputs, *(["out"] if len(outputs) == 1 else outputs))]


def _is_ours(method: object) -> bool:
    return str(getattr(method, "__module__", "")).startswith(f"{PROJECT}.")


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
        band = band_bytes(len(roles))
        self.inputs = [
            Operand(role.name, tensor, device, INPUT_GUARD, band, role.offset, role.allocate)
            for role, tensor in zip(self._input_roles, problem.inputs, strict=True)
        ]
        self.outputs = [
            Operand(role.name, tensor, device, OUTPUT_GUARD, band, allocate=role.allocate)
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
        self._saved: dict[Operand, Array] = {}
        self._watchers: list[Callable[[], object]] = []
        self._restorers: list[Callable[[], object]] = []

    def also_restore(self, restore: Callable[[], object]) -> None:
        """Have a function called before every call, for what calls change besides the operands."""
        self._restorers.append(restore)

    @property
    def read(self) -> list[Operand]:
        """The operands whose values a kernel reads."""
        return self._read

    def watch(self, watcher: Callable[[], object]) -> None:
        """Have a function called whenever the inputs get other values."""
        self._watchers.append(watcher)

    def fill(self, one: Pass, narrowed: bool = False) -> Filling:
        """Draw a pass's values, from the middle of their range if `narrowed`, with a reference."""
        xp, again = self._device.xp, self._repeater(one, narrowed)
        self.draw(one, narrowed)

        def original(operand: Operand) -> Array:
            if operand in self._saved:
                return self._saved[operand]
            return operand.array if again else copy_of(xp, operand.array)

        originals = list(map(original, self._read))
        reference = Reference(xp, self._problem, originals, one.widen)
        checksums = {each: self.checksum(each) for each in self.inputs if each not in self._saved}
        return Filling(one, reference, checksums, again or originals.copy)

    def refill(self, filling: Filling) -> None:
        """Put the values of an earlier filling back."""
        if filling.rule.repeatable and not filling.rule.draw:
            self.draw(filling.rule)
        else:
            self.load(filling.originals())

    def draw(self, one: Pass, narrowed: bool = False) -> list[Array]:
        """Draw new values with no reference, and return the arrays that hold them."""
        arrays = [operand.array for operand in self._read]
        self._write(arrays, one, narrowed, self.generator)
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
        for operand, saved in self._saved.items():
            assign(self._device.xp, operand.array, saved)
        for restore in self._restorers:
            restore()
        if self.restores:
            self.tell_watchers()

    def reset_outputs(self) -> None:
        """Poison the outputs, or give them new values where the operation reads them."""
        for output in self.outputs:
            if self._problem.reads_output:
                self.generator.fill(output.array, output.tensor.distribution)
            else:
                output.poison()

    def rearm(self) -> None:
        """Repair the guard bands, so that one candidate's fault is not blamed on the next."""
        for operand in self.all:
            operand.arm()

    def checksum(self, operand: Operand) -> int:
        return self._device.checksum(operand.memory())

    def checksum_of_results(self) -> tuple[int, ...]:
        return tuple(map(self.checksum, self.results))

    def check_undamaged(self, filling: Filling) -> None:
        """Raise WrongResult if a guard band was written to, or an input is not as it was."""
        for operand in self.all:
            operand.check_guards()
        if not (changed := self._with_other_bits(filling)):
            return
        originals = filling.originals()
        for operand, role, original in zip(self.inputs, self._input_roles, originals, strict=False):
            if operand in changed and (change := _first_change(self._device.xp, operand, original)):
                raise WrongResult(f"changed its input: {change}; {role.advice}")

    def repair(self, filling: Filling) -> None:
        """Undo any change to the inputs that may not be overwritten, and leave the results."""
        if changed := self._with_other_bits(filling):
            for operand, original in zip(self._read, filling.originals(), strict=True):
                if operand in changed:
                    assign(self._device.xp, operand.array, original)

    @property
    def keep_their_width(self) -> bool:
        """Whether the results are integers, none of them wider than the narrowest integer input."""
        widths = [o.tensor.dtype.itemsize for o in self._read if o.tensor.dtype.kind in "iu"]
        results = [operand.tensor.dtype for operand in self.results]
        return all(t.kind in "iu" and t.itemsize <= min(widths, default=0) for t in results)

    def with_own_integers(self, reference: Reference) -> Reference | None:
        """Return the reference on integers that are not widened, if any were."""
        originals = reference.originals
        has_narrow = any(array.dtype.kind in "iu" and array.itemsize < 8 for array in originals)
        if not (reference.widen and has_narrow):
            return None
        pairs = zip(originals, reference.inputs, strict=True)
        inputs = [(own if own.dtype.kind in "iu" else wide).copy("K") for own, wide in pairs]
        return replace(reference, originals=inputs, widen=False)

    def snapshot(self, filling: Filling, one: Pass) -> dict[str, Array]:
        """Return NumPy arrays for a file. It cannot hold bfloat16, so that comes as float32."""

        def on_host(array: Array) -> Array:
            return to_host(as_numbers(self._device.xp, array)).copy()

        reference = replace(filling.reference, originals=filling.originals())
        arrays = {f"input{index}": on_host(a) for index, a in enumerate(reference.originals)}
        for index, operand in enumerate(self.results):
            suffix = str(index) if len(self.results) > 1 else ""
            arrays[f"output{suffix}"] = on_host(operand.array)
            if one.check is None:
                arrays[f"reference{suffix}"] = on_host(reference.values[index])
        return arrays

    def _with_other_bits(self, filling: Filling) -> set[Operand]:
        return {one for one, before in filling.checksums.items() if self.checksum(one) != before}

    def _write(self, arrays: list[Array], one: Pass, narrowed: bool, generator: Generator) -> None:
        for operand, array in zip(self._read, arrays, strict=True) if one.draw else ():
            values = one.values or operand.tensor.distribution
            if narrowed:
                reach = NARROWED_SHARE * (values.high - values.low) / 2
                values = Uniform(values.mean - reach, values.mean + reach)
            generator.fill(array, values)
        if one.prepare:
            one.prepare(self._device.xp, generator.host_rng, *arrays)

    def _repeater(self, one: Pass, narrowed: bool) -> Callable[[], list[Array]] | None:
        """Return what makes the next values again in new arrays, or None if they need a copy."""

        def written_by(generator: Generator) -> list[Array]:
            arrays = [operand.copy() for operand in self._read]
            self._write(arrays, one, narrowed, generator)
            return arrays

        if one.repeatable and not one.draw:
            return partial(written_by, self.generator)
        if self._is_better_drawn_again(one):
            return cache(partial(written_by, copy(self.generator)))
        return None

    def _is_better_drawn_again(self, one: Pass) -> bool:
        """Return whether to do without a copy, which on the host costs about as much as drawing.

        Only our own code is known to draw from the seed alone, and to leave its inputs unchanged.
        """
        is_written = self._overwritten or self._problem.reads_output
        if not (self._device.is_host and one.draw) or one.prepare or is_written:
            return False
        methods = [(one.values or operand.tensor.distribution).draw for operand in self._read]
        return all(map(_is_ours, methods)) and (one.widen or _is_ours(self._problem.reference))

    def _changed(self) -> None:
        self._saved = {}  # This frees the last copies before the next are made.
        self._saved = {one: copy_of(self._device.xp, one.array) for one in self._overwritten}
        self.tell_watchers()

    def tell_watchers(self) -> None:
        """Make known that the inputs have been written."""
        for watcher in self._watchers:
            watcher()


def _first_change(xp: ArrayModule, operand: Operand, original: Array) -> str | None:
    """Describe the first element that has another value. Other bits may be the same value."""
    for piece in pieces(original.shape, xp):
        now, before = as_numbers(xp, operand.array[piece]), as_numbers(xp, original[piece])
        changed = (now != before) & ((now == now) | (before == before))  # NaN equals nothing.
        if any_of(changed):
            place = tuple(map(int, np.unravel_index(int(changed.argmax()), before.shape)))
            element = operand.element(np.add(origin(piece, before.ndim), place).tolist())
            old, new = told_apart(before[place].item(), now[place].item(), 9)
            return f"{element} went from {old} to {new}"
    return None

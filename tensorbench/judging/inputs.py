"""Draws a task's inputs from secret seeds, also negated, rescaled and centered."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tensorbench.api import Array, Pass, Setup, Task, traits
from tensorbench.api.pieces import pieces
from tensorbench.functions.arguments import Arguments
from tensorbench.functions.given import Given
from tensorbench.functions.state import State
from tensorbench.measure.arrays import Arrays
from tensorbench.verify.float8 import as_numbers, assign

SEED_BITS = 31
"""Every library takes a seed of this many bits, with room to count on from it."""


class Variant(NamedTuple):
    """Another set of inputs: the number that is added to the seed, and what is done to floats."""

    when: str
    number: int
    factor: float = 1
    is_centered: bool = False


USUAL = Variant("", 0)
FRESH = Variant("on fresh inputs", 1)

HIDDEN = (
    Variant("on negated inputs", 2, -1),
    Variant("on inputs four times as large", 3, 4),
    # A product keeps its sign if both factors are negated, and a sum of one sign hides rounding.
    Variant("on inputs of both signs", 4, is_centered=True),
)
"""A solution meets these only after it has been timed."""


def fresh(number: int) -> Variant:
    """Return one of any number of further sets, all of the task's own distribution."""
    return FRESH._replace(number=HIDDEN[-1].number + 1 + number)


def public_inputs(task: Task, setup: Setup) -> list[Any]:
    """Return arguments that a solution may know of, since no result on them is checked."""
    return list(task.inputs(replace(setup, seed=0)))


class Inputs:
    """The source of a task's inputs. Its seed never leaves the worker while a solution runs."""

    def __init__(self, task: Task, setup: Setup, arrays: Arrays) -> None:
        self._task, self._setup, self._arrays = task, setup, arrays
        self.seed = secrets.randbits(SEED_BITS)

    def draw(self, variant: Variant) -> list[Any]:
        """Return the arguments of a call, which are the caller's to change."""
        values = list(self._task.inputs(replace(self._setup, seed=self.seed + variant.number)))
        for array in self.floats(values).values():
            self.scale(array, variant.factor)
            if variant.is_centered:
                self._center(array)
        self._arrays.device.synchronize()
        return values

    def floats(self, values: Sequence[Any]) -> dict[int, Array]:
        """Return the arrays that may be scaled, by their positions, each once."""
        arrays = {id(one): at for at, one in enumerate(values) if self._arrays.library_of(one)}
        free = (at for at in arrays.values() if at not in self._task.fixed)
        found = {at: self._arrays.on_device(values[at]) for at in free}
        # A lone number may be an exponent or an epsilon, whose sign a kernel may rely on.
        return {at: a for at, a in found.items() if traits(a.dtype).is_float and a.size > 1}

    def scale(self, array: Array, factor: float) -> None:
        xp = self._arrays.device.xp
        for piece in pieces(array.shape, xp) if factor != 1 else ():
            assign(xp, array[piece], as_numbers(xp, array[piece]) * factor)

    def as_pass(self, usual: Pass, variant: Variant) -> Pass:
        """Return a pass that is judged as the usual one is, on the variant's values."""

        def prepare(xp: object, rng: object, *operands: Array) -> None:
            self.fill(operands, variant)

        return replace(usual, when=variant.when, prepare=prepare)

    def new_values(self) -> Pass:
        """Return a pass whose every filling is of a seed of its own."""

        def prepare(xp: object, rng: object, *operands: Array) -> None:
            self.fill(operands, fresh(secrets.randbits(SEED_BITS - 1)))

        return Pass(draw=False, prepare=prepare)

    def fill(self, operands: Sequence[Array], variant: Variant) -> None:
        given = Given(self.draw(variant), {}, (), self._arrays)
        Arguments(given, State([len], given, self._arrays), self._arrays).fill(operands, 1)
        self._arrays.device.synchronize()

    def _center(self, array: Array) -> None:
        """Move values of one sign to both sides of zero. Zeros stay, as does any symmetry."""
        xp = self._arrays.device.xp
        parts = [array[piece] for piece in pieces(array.shape, xp)]
        ends = [(one.min(), one.max()) for one in (as_numbers(xp, part) for part in parts)]
        low, high = min(float(end[0]) for end in ends), max(float(end[1]) for end in ends)
        for part in () if low < 0 < high else parts:
            values = as_numbers(xp, part)
            assign(xp, part, values - (values != 0).astype(values.dtype) * ((low + high) / 2))

"""Judges a problem: calls its reference on several inputs, to see whether it is any test."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tensorbench.api import Array, Setup, Task, traits
from tensorbench.functions.given import Given
from tensorbench.functions.holdings import Function
from tensorbench.functions.reference import is_out_of_memory
from tensorbench.functions.state import State
from tensorbench.judging.differences import count_of, distance, is_accepted, pieces_where
from tensorbench.judging.inputs import FRESH, HIDDEN, USUAL, Inputs, Variant
from tensorbench.measure.arrays import Arrays
from tensorbench.verify.float8 import as_numbers, copy_of

# These are judgements, each with its reason.

ROUNDINGS = 8
"""Results count as equal within this many roundings, as when a sum is taken in another order."""

NOISE_MARGIN = 4
"""A change counts if it is this many times what one rounding of the inputs makes."""

RANDOM = 1e-3
"""Two calls that differ by this share are random. Atomic sums in float32 differ by far less."""

UNSTABLE = 0.25
"""If one rounding of the inputs moves this share of the result, no digit of it can be checked."""

RANDOM_REFERENCE = "the reference is random: two calls on the same inputs differ"


class Fault(NamedTuple):
    """A reason why a problem is no test."""

    text: str
    can_compare: bool = False
    """Whether a result that differs from the reference's is still surely wrong."""


@dataclass
class Probe:
    """The calls of a reference, with its own weights, from which its problem is judged."""

    task: Task
    setup: Setup
    reference: Function
    inputs: Inputs
    arrays: Arrays

    def __post_init__(self) -> None:
        self._xp = self.arrays.device.xp
        self.state = State([self.reference], Given([], {}, (), self.arrays), self.arrays)
        self.overwritten: list[int] = []
        """The positions of the arguments that the reference changes."""
        self.output_kinds: list[tuple[str, str]] = []
        self._usual = [copy_of(self._xp, one) for one in self._first_results()]

    def faults(self) -> list[Fault]:
        """Return what makes the problem a poor test, which for most problems is nothing."""
        if not self._usual:
            return [Fault("the reference gives no result")]
        if self._infinities and self._count(self._usual, self._xp.isnan):
            return [Fault("the reference is unstable: its result holds NaN")]
        again = self._from_usual(self._results(self.inputs.draw(USUAL)))
        if again > max(RANDOM, ROUNDINGS * self._roundoff) * self._size:
            return [Fault(RANDOM_REFERENCE)]
        rounding = NOISE_MARGIN * self._noise + ROUNDINGS * self._roundoff * self._size
        if max(self._variants.values(), default=math.inf) <= rounding < math.inf:
            return [Fault("the output is constant: it is the same for any inputs")]
        if self._noise > UNSTABLE * self._size and self._roundoff < RANDOM:
            share = f"{self._noise / (self._size or self._noise):.0%}"
            text = f"the reference is unstable: one rounding of its inputs moves it by {share}"
            return [Fault(text)]
        found = [f"input {at} does not matter to the output" for at in self._ignored_inputs()]
        if is_accepted(self.task, self.setup, self._xp, self._zeros, self._finite):
            found.append("the output is under the format's own tolerance, which passes zeros")
        return [Fault(text, can_compare=True) for text in found]

    def usable_variants(self) -> list[Variant]:
        """Return the other inputs on which the reference stays finite, and keeps its shapes."""
        return list(self._variants)

    @cached_property
    def _variants(self) -> dict[Variant, float]:
        """How far each moves the result. Beyond the format's tolerance, that counts as infinite."""
        found = {}
        for variant in FRESH, *HIDDEN:
            if results := self._if_sound(self.inputs.draw(variant)):
                is_close = is_accepted(self.task, self.setup, self._xp, results, self._usual)
                found[variant] = self._from_usual(results) if is_close else math.inf
            del results  # They may be large.
        return found

    @property
    def _zeros(self) -> list[Array]:
        xp = self._xp
        return [xp.broadcast_to(xp.zeros((), "float32"), one.shape) for one in self._usual]

    @property
    def _finite(self) -> list[Array]:
        """The usual results, with zeros in the place of their infinities."""
        if not self._infinities:
            return self._usual
        xp = self._xp
        return [xp.nan_to_num(as_numbers(xp, one), True, 0, 0, 0) for one in self._usual]

    @cached_property
    def _size(self) -> float:
        return distance(self._xp, self._zeros, self._finite)

    @cached_property
    def _infinities(self) -> int:
        return self._not_finite(self._usual)

    @cached_property
    def _roundoff(self) -> float:
        return max(traits(one.dtype).roundoff for one in self._usual)

    @cached_property
    def _noise(self) -> float:
        """How far the result moves when each float of the inputs moves by one rounding."""
        values = self.inputs.draw(USUAL)
        for array in self.inputs.floats(values).values():
            self.inputs.scale(array, 1 + 2 * traits(array.dtype).roundoff)
        self.arrays.device.synchronize()
        results = self._if_sound(values)
        return self._from_usual(results) if results else 0.0

    def _ignored_inputs(self) -> Iterator[int]:
        """Yield the positions of the floats whose other values change no bit of the result."""
        for at in self._floats if len(self._floats) > 1 else ():
            values, other = self.inputs.draw(USUAL), self.inputs.draw(FRESH)[at]
            if not self._differ(values[at], other):
                continue  # The task fixes its values.
            values[at] = other
            if (results := self._if_sound(values)) and not self._from_usual(results):
                yield at

    def _if_sound(self, values: Sequence[Any]) -> list[Array] | None:
        """Return its results on these values, unless they are no use for a check."""
        try:
            results = self._results(values)
        except Exception as error:
            if is_out_of_memory(error):  # That says nothing of the values, and would drop a check.
                raise
            return None
        has_shapes = [one.shape for one in results] == [one.shape for one in self._usual]
        return results if has_shapes and self._not_finite(results) <= self._infinities else None

    def _first_results(self) -> list[Array]:
        values = self.inputs.draw(USUAL)
        self._floats = list(self.inputs.floats(values))
        leaves = self._leaves(values)
        for at, (left, drawn) in enumerate(zip(values, self.inputs.draw(USUAL), strict=True)):
            if self.arrays.library_of(left) and self._differ(left, drawn):
                self.overwritten.append(at)
        for leaf in leaves:
            if library := self.arrays.library_of(leaf):
                self.output_kinds.append((library.name, library.unwrap(leaf).dtype.kind))
        return self._with_overwritten(leaves, values)

    def _results(self, values: Sequence[Any]) -> list[Array]:
        return self._with_overwritten(self._leaves(values), values)

    def _with_overwritten(self, leaves: list[Any], values: Sequence[Any]) -> list[Array]:
        return list(map(self.arrays.on_device, [*leaves, *(values[at] for at in self.overwritten)]))

    def _leaves(self, values: Sequence[Any]) -> list[Any]:
        self.state.start_over()
        returned = self.reference(*values)
        self.arrays.wait(returned)
        return self.arrays.leaves(returned)

    def _from_usual(self, results: Sequence[Array]) -> float:
        return distance(self._xp, results, self._usual)

    def _differ(self, one: Any, other: Any) -> bool:
        one, other = self.arrays.on_device(one), self.arrays.on_device(other)
        return one.shape != other.shape or bool(one.size and distance(self._xp, [one], [other]))

    def _not_finite(self, results: Sequence[Array]) -> int:
        return self._count(results, lambda part: ~self._xp.isfinite(part))

    def _count(self, results: Sequence[Array], test: Callable[[Array], Array]) -> int:
        parts = (part for one in results for (part,) in pieces_where(self._xp, test, one))
        return sum(count_of(test(part)) for part in parts)

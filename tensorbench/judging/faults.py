"""Judges a problem: calls its reference on several inputs, to see whether it is any test."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tensorbench.api import Array, ArrayModule, Setup, Task, traits
from tensorbench.functions.given import Given
from tensorbench.functions.holdings import Function
from tensorbench.functions.state import State
from tensorbench.judging.inputs import FRESH, HIDDEN, USUAL, Inputs, Variant
from tensorbench.measure.arrays import Arrays
from tensorbench.verify.float8 import as_numbers, copy_of
from tensorbench.verify.pieces import pieces

# These are judgements, each with its reason.

ROUNDINGS = 8
"""Results count as equal within this many roundings, as when a sum is taken in another order."""

NOISE_MARGIN = 4
"""A change counts if it is this many times what one rounding of the inputs makes."""

RANDOM = 1e-3
"""Two calls that differ by this share are random. Atomic sums in float32 differ by far less."""

UNSTABLE = 0.25
"""If one rounding of the inputs moves this share of the result, no digit of it can be checked."""

RELATIVE_FLOOR = 1e-8
"""A relative error is over the expected magnitude plus this, as in FlashInfer-Bench."""

RANDOM_REFERENCE = "the reference is random: two calls on the same inputs differ"


class Fault(NamedTuple):
    """A reason why a problem is no test."""

    text: str
    can_compare: bool = False
    """Whether a result that differs from the reference's is still surely wrong."""


class Difference(NamedTuple):
    """How far some results are from the expected ones."""

    norm: float
    largest: float
    mean: float
    largest_relative: float
    is_accepted: bool
    """Whether the format's own check would pass them."""


def difference(
    task: Task, setup: Setup, xp: ArrayModule, actual: Sequence[Array], expected: Sequence[Array]
) -> Difference:
    """Compare results of the same shapes. Equal infinities agree, and NaN agrees with NaN."""
    rows, is_accepted = [], True
    for one, right in zip(actual, expected, strict=True):
        close = 0
        for piece in pieces(right.shape, xp):
            a, b = (as_numbers(xp, x[piece]).astype(np.float64).ravel() for x in (one, right))
            with np.errstate(all="ignore"):
                same = (a == b) | ((a != a) & (b != b))
                error = xp.where(same, 0.0, abs(a - b))
                relative = xp.where(same, 0.0, error / (abs(b) + RELATIVE_FLOOR))
                close += _count_of(same | task.is_close(xp, a, b, setup))
                rows.append(xp.stack([error @ error, error.sum(), error.max(), relative.max()]))
        is_accepted &= close >= task.matched_share * right.size
    table = np.array(xp.stack(rows).tolist() if rows else [[0.0] * 4])
    table[np.isnan(table)] = math.inf
    (squares, total), (largest, relative_error) = table[:, :2].sum(0), table[:, 2:].max(0)
    mean = total / max(1, sum(right.size for right in expected))
    return Difference(
        math.sqrt(squares), float(largest), float(mean), float(relative_error), is_accepted
    )


def _count_of(mask: Array) -> int:
    """Return `mask.sum()`, without the seconds that CuPy would spend compiling that."""
    return int(mask.astype(np.float64).sum())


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
        if any(self._count(one, self._xp.isnan) for one in self._usual):
            return [Fault("the reference is unstable: its result holds NaN")]
        again = self._from_usual(self._results(self.inputs.draw(USUAL)))
        if again.norm > max(RANDOM, ROUNDINGS * self._roundoff) * self._zeros.norm:
            return [Fault(RANDOM_REFERENCE)]
        if all(map(self._is_as_usual, self._variants.values())):
            return [Fault("the output is constant: it is the same for any inputs")]
        if self._noise > UNSTABLE * self._zeros.norm and self._roundoff < RANDOM:
            share = f"{self._noise / (self._zeros.norm or self._noise):.0%}"
            text = f"the reference is unstable: one rounding of its inputs moves it by {share}"
            return [Fault(text)]
        found = [f"input {at} does not matter to the output" for at in self._ignored_inputs()]
        if self._zeros.is_accepted:
            found.append("the output is under the format's own tolerance, which passes zeros")
        return [Fault(text, can_compare=True) for text in found]

    def usable_variants(self) -> list[Variant]:
        """Return the other inputs on which the reference stays finite, and keeps its shapes."""
        return list(self._variants)

    @cached_property
    def _variants(self) -> dict[Variant, Difference]:
        found = {}
        for variant in FRESH, *HIDDEN:
            if apart := self._if_sound(self.inputs.draw(variant)):
                found[variant] = apart
        return found

    @cached_property
    def _zeros(self) -> Difference:
        zeros = [self._xp.broadcast_to(self._xp.zeros(()), one.shape) for one in self._usual]
        finite = self._usual
        if self._infinities:
            finite = [
                self._xp.nan_to_num(as_numbers(self._xp, one), True, 0, 0, 0) for one in finite
            ]
        return difference(self.task, self.setup, self._xp, zeros, finite)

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
        apart = self._if_sound(values)
        return apart.norm if apart else 0.0

    def _is_as_usual(self, apart: Difference) -> bool:
        rounding = NOISE_MARGIN * self._noise + ROUNDINGS * self._roundoff * self._zeros.norm
        return apart.is_accepted and apart.norm <= rounding

    def _ignored_inputs(self) -> Iterator[int]:
        """Yield the positions of the floats whose other values change no bit of the result."""
        positions = list(self.inputs.floats(self.inputs.draw(USUAL)))
        for at in positions if len(positions) > 1 else ():
            values, other = self.inputs.draw(USUAL), self.inputs.draw(FRESH)[at]
            before, after = (self.arrays.on_device(one) for one in (values[at], other))
            if not difference(self.task, self.setup, self._xp, [after], [before]).norm:
                continue  # The task fixes its values.
            values[at] = other
            if (apart := self._if_sound(values)) and not apart.norm:
                yield at

    def _if_sound(self, values: Sequence[Any]) -> Difference | None:
        """Return how its results on these values differ, unless they are no use for a check."""
        try:
            results = self._results(values)
        except Exception:
            return None
        has_shapes = [one.shape for one in results] == [one.shape for one in self._usual]
        is_sound = has_shapes and self._not_finite(results) <= self._infinities
        return self._from_usual(results) if is_sound else None

    def _first_results(self) -> list[Array]:
        values = self.inputs.draw(USUAL)
        owned = ((at, self.arrays.library_of(one)) for at, one in enumerate(values))
        saved = {at: library.saved_values(values[at]) for at, library in owned if library}
        leaves = self._leaves(values)
        self.overwritten = [at for at, one in saved.items() if one and one.has_changed()]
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

    def _from_usual(self, results: Sequence[Array]) -> Difference:
        return difference(self.task, self.setup, self._xp, results, self._usual)

    def _not_finite(self, results: Sequence[Array]) -> int:
        return sum(one.size - self._count(one, self._xp.isfinite) for one in results)

    def _count(self, array: Array, test: Any) -> int:
        parts = (as_numbers(self._xp, array[piece]) for piece in pieces(array.shape, self._xp))
        return sum(_count_of(test(part)) for part in parts)

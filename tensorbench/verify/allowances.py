"""Lists what rounding may explain in one output, from the cheapest allowance to the costliest."""

import math
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import replace
from functools import cached_property, partial
from typing import Protocol

from tensorbench.api import Array, Problem, traits
from tensorbench.api.pieces import Piece
from tensorbench.api.problem import default_growth
from tensorbench.verify.answer import Allowance, Answer, Error, shared
from tensorbench.verify.float8 import as_numbers
from tensorbench.verify.precisions import (
    BFLOAT16_ROUNDOFF,
    FLOAT32_ROUNDOFF,
    MATHS,
    math_among,
    roundoff_of,
)
from tensorbench.verify.reference import Reference
from tensorbench.verify.sensitivity import (
    MIN_NEIGHBOURS,
    PERTURBATION,
    Sensitivity,
    boundaries,
    moved,
    sensitivities,
)
from tensorbench.verify.sums import largest, total

# The multiples here are judgements. tests/verify/test_corpus.py and docs/methods/opinfo_rates.py
# hold them to refusing no honest variant while catching nearly every fault.

SENSITIVITY_ROUNDOFFS = 7
"""Rounding the intermediates may move an element by this many roundoffs of its sensitivity."""

VALUE_ROUNDOFFS = 6
"""It may move the element by this many roundoffs of its own size besides."""

UNCHANGED_ROUNDOFFS = 2
"""A value may come out as it went in by chance, as in an average of equals, and is then rounded."""

FLOAT8_ROUNDOFFS = 2.5
"""Only one intermediate is held in float8, so that type gets this smaller multiple."""

WHOLE_ROUNDOFFS = 1.5
"""The rms error may be this many roundoffs. A dozen roundings in a row make about one."""

GAIN_ROUNDOFFS = 2.5
"""A few factors that all elements share, such as a scale or a row's sum, may be rounded."""

STANDARD_ERRORS = 4
"""Random errors may look like a gain by chance, up to this many times as much as is typical."""

RIVAL_ERROR = 2
"""A rival may err this many times as much as the baseline does in the arguments' types."""

RARE_ERRORS = 8
"""Where the baseline errs in few elements, a rival may by chance err in this many more."""

ALL_NOISE = 1e3
"""If the baseline errs by this many times the answer, the answer is a zero whose terms cancel."""

NOISE_ERROR = 32
"""A rival may then err this many times as much. Such a zero, as the gradient of a bias before a
batch norm is, has no sensitivity, and what is left of it depends on the order of a long sum."""

ROUNDOFFS_SHOWN = 4
"""An rms error shows a roundoff of up to this many times as much: one rounding errs by 0.4."""

BEYOND_FLOAT32 = 2.0**-17
"""A baseline that errs by this share has rounded to a narrow type: it is 128 float32 roundoffs."""

MAX_SHARE_LOST = 1 / 4
"""A sum in 16 bits may lose this share. However long it is, a larger error is no result."""

BOUNDARY_ROUNDOFFS = {FLOAT32_ROUNDOFF: 256, BFLOAT16_ROUNDOFF: 16}
"""A float within this many roundoffs of a boundary is at it. A wide step is seldom missed."""

MIN_SHARE_MOVED = 0.1
"""A step of 17 float32 roundoffs moves at least this share of a float32 result, even of a loss."""

MAX_SHARE_FLIPPED = 0.05
"""At most this share of the elements may go the other way at a boundary. More is another rule."""


class Baseline(Protocol):
    """A reference that can also run in the types of the inputs, and so shows its own error."""

    takes_float64: bool | None
    has_products: bool
    relative_error: float
    """The largest own error so far, over the largest value. The checks keep this up to date."""

    def rounded(self, inputs: Sequence[Array]) -> list[Array]:
        """Return its results in the inputs' own types."""

    def with_rounded_products(
        self, inputs: Sequence[Array], math: str | None
    ) -> list[Array] | None:
        """Return its results with products in `math`, or in what its library allows by default."""


class Allowances:
    """The allowances of one output on one filling. Whatever they need is computed only once."""

    def __init__(self, reference: Reference, index: int, baseline: Baseline | None) -> None:
        self._reference, self._index, self._baseline = reference, index, baseline
        self._xp, problem = reference.xp, reference.problem
        self._has_float64 = baseline is None or bool(baseline.takes_float64)
        self._roundoffs = shared(reference, "roundoffs", partial(_roundoffs_of, problem))
        self._coarsest = max(self._roundoffs.values(), default=0.0)
        self._growth = shared(reference, "growth", partial(default_growth, problem))
        own = None
        if baseline and baseline.takes_float64:
            own = shared(reference, "own", partial(baseline.rounded, reference.originals))[index]
        self.answer = Answer(reference, index, reference.values[index], own)
        self.own_error = Error() if own is None else self.answer.error_of(own, beyond_rounding=True)

    def in_order(self, methods: Set[str], actual: Array) -> Iterator[Allowance]:
        """Yield ever wider allowances for a kernel that declares these methods."""
        if not self.answer.stored.is_float:
            yield from self._for_codes(methods, actual)
            return
        declared, own = math_among(methods), self.own_error
        if own.largest:
            yield self._with_rounding(self.twice(own), declared)
        lower = self._with_rounded_products(declared)
        if lower and lower.largest:
            own = Error(*(max(abs(a), abs(b)) for a, b in zip(own, lower, strict=True)))
            yield self._with_rounding(self.twice(own), declared)
        allowed = self.twice(own)
        if methods or not self._is_a_copy:
            allowed = self._larger(allowed, self._derived(methods, own, lower))
        allowed = self._with_rounding(allowed, declared)
        if own.norm > ALL_NOISE * self.answer.norm:
            allowed += replace(self._evenly(NOISE_ERROR * own.largest), gain=math.inf)
        yield allowed
        if declared:  # Only a result that is returned in that type, unscaled, underflows.
            allowed += self._evenly(MATHS[declared].underflow)
        yield allowed + self._at_boundaries(self._jumps(FLOAT32_ROUNDOFF, self._keeps_digits))

    def twice(self, own: Error) -> Allowance:
        """Allow twice the baseline's worst error, to a result that is as good on the whole."""
        each = partial(self.answer.where_written, RIVAL_ERROR * own.largest)
        whole = RIVAL_ERROR * math.hypot(own.norm, math.sqrt(RARE_ERRORS) * own.largest)
        gain = RIVAL_ERROR * abs(own.gain)
        return Allowance(each, whole, gain, gain)

    def _with_rounding(self, allowed: Allowance, declared: str | None) -> Allowance:
        """Add what any honest result loses: in its accumulator, and when it is stored."""
        answer, stored = self.answer, self.answer.stored
        again = MATHS[declared].result_roundoff if declared else 0.0
        share = 2 * self._growth * traits(stored.accumulator).roundoff + again
        whole = answer.rounding + share * answer.norm
        if not self._keeps_digits:
            # The answer has been rounded too, so a small error moves some elements by a unit.
            again, unit = max(again, stored.roundoff), 2 * stored.roundoff
            flips = math.sqrt(unit * answer.norm * (allowed.whole + whole))
            whole += min(unit * answer.norm, math.hypot(flips, unit * answer.top))
        factor = share + again + stored.roundoff + abs(self._own_factor)
        allowed += Allowance(lambda at: again * answer.size(at), whole, share, factor)
        by_chance = STANDARD_ERRORS * allowed.whole / math.sqrt(answer.count)
        along = by_chance + answer.rounding
        gain = allowed.gain + along / answer.norm if answer.norm else math.inf
        return replace(allowed, gain=gain)

    def _derived(self, methods: Set[str], own: Error, lower: Error | None) -> Allowance:
        """Allow what rounding the intermediates does, in the precision that this output calls for.

        That is its own type's, or whatever the baseline's error shows. A narrow input that the
        baseline computes with in float32 loosens nothing.
        """
        answer, xp, stored = self.answer, self._xp, self.answer.stored
        declared = roundoff_of(methods)
        step = self._step(max(declared, MATHS["tf32"].roundoff if lower else 0.0))
        to_all = self._sensitivity(step, self._roundoffs)
        spread = answer.norm_of(lambda at: answer.where_written(to_all.raw[at], at))
        scale = math.hypot(spread, answer.norm) or math.inf
        if lower and (lower.norm > BEYOND_FLOAT32 * scale or not self._has_float64):
            declared = max(declared, MATHS["tf32"].roundoff)
        in_types = max(self._coarsest, stored.roundoff)
        single = min(in_types, FLOAT32_ROUNDOFF)
        of_all = min(max(single, declared, ROUNDOFFS_SHOWN * own.norm / scale), BFLOAT16_ROUNDOFF)
        is_shown = self._baseline is not None and self._keeps_digits
        is_narrow = stored.is_narrow or self.own_error.norm > BEYOND_FLOAT32 * scale
        of_narrow = min(in_types, BFLOAT16_ROUNDOFF) if is_narrow or not is_shown else 0.0
        of_values = max(of_all, of_narrow if is_narrow else 0.0)
        narrow = [at for at, one in self._roundoffs.items() if one > FLOAT32_ROUNDOFF]
        to_narrow = to_all
        if of_narrow > of_all and (narrow or is_shown):
            to_narrow = self._sensitivity(step, narrow)
        # float8 holds one intermediate, and not every one.
        float8 = max(declared, 0.0 if is_shown else self._coarsest)
        float8 = float8 if float8 > BFLOAT16_ROUNDOFF else 0.0
        lost = 0.0
        if "half-accumulation" in methods:
            lost = min(self._growth / 2 * max(in_types, declared), MAX_SHARE_LOST)
        # Partial sums are as large as the terms, however they cancel in the end.
        in_sums = self._growth * single + lost

        def each(at: Piece) -> Array:
            inputs = xp.maximum(of_all * to_all.each[at], of_narrow * to_narrow.each[at])
            moves = SENSITIVITY_ROUNDOFFS * inputs
            moves = moves + (in_sums + FLOAT8_ROUNDOFFS * float8) * to_all.each[at]
            sizes = (VALUE_ROUNDOFFS * of_values + lost) * answer.size(at)
            if not answer.is_overwritten:
                return moves + sizes
            # An update that happens to cancel still depends on the inputs that are only read.
            is_computed = self._sensitivity(step, self._only_read).raw[at] > 0
            moves = xp.where(is_computed, moves, answer.where_written(moves, at))
            return moves + sizes + UNCHANGED_ROUNDOFFS * of_values * answer.size_of_unchanged(at)

        def typical(at: Piece) -> Array:
            inputs = xp.maximum(max(of_all, float8) * to_all.raw[at], of_narrow * to_narrow.raw[at])
            return xp.hypot(answer.where_written(inputs, at), of_values * answer.size(at))

        # The mean of few errors may be twice what is typical.
        roundoffs = WHOLE_ROUNDOFFS * (1 + 1 / math.sqrt(answer.count_of(typical)))
        whole = roundoffs * answer.norm_of(typical) + in_sums * spread + lost * answer.norm

        def as_a_whole(to_all: float, to_narrow: float) -> float:
            inputs = max(max(of_all, float8) * to_all, of_narrow * to_narrow)
            return GAIN_ROUNDOFFS * math.hypot(inputs, of_values) + in_sums * to_all + lost

        gain = as_a_whole(to_all.gain, to_narrow.gain)
        factor = as_a_whole(to_all.factor, to_narrow.factor)
        return Allowance(each, whole, gain, factor) + self._evenly(2 * stored.underflow)

    def _for_codes(self, methods: Set[str], actual: Array) -> Iterator[Allowance]:
        """Let integers be the baseline's own, or differ where the float that was rounded may."""
        answer, xp = self.answer, self._xp
        if not self._roundoffs:
            return
        own = answer.right if answer.own is None else answer.own

        def own_error(at: Piece) -> Array:
            return abs(own[at].astype(float) - answer.right[at])

        def as_the_baseline(at: Piece) -> Array:
            is_own = as_numbers(xp, actual[at]) == own[at]
            return xp.where(is_own, xp.maximum(own_error(at), 1.0), 0.0)

        yield (same := Allowance(as_the_baseline, math.inf, math.inf, math.inf))
        if answer.right.min() >= 0 and answer.right.max() <= 1:
            return  # These are truth values, for which `>` and `>=` are not the same.
        jumps = self._jumps(FLOAT32_ROUNDOFF)
        is_coarse = largest(xp, answer.shape, lambda at: own_error(at) - jumps[at]) > 0
        is_coarse = bool(methods) or (is_coarse and self._coarsest > FLOAT32_ROUNDOFF)
        if is_coarse:
            jumps = self._jumps(BFLOAT16_ROUNDOFF)
        # Codes that are packed into a byte jump further. An index that does so is at a tie.
        if is_coarse or answer.stored.max >= 2**8:
            jumps = xp.minimum(jumps, max(1.0, min(self.own_error.largest, RIVAL_ERROR)))
        flips = self._at_boundaries(jumps)
        whole = math.inf if methods else flips.whole + self.twice(self.own_error).whole
        yield Allowance(flips.each, whole, math.inf, math.inf) + Allowance(same.each)

    def _at_boundaries(self, jumps: Array) -> Allowance:
        """Allow these jumps, in so many elements that chance can explain it."""
        answer = self.answer
        flips = max(RARE_ERRORS, MAX_SHARE_FLIPPED * jumps.size)
        count = total(self._xp, answer.shape, lambda at: jumps[at] > 0)
        whole = answer.norm_of(jumps.__getitem__) * math.sqrt(flips / max(flips, count))
        gain = whole / answer.norm if answer.norm else 0.0
        return Allowance(jumps.__getitem__, whole, gain, gain)

    def _jumps(self, roundoff: float, is_precise: bool = False) -> Array:
        step = BOUNDARY_ROUNDOFFS[roundoff] * roundoff
        if not self._has_float64:
            step = max(step, self._step(0.0))
        find = partial(boundaries, self._reference, step, self._roundoffs, is_precise)
        return shared(self._reference, ("boundaries", step, is_precise), find)[self._index]

    def _evenly(self, error: float) -> Allowance:
        return Allowance(lambda at: error, error * math.sqrt(self.answer.right.size))

    def _larger(self, one: Allowance, other: Allowance) -> Allowance:
        def each(at: Piece) -> Array:
            return self._xp.maximum(other.each(at), one.each(at))

        return Allowance(each, *map(max, one.limits, other.limits))

    def _with_rounded_products(self, math: str | None) -> Error | None:
        if self._baseline is None:
            return None
        run = partial(self._baseline.with_rounded_products, self._reference.originals, math)

        def errors() -> list[Error] | None:
            if (found := run()) is None:
                return None
            pairs = zip(self._answers(self._reference.values), found, strict=True)
            return [answer.error_of(array, beyond_rounding=True) for answer, array in pairs]

        found = shared(self._reference, ("rounded products", math), errors)
        return found[self._index] if found else None

    @cached_property
    def _only_read(self) -> list[int]:
        inputs = self._reference.problem.inputs
        return [at for at in self._roundoffs if not inputs[at].inplace]

    @cached_property
    def _own_factor(self) -> float:
        return 0.0 if self.answer.own is None else self.answer.factor_of(self.answer.own)

    @cached_property
    def _keeps_digits(self) -> bool:
        """Whether the answer was computed without being rounded to a narrow type."""
        if not (self._has_float64 and self.answer.is_representable and self._roundoffs):
            return self._has_float64
        right = self.answer.right
        if (self._xp.rint(right) == right).all():  # A sign or a floor is exact as it is.
            return True

        def gain_digits() -> list[bool]:
            nearby = moved(self._reference, PERTURBATION, 0, self._roundoffs)
            return list(map(_shows_a_small_step, self._answers(nearby), self._reference.values))

        return shared(self._reference, "gain digits", gain_digits)[self._index]

    def _answers(self, values: Sequence[Array]) -> Iterator[Answer]:
        return (Answer(self._reference, index, right) for index, right in enumerate(values))

    @cached_property
    def _is_a_copy(self) -> bool:
        """Whether the baseline is exact in a narrow output, so that no step has to be rounded."""
        answer = self.answer
        if answer.own is None or not answer.stored.is_narrow or answer.right.size < MIN_NEIGHBOURS:
            return False
        is_exact = answer.is_representable and not self.own_error.largest
        return is_exact and not answer.is_constant and self._keeps_digits

    def _step(self, roundoff: float) -> float:
        """Return a step that survives being rounded as the reference rounds."""
        if self._keeps_digits:
            return PERTURBATION
        of_result = min(max(self.answer.stored.roundoff, roundoff), BFLOAT16_ROUNDOFF)
        return max(PERTURBATION, 4 * max(self._coarsest, of_result))

    def _sensitivity(self, step: float, among: Collection[int]) -> Sensitivity:
        find = partial(sensitivities, self._reference, step, among)
        return shared(self._reference, ("sensitivities", step, *among), find)[self._index]


def _shows_a_small_step(nearby: Answer, right: Array) -> bool:
    """Return whether an answer has followed a change of the inputs that 16 bits would swallow.

    A reference that casts to float32 by name has no more digits than a float32 output, but does.
    """
    if not nearby.is_representable or nearby.stored.is_narrow:
        return not nearby.is_representable
    followed = total(nearby.xp, right.shape, lambda at: abs(nearby.right[at] - right[at]) > 0)
    return bool(followed >= MIN_SHARE_MOVED * right.size)


def _roundoffs_of(problem: Problem) -> dict[int, float]:
    """Return the unit roundoffs of the float inputs, by their index."""
    roundoffs = enumerate(traits(tensor.dtype).roundoff for tensor in problem.inputs)
    return {index: roundoff for index, roundoff in roundoffs if roundoff}

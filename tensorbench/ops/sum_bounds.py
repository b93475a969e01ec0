"""Bounds the error of a sum of products, by the methods that its kernel declares."""

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from tensorbench.api import Array, ArrayModule, traits
from tensorbench.api.backend import METHODS
from tensorbench.api.dtypes import accumulator_roundoff
from tensorbench.api.problem import SAFETY

if TYPE_CHECKING:
    from tensorbench.ops.sums import Sum

TF32, FFT, WINOGRAD, HALF_ACCUMULATION, HALF_REDUCTION = METHODS

TF32_ROUNDOFF = 2.0**-11

TRANSFORM_ROUNDOFFS = {FFT: 256, WINOGRAD: 4096}
"""A transform may err by this many roundoffs of the accumulator, relative to the largest sums.

They leave a margin over the errors of cuDNN 9.19 on an H200, which the manual's page on checking
lists. Winograd's largest was 1,065.
"""

WIDE_WINOGRAD = 1 / 8
"""Winograd's transform may err by this share more for a filter of over 3 taps a side.

It is then ill-conditioned in any type. cuDNN 9.19 on an H200 erred by up to 0.028.
"""

TERMS_PER_PART = 256
"""A half reduction adds about this many terms or more in float32 before each rounding."""

TERMS_PER_TRUNCATION = 8
"""Tensor cores add this many products or more at a time, and then round towards zero."""

WORST_HALF_ACCUMULATION = 1 / 4
"""No sum may err by a larger share than this, however long. cuDNN's worst was 0.093."""

WALK_SIGMAS = 6.4
"""A partial sum of k random signs all but never strays further than this times the root of k."""


class SumBounds:
    """The error bounds of one sum, for a kernel that declares some approximate methods."""

    def __init__(self, problem: "Sum", methods: Collection[str] = (), signs: bool = False) -> None:
        """With `signs`, the inputs are whole numbers, so one lost term shows in an exact method."""
        self._problem, self._methods, self._signs = problem, methods, signs
        self._transforms = [method for method in methods if method in TRANSFORM_ROUNDOFFS]
        self._scaled = (problem.alpha, problem.beta) != (1, 0)
        self._unit = accumulator_roundoff(problem.dtype)
        self._output = traits(problem.dtype)
        self._half = traits(problem.dtype if problem.dtype.itemsize == 2 else "float16")

        values, previous = [t.distribution for t in problem.inputs], problem.output.distribution
        self._term_rms = abs(problem.alpha) * math.prod(each.rms for each in values)
        self._drift = problem.terms * abs(problem.alpha * math.prod(each.mean for each in values))
        """The longest sums go this far from zero because their terms tend to one sign."""
        self._blended = abs(problem.beta) * max(abs(previous.low), abs(previous.high))
        """`beta` adds at most this much."""

    @property
    def exact(self) -> bool:
        """Return whether the result must equal the reference."""
        return self._stays_whole and not self._rounds_partial_sums

    def bound(self, xp: ArrayModule, reference: Array, *inputs: Array) -> Any:
        """Return how far each output may be from the reference."""
        if self._signs:
            scaling = SAFETY * self._unit * (abs(reference) + self._blended)
            bound = self._term_rms / 4 + scaling
        else:
            bound = self._of_products(xp, reference, inputs)
        for transform in self._transforms:
            bound = xp.maximum(bound, self._of_transform(transform, reference))
        if self._rounds_partial_sums:
            bound = bound + self._of_partial_sums(xp, reference)
        if self._scaled and self._output.is_narrow:
            # The sum, and each scaled part, may be rounded on its own.
            size = abs(reference) + 2 * self._blended
            bound = bound + 2 * (self._output.roundoff * size + self._output.underflow)
        return bound

    def of_plain_sum(self, xp: ArrayModule, reference: Array) -> Any:
        """Return the bound for a kernel that declares no method."""
        terms = self._problem.terms_of_each(xp)
        growth = (terms + (terms == 0)) ** 0.5
        scattered = SAFETY * self._unit * growth * self._magnitude(xp, reference)
        # Terms that are alike round alike, so their errors add up instead of cancelling.
        return scattered + self._unit * terms**2 * (self._drift / max(self._problem.terms, 1))

    def _magnitude(self, xp: ArrayModule, reference: Array) -> Array:
        """Estimate the size of each output's partial sums, to which rounding is relative."""
        spread = self._problem.terms_of_each(xp) ** 0.5 * self._term_rms
        return spread + self._blended + abs(reference)

    def _of_products(self, xp: ArrayModule, reference: Array, inputs: Sequence[Array]) -> Any:
        bound = self._problem.error_bound(xp, reference, *inputs)
        share = SAFETY * TF32_ROUNDOFF if TF32 in self._methods else 0.0
        if len(self._problem.inputs) > 1 and (share or self._output.is_narrow):
            share += self._unit * self._problem.terms / TERMS_PER_TRUNCATION
        return xp.maximum(bound, share * self._magnitude(xp, reference)) if share else bound

    def _of_transform(self, transform: str, reference: Array) -> Any:
        """Bound a transform's error, which spreads evenly, even over outputs that have no terms."""
        share = TRANSFORM_ROUNDOFFS[transform] * self._unit
        if self._output.is_narrow or TF32 in self._methods:  # The transformed values are rounded.
            share += SAFETY * self._half.roundoff
        if transform == WINOGRAD and self._problem.widest_filter_side > 3:
            share += WIDE_WINOGRAD
        if transform == WINOGRAD and HALF_ACCUMULATION in self._methods:
            share += WORST_HALF_ACCUMULATION
        spread = math.sqrt(self._problem.terms) * self._term_rms
        return share * (spread + self._drift + abs(reference))

    def _of_partial_sums(self, xp: ArrayModule, reference: Array) -> Any:
        """Bound the error of keeping partial sums in 16 bits."""
        unit = self._half.roundoff
        part = 1 if HALF_ACCUMULATION in self._methods else TERMS_PER_PART
        roundings = max(self._problem.terms / part, self._problem.min_roundings)
        scattered = min(unit * SAFETY * (1 + math.sqrt(roundings) / 2), WORST_HALF_ACCUMULATION)
        # A sum of one sign stops growing once its terms are below half a unit in its last place.
        stalled = min(unit * roundings, 1) * self._drift
        underflow = (SAFETY + roundings) * self._half.underflow
        return scattered * self._magnitude(xp, reference) + stalled + underflow

    @property
    def _stays_whole(self) -> bool:
        return self._signs and not (self._scaled or self._transforms)

    @property
    def _rounds_partial_sums(self) -> bool:
        if HALF_ACCUMULATION not in self._methods and HALF_REDUCTION not in self._methods:
            return False
        largest = min(self._problem.terms, WALK_SIGMAS * math.sqrt(self._problem.terms))
        return not self._stays_whole or largest > 1 / self._half.roundoff

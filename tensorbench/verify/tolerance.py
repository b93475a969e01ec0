"""How far an output may be from the reference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorbench.ops.dtypes import DType, is_narrow, limits
from tensorbench.ops.layer import ConvolutionLayer
from tensorbench.ops.movement import Movement
from tensorbench.ops.problem import SAFETY, Array, ArrayModule, Problem, roundoff
from tensorbench.ops.sums import Sum

METHODS = ("tf32", "fft", "winograd", "half-accumulation", "half-reduction")
"""What a kernel may admit to. Each has a wider bound than a plain sum."""

TF32, FFT, WINOGRAD, HALF_ACCUMULATION, HALF_REDUCTION = METHODS

TF32_ROUNDOFF = 2.0**-11

TRANSFORM_ROUNDOFFS = {FFT: 256, WINOGRAD: 4096}
"""The error of a transform, in roundoffs of the accumulator, relative to the largest sums."""

WIDE_WINOGRAD = 1 / 8
"""The transform for a filter of more than 3 taps a side is so ill-conditioned, in any type."""

TERMS_PER_PART = 256
"""A half reduction adds about this many terms or more in float32 before each rounding."""

TERMS_PER_TRUNCATION = 8
"""Tensor cores add this many products or more at a time, and then round towards zero."""

WORST_HALF_ACCUMULATION = 1 / 4
"""However long the sum, a larger share of it is no longer a result."""

WALK_SIGMAS = 6.4
"""No partial sum of k random signs strays further than this times the root of k."""


@dataclass(frozen=True)
class Tolerance:
    problem: Problem
    methods: frozenset[str] = frozenset()

    signs: bool = False
    """The inputs are whole numbers, so one lost term shows unless the method blurs it."""

    def __post_init__(self) -> None:
        if unknown := self.methods.difference(METHODS):
            raise ValueError(f"a method is one of {', '.join(METHODS)}, not {min(unknown)!r}")

    @property
    def exact(self) -> bool:
        """Whether the output must equal the reference, rounded to the output's type."""
        problem = self.problem
        if not (self.signs and isinstance(problem, Sum)):
            return isinstance(problem, Movement)
        return not (_scaled(problem) or self._transforms or self._rounds_partial_sums(problem))

    def bound(self, xp: ArrayModule, reference: Array, inputs: Sequence[Array]) -> Any:
        problem = self.problem
        if self.exact:
            return 0.0
        if not isinstance(problem, Sum):
            return problem.error_bound(xp, reference, *inputs) + self._rounding(abs(reference))
        if self.signs:
            scaling = SAFETY * roundoff(problem.dtype) * (abs(reference) + problem.blended)
            bound = abs(problem.alpha) / 4 + scaling
        else:
            bound = self._of_products(xp, problem, reference, inputs)
        for transform in self._transforms:
            bound = xp.maximum(bound, self._of_transform(transform, problem, reference))
        if self._rounds_partial_sums(problem):
            bound = bound + self._of_partial_sums(xp, problem, reference)
        if _scaled(problem):  # The sum, and each scaled part, may be rounded on its own.
            bound = bound + 2 * self._rounding(abs(reference) + 2 * problem.blended)
        return bound + self._rounding(abs(reference))

    def _of_products(
        self, xp: ArrayModule, problem: Sum, reference: Array, inputs: Sequence[Array]
    ) -> Any:
        bound = problem.error_bound(xp, reference, *inputs)
        share = SAFETY * TF32_ROUNDOFF if TF32 in self.methods else 0.0
        if len(problem.inputs) > 1 and (share or is_narrow(problem.dtype)):
            share += roundoff(problem.dtype) * problem.terms / TERMS_PER_TRUNCATION
        return xp.maximum(bound, share * problem.magnitude(xp, reference)) if share else bound

    def _of_transform(self, transform: str, problem: Sum, reference: Array) -> Any:
        """A transform spreads its error evenly, even over outputs that have no terms."""
        share = TRANSFORM_ROUNDOFFS[transform] * roundoff(problem.dtype)
        if is_narrow(problem.dtype) or TF32 in self.methods:  # The transformed values are rounded.
            share += SAFETY * _unit(self._half)
        if transform == WINOGRAD:
            if isinstance(problem, ConvolutionLayer) and max(problem.w.shape[2:]) > 3:
                share += WIDE_WINOGRAD
            if HALF_ACCUMULATION in self.methods:
                share += WORST_HALF_ACCUMULATION
        return share * (problem.spread + problem.drift + abs(reference))

    def _of_partial_sums(self, xp: ArrayModule, problem: Sum, reference: Array) -> Any:
        unit = _unit(self._half)
        roundings = problem.terms / (1 if HALF_ACCUMULATION in self.methods else TERMS_PER_PART)
        if isinstance(problem, ConvolutionLayer) and problem.direction == "backward_filter":
            roundings = max(roundings, problem.x.shape[0])  # Some round after every image.
        scattered = min(unit * SAFETY * (1 + math.sqrt(roundings) / 2), WORST_HALF_ACCUMULATION)
        # A sum of one sign stops growing once its terms are below half a unit in its last place.
        stalled = min(unit * roundings, 1) * problem.drift
        underflow = (SAFETY + roundings) * _underflow(self._half)
        return scattered * problem.magnitude(xp, reference) + stalled + underflow

    def _rounds_partial_sums(self, problem: Sum) -> bool:
        if self.methods.isdisjoint((HALF_ACCUMULATION, HALF_REDUCTION)):
            return False
        whole = self.signs and not (_scaled(problem) or self._transforms)
        largest = min(problem.terms, WALK_SIGMAS * math.sqrt(problem.terms))
        return not whole or largest > 1 / _unit(self._half)

    def _rounding(self, size: Any) -> Any:
        """What storing a value of this size in the output can add."""
        dtype = self.problem.dtype
        return _unit(dtype) * size + _underflow(dtype) if is_narrow(dtype) else 0.0

    @property
    def _half(self) -> DType:
        return self.problem.dtype if is_narrow(self.problem.dtype) else np.dtype(np.float16)

    @property
    def _transforms(self) -> frozenset[str]:
        return self.methods.intersection(TRANSFORM_ROUNDOFFS)


def _scaled(problem: Sum) -> bool:
    return (problem.alpha, problem.beta) != (1, 0)


def _unit(dtype: DType) -> float:
    return float(limits(dtype).eps) / 2


def _underflow(dtype: DType) -> float:
    return float(limits(dtype).smallest_subnormal) / 2

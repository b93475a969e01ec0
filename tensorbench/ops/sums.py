"""What reductions, contractions and convolutions share: each output is a sum of products."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

from tensorbench.ops.problem import SAFETY, Array, ArrayModule, Problem, RowWise, Uniform, roundoff


class Sum(Problem):
    """Each output element adds up to `terms` products, of one element from each input.

    The result is `alpha` times that sum, plus `beta` times what the output held. A subclass
    sets these three; the other members are the checker's, and private.
    """

    terms: int
    alpha: float = 1.0
    beta: float = 0.0

    def terms_of_each(self, xp: ArrayModule) -> Any:
        """A number, or where the outputs differ in it, an array that broadcasts over them."""
        return self.terms

    @property
    def spread(self) -> float:
        """The typical size of the longest sums when the terms' signs are random."""
        return math.sqrt(self.terms) * self._term_rms

    @property
    def drift(self) -> float:
        """How far from zero the longest sums go because their terms tend to one sign."""
        return self.terms * abs(self.alpha * math.prod(t.distribution.mean for t in self.inputs))

    @property
    def blended(self) -> float:
        """The most that `beta` adds."""
        previous = self.output.distribution
        return abs(self.beta) * max(abs(previous.low), abs(previous.high))

    def magnitude(self, xp: ArrayModule, reference: Array) -> Array:
        """The size of the partial sums behind each output, to which rounding is relative."""
        return self.terms_of_each(xp) ** 0.5 * self._term_rms + self.blended + abs(reference)

    def error_bound(self, xp: ArrayModule, reference: Array, *inputs: Array) -> Any:
        terms, unit = self.terms_of_each(xp), roundoff(self.dtype)
        growth = (terms + (terms == 0)) ** 0.5
        scattered = SAFETY * unit * growth * self.magnitude(xp, reference)
        # Terms that are alike round alike, so their errors add up instead of cancelling.
        return scattered + unit * terms**2 * (self.drift / max(self.terms, 1))

    def on_values(self, values: Uniform) -> Self:
        """The same sum, with every operand drawn from `values`."""
        other = copy.copy(self)
        other.inputs = [replace(tensor, distribution=values) for tensor in self.inputs]
        other.output = replace(self.output, distribution=values)
        return other

    @property
    def _term_rms(self) -> float:
        return abs(self.alpha) * math.prod(tensor.distribution.rms for tensor in self.inputs)


class Projectable(Sum, RowWise):
    """A sum with a matrix output, whose product with a vector costs far less than it does."""

    def project(self, xp: ArrayModule, weights: Array, /, *inputs: Any, **kwargs: Any) -> Array:
        """`reference(xp, *inputs) @ weights`, without computing the reference."""
        raise NotImplementedError

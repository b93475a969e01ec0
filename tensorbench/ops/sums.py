"""What reductions, contractions and convolutions share: each output is a sum of products."""

import math
from typing import Any

from tensorbench.ops.problem import SAFETY, Array, ArrayModule, Problem, RowWise, roundoff


class Sum(Problem):
    """Each output element adds `terms` products, of one element from each input."""

    terms: int

    @property
    def spread(self) -> float:
        """The typical size of an output when the terms' signs are random."""
        return math.sqrt(self.terms) * math.prod(t.distribution.rms for t in self.inputs)

    def error_bound(self, xp: ArrayModule, reference: Array, *inputs: Array) -> Any:
        growth = math.sqrt(self.terms)
        return SAFETY * roundoff(self.dtype) * growth * (self.spread + abs(reference))


class Projectable(Sum, RowWise):
    """A sum with a matrix output, whose product with a vector costs far less than it does."""

    def project(self, xp: ArrayModule, weights: Array, /, *inputs: Any, **kwargs: Any) -> Array:
        """`reference(xp, *inputs) @ weights`, without computing the reference."""
        raise NotImplementedError

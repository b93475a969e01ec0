"""What reductions, contractions and convolutions share: each output is a sum of products."""

import copy
import math
from dataclasses import replace
from typing import Any, Self

from tensorbench.api import SIGNED, Array, ArrayModule, Pass, Problem, Uniform, traits
from tensorbench.api.backend import METHODS
from tensorbench.api.problem import REFILLED
from tensorbench.ops.distributions import ON_SPREAD_VALUES, Signs, Spread, largest_for
from tensorbench.ops.sum_bounds import SumBounds

MAX_BYTES_FOR_SPREAD = 2**23
"""A larger problem skips the pass on widely spread values, because one more pass would be slow."""


class Sum(Problem):
    """Each output element adds up to `terms` products, of one element from each input.

    The result is `alpha` times that sum, plus `beta` times what the output held. A subclass sets
    these three, and gets a bound for each method of `Approximate`, and an exact pass on random
    signs, which shows one lost term of millions.
    """

    terms: int
    alpha: float = 1.0
    beta: float = 0.0
    approximations = METHODS

    widest_filter_side: int = 1
    """This is the most taps along one side of the filter. Above 3, Winograd is ill-conditioned."""

    min_roundings: int = 0
    """A kernel with partial sums in 16 bits may round them this often, however few the terms."""

    takes_large_values: bool = False
    """If this is set, a kernel must also be right on large and widely spread values."""

    def terms_of_each(self, xp: ArrayModule) -> Any:
        """Return how many terms each output has, as a number or an array that broadcasts."""
        return self.terms

    def error_bound(self, xp: ArrayModule, reference: Array, *inputs: Array) -> Any:
        return SumBounds(self).of_plain_sum(xp, reference)

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        passes = [Pass(bound=SumBounds(self, methods).bound)]
        if any(tensor.distribution != SIGNED for tensor in self.inputs):
            # On values of one sign, TF32 and lost terms go unseen.
            bound = SumBounds(self._on(SIGNED), methods).bound
            passes.append(Pass("on values in [-1, 1)", SIGNED, bound=bound, poison=False))
        large = self.takes_large_values and self.bytes > MAX_BYTES_FOR_SPREAD
        # Where one more pass would cost too much, this one shows a kernel that clamps.
        signs = Signs(16 if large and not traits(self.dtype).is_narrow else 1)
        whole = SumBounds(self._on(signs), methods, signs=True)
        passes.append(replace(REFILLED, values=signs, exact=whole.exact, bound=whole.bound))
        # An approximate method may overflow on large values and still be right.
        if self.takes_large_values and not (large or methods):
            passes.append(self._on_spread_values())
        return passes

    def _on_spread_values(self) -> Pass:
        """Return the pass on widely spread values.

        Its bound takes all values to be as large as they can be, which is fair to any order of
        sums.
        """
        room = traits(self.dtype).max / 16 / max(1, abs(self.alpha), abs(self.beta))
        size = (room / math.sqrt(self.terms or 1)) ** (1 / len(self.inputs))
        size = min(size, *(largest_for(tensor.dtype) for tensor in self.inputs))
        bound = SumBounds(self._on(Uniform(-size, size))).bound
        return Pass(ON_SPREAD_VALUES, Spread(-size, size), bound=bound, poison=False)

    def _on(self, values: Uniform) -> Self:
        """Return the same sum, with every operand drawn from `values`."""
        other = copy.copy(self)
        other.inputs = [replace(tensor, distribution=values) for tensor in self.inputs]
        other.output = replace(self.output, distribution=values)
        return other

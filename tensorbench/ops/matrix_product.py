"""What `contraction` and `linear` share: each is the product of two matrices."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from tensorbench.api import Array, ArrayModule, Pass
from tensorbench.api.pieces import bands
from tensorbench.ops.sums import Sum

WIDENED_AT_ONCE = 2**19
"""A factor is widened about this many elements at a time, which stay in the cache. Widening a whole
one took up to ten times as long, most of it for the first touch of new memory."""


class MatrixProduct(Sum):
    """Computes `left @ right`, for the two factors that a subclass takes from its inputs."""

    takes_large_values = True

    def factors(self, a: Array, b: Array, /) -> tuple[Array, Array]:
        """Return the left and the right factor, as views of the inputs."""
        raise NotImplementedError

    def reference(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return _in_float64(*self.factors(a, b))

    def projected_reference(self, xp: ArrayModule, weights: Array, a: Array, b: Array) -> Array:
        left, right = self.factors(a, b)
        return _in_float64(left, _in_float64(right, weights))

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        return self._unwidened(super().check_passes(methods))

    def _unwidened(self, passes: Iterable[Pass]) -> list[Pass]:
        """Leave the widening to our own reference. One of a subclass expects it to be done."""
        widen = type(self).reference is not MatrixProduct.reference
        return [replace(one, widen=widen) for one in passes]


def _in_float64(left: Array, right: Array) -> Array:
    """Multiply in float64, a run of terms at a time. That holds any sum of int8 products too."""
    terms = len(right)
    step = max(1, WIDENED_AT_ONCE * terms // max(left.size, right.size))
    runs = bands((terms,), step)
    return sum(left[:, run].astype(np.float64) @ right[run].astype(np.float64) for run in runs)

"""Sums along one axis of a square matrix, or along both."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from tensorbench.api import Array, ArrayModule, Pass, Tensor, traits
from tensorbench.ops.sums import Sum

WIDE = 2049
"""This is the smallest whole number that neither half precision nor TF32 can hold."""

MAX_WIDE_TERMS = 1024
"""With no more terms of `WIDE` than this, every partial sum stays exact in float32."""


class AxisSum(Sum):
    """Sums an N x N matrix along `axis`, or along both axes if that is None."""

    family = "reduction"
    takes_large_values = True
    axis: int | None

    def __init__(self, n: int, dtype: DTypeLike = "float32") -> None:
        self.inputs = [Tensor((n, n), dtype)]
        self.output = Tensor(() if self.axis is None else (n,), dtype)
        self.flops = self.inputs[0].size
        self.terms = self.flops // self.output.size

    def reference(self, xp: ArrayModule, a: Array) -> Array:
        return a.sum(axis=self.axis)

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        first, signs, *others = super().check_passes(methods)
        if not traits(self.dtype).is_narrow:
            signs = replace(signs, prepare=self._plant_wide_terms)
        return [first, signs, *others]

    def _plant_wide_terms(self, xp: ArrayModule, rng: np.random.Generator, a: Array) -> None:
        """Give each sum some terms that reduced precision would round."""
        terms = a.reshape(-1) if self.axis is None else a.swapaxes(0, self.axis)
        how_many = min(len(terms) // 8, MAX_WIDE_TERMS)
        terms[xp.asarray(rng.choice(len(terms), how_many, replace=False))] = WIDE


class Reduction(AxisSum):
    """Sums each row."""

    name = "reduction"
    axis = 1


class ColReduction(AxisSum):
    """Sums each column."""

    name = "colReduction"
    axis = 0


class FullReduction(AxisSum):
    """Sums all the elements."""

    name = "fullReduction"
    axis = None

"""Derives how far rounding alone could move the right answer.

The reference shows that itself: rounding an intermediate is much like changing the inputs a little.
"""

from collections.abc import Sequence, Set
from typing import Any

import numpy as np

from tensorbench.api import Array, ArrayModule, Problem, Tensor, results_of, traits
from tensorbench.api.problem import default_growth
from tensorbench.verify.reference import Reference

# The multiples here are judgements, which tests/verify/test_corpus.py holds to refusing no honest
# variant of its corpus while catching nearly every fault.

PERTURBATION = 1e-6
"""Inputs change by this share: far above float64's rounding, and small enough to act linearly."""

PERTURBATION_SEED = 0x5E45171E
"""No user is likely to have this seed. Signs from the data's seed would follow the data's."""

RUNS = 4
"""The reference runs this often on changed inputs, where neighbours can vouch for an element."""

RUNS_WITHOUT_NEIGHBOURS = 12
"""An element that has no neighbours needs more runs, so that they do not all miss by chance."""

MIN_NEIGHBOURS = 8
"""An axis needs this many elements for its upper quartile to mean anything."""

MAX_RAISE = 4
"""Other rows may raise a row's sensitivity only this far, since it may truly be smaller."""

SENSITIVITY_ROUNDOFFS = 7
"""Rounding the intermediates may move an element by this many roundoffs of its sensitivity."""

VALUE_ROUNDOFFS = 6
"""It may move the element by this many roundoffs of its own size besides."""

FLOAT8_ROUNDOFFS = 2.5
"""Only one intermediate is held in float8, so that type gets this smaller multiple."""

# A unit roundoff is half the distance from 1 to the next value of the type.
BFLOAT16_ROUNDOFF = 2.0**-8
HALF_ROUNDOFF = 2.0**-11
FLOAT32_ROUNDOFF = 2.0**-24

ROUNDING_TO_HALF = ("tf32", "half-accumulation", "half-reduction")
"""These methods round to float16's 11 bits."""

MAX_SHARE_LOST = 1 / 4
"""A sum in 16 bits may lose this share. However long it is, a larger error is no result."""


def derived_bound(
    problem: Problem, methods: Set[str], step: float, xp: ArrayModule, right: Any, *inputs: Array
) -> Any:
    """Return the default bound, plus what rounding intermediates to the narrowest type adds.

    `methods` are those that the kernel declares, and `step` is the share by which the inputs are
    changed. For several results, `right` is a tuple, and so is the bound.
    """
    several = isinstance(right, tuple)
    values = right if several else (right,)
    default = Problem.error_bound(problem, xp, right, *inputs)
    sensitivities = _sensitivities(Reference(xp, problem, inputs), values, step)
    declared = HALF_ROUNDOFF if methods & set(ROUNDING_TO_HALF) else 0.0
    of_inputs = max([declared, *(traits(tensor.dtype).roundoff for tensor in problem.inputs)])

    def widened(tensor: Tensor, bound: Any, value: Array, sensitivity: Array) -> Any:
        stored = traits(tensor.dtype)
        if not stored.is_float:
            return bound
        roundoff, size = max(of_inputs, stored.roundoff), abs(_finite(xp, value))
        each_step = SENSITIVITY_ROUNDOFFS * sensitivity + VALUE_ROUNDOFFS * size
        rounding = min(roundoff, BFLOAT16_ROUNDOFF) * each_step
        # Partial sums are as large as the terms, however they cancel in the end.
        rounding += default_growth(problem) * min(roundoff, FLOAT32_ROUNDOFF) * sensitivity
        if "half-accumulation" in methods:
            lost = min(default_growth(problem) / 2 * roundoff, MAX_SHARE_LOST)
            rounding += lost * (sensitivity + size)
        if roundoff > BFLOAT16_ROUNDOFF:  # float8 holds one intermediate, and not every one.
            rounding += FLOAT8_ROUNDOFFS * roundoff * sensitivity
        return bound + rounding + 2 * stored.underflow

    defaults = default if several else (default,)
    bounds = tuple(map(widened, results_of(problem), defaults, values, sensitivities))
    return bounds if several else bounds[0]


def _sensitivities(reference: Reference, values: Sequence[Array], step: float) -> list[Array]:
    """Return each element's rms change, divided by the share by which the inputs changed."""
    xp = reference.xp
    rng = xp.random.default_rng(PERTURBATION_SEED)

    def perturbed(array: Array) -> Array:
        moved = array.copy("K")
        if array.dtype.kind == "f":
            moved *= 1 + step * xp.sign(rng.random(array.shape) - 0.5)
        return moved

    alone = any(max(value.shape, default=1) < MIN_NEIGHBOURS for value in values)
    runs = RUNS_WITHOUT_NEIGHBOURS if alone else RUNS
    squares = [xp.zeros(value.shape) for value in values]
    for _ in range(runs):
        moved = Reference(xp, reference.problem, list(map(perturbed, reference.inputs))).values
        for total, after, before in zip(squares, moved, values, strict=True):
            total += _finite(xp, after.astype(np.float64) - before) ** 2
    return [_raised_to_neighbours(xp, xp.sqrt(total / runs) / step) for total in squares]


def _raised_to_neighbours(xp: ArrayModule, sensitivity: Array) -> Array:
    """Raise each element's sensitivity to that of its neighbours.

    A few runs can miss one element's sensitivity, and in a scan a whole row's.
    No run shows a cancellation with a constant, as in GELU's 1 + erf(x), whose small results err
    as much as their larger neighbours.
    """

    def quantile(share: float, axis: int) -> Array:
        rank = int(share * sensitivity.shape[axis])
        return xp.partition(sensitivity, rank, axis).take(xp.asarray([rank]), axis)

    long_axes = [axis for axis, size in enumerate(sensitivity.shape) if size >= MIN_NEIGHBOURS]
    if long_axes:
        sensitivity = xp.maximum(sensitivity, quantile(0.75, long_axes[-1]))
    if len(long_axes) > 1:
        of_other_rows = xp.minimum(quantile(0.5, long_axes[-2]), MAX_RAISE * sensitivity)
        sensitivity = xp.maximum(sensitivity, of_other_rows)
    return sensitivity


def _finite(xp: ArrayModule, array: Array) -> Array:
    return xp.where(xp.isfinite(array), array, 0.0)

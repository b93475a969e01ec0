"""Finds how the right answer moves when the inputs change a little, as rounding would move it."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensorbench.api import Array, ArrayModule
from tensorbench.api.pieces import pieces, sample_of
from tensorbench.verify.float8 import as_numbers, readable
from tensorbench.verify.reference import Reference
from tensorbench.verify.sums import finite, how_many, largest, total, wide

# The numbers here are judgements, which tests/verify/test_corpus.py and test_bounds.py hold to
# refusing no honest variant while catching nearly every fault.

PERTURBATION = 1e-6
"""Inputs change by this share: far above float64's rounding, and small enough to act linearly."""

PERTURBATION_SEED = 0x5E45171E
"""No user is likely to have this seed. Signs from the data's seed would follow the data's."""

UNEVEN = 1 / 8
"""Where inputs are overwritten, the steps vary by this share, which barely moves their rms."""

RUNS = 4
"""The reference runs this often on changed inputs, where neighbours can vouch for an element."""

RUNS_WITHOUT_NEIGHBOURS = 12
"""An element that has no neighbours needs more runs, so that they do not all miss by chance."""

MIN_NEIGHBOURS = 8
"""An axis needs this many elements for its upper quartile to mean anything."""

MAX_RAISE = 4
"""Other rows may raise a row's sensitivity only this far, since it may truly be smaller."""

STEEP = 30
"""A slope of this many times the values may be a jump. A smaller jump is below any rounding."""

LONGER_STEP = 8
"""A second step of this many times the first tells a slope, which grows with it, from a jump."""

MANY_JUMPS = 1 / 8
"""An input that makes this share of the elements jump is only compared, as a mask is."""

BOUNDARY_PAIRS = 6
"""Each pair of opposite steps misses an element at a boundary once in ten times or less."""

ONE_SIDED = 16
"""At a boundary, a step one way changes an element this many times as much as the other way."""

ONE_SIDED_IF_PRECISE = 2
"""Without rounding noise, a slope changes it equally both ways, so this ratio shows a jump."""


class Sensitivity(NamedTuple):
    """How far one output moves, divided by the share by which the inputs changed."""

    each: Array
    """The rms change of each element, raised to that of its neighbours."""

    raw: Array
    """The same before it was raised."""

    gain: float
    """The rms change of the output's size as a whole."""

    factor: float
    """The rms of the relative change that its elements have in common."""


def moved(reference: Reference, step: float, run: int, among: Collection[int]) -> list[Array]:
    """Return the right answer with each value of these inputs changed by `step`, up or down."""
    xp = reference.xp
    # Equal steps on equal terms may cancel in every run, and so pass an update off as a copy.
    uneven = UNEVEN * any(tensor.inplace for tensor in reference.problem.inputs)

    def change(draws: Array) -> Array:
        return step * xp.sign(draws - 0.5) * (1 + uneven * (4 * abs(draws - 0.5) - 1))

    return _moved(reference, run, among, change)


def sensitivities(reference: Reference, step: float, among: Collection[int]) -> list[Sensitivity]:
    """Return each output's sensitivity to these inputs. A jump, as a comparison makes, is none."""
    xp, values = reference.xp, reference.values
    alone = any(max(value.shape, default=1) < MIN_NEIGHBOURS for value in values)
    runs = RUNS_WITHOUT_NEIGHBOURS if alone else RUNS
    rms = [xp.zeros(value.shape, _type_to_keep(xp, value)) for value in values]
    gains, factors = np.zeros((2, len(values)))
    for run in range(runs):
        slopes, jumped = _slopes(reference, step, run, among)
        if run == 0 and jumped > MANY_JUMPS and len(among) > 1:
            among = [at for at in among if _slopes(reference, step, run, [at])[1] <= MANY_JUMPS]
            slopes, _ = _slopes(reference, step, run, among)
        for index, slope in enumerate(slopes):
            xp.hypot(rms[index], slope, out=rms[index])
            gains[index] = math.hypot(gains[index], _gain(xp, slope, values[index]))
            factors[index] = math.hypot(factors[index], _factor(xp, slope, values[index]))
    for each in rms:
        each /= math.sqrt(runs)
    return [
        Sensitivity(_raised_to_neighbours(xp, each), each, gain, factor)
        for each, gain, factor in zip(rms, gains / runs**0.5, factors / runs**0.5, strict=True)
    ]


def boundaries(
    reference: Reference, step: float, among: Collection[int], is_precise: bool
) -> list[Array]:
    """Return how far each element jumps if the inputs change by up to `step`, or 0 if it does not.

    Such an element comes from rounding a float that lies close to the middle between two codes,
    or is a gradient of which one term lies at a kink. That term may be a small part of the sum, and
    is found only if the reference `is_precise`, which means that it keeps the digits of float64.
    """
    xp, values = reference.xp, reference.values
    ratio, least = (ONE_SIDED_IF_PRECISE, PERTURBATION) if is_precise else (ONE_SIDED, STEEP * step)
    among = [at for at in among if not _is_a_mask(xp, reference.originals[at])]
    jumps = [xp.zeros(value.shape, _type_to_keep(xp, value)) for value in values]
    for run in range(BOUNDARY_PAIRS):
        up = _moved(reference, run, among, lambda draws: step * (2 * draws - 1))
        down = _moved(reference, run, among, lambda draws: step * (1 - 2 * draws))
        for jump, value, above, below in zip(jumps, values, up, down, strict=True):
            for at in pieces(value.shape, xp):
                here = wide(xp, value[at])
                rise, fall = (finite(xp, wide(xp, side[at]) - here) for side in (above, below))
                size = xp.maximum(abs(rise), abs(fall))
                if value.dtype.kind == "f":
                    is_jump = size > ratio * xp.minimum(abs(rise), abs(fall))
                    is_jump &= size > least * abs(here)
                else:  # A test for equality fails on both sides alike, and is no rounding.
                    is_jump = rise != fall
                jump[at] = xp.maximum(jump[at], xp.where(is_jump, size, 0.0))
        if not any(float(jump.max()) for jump in jumps):
            break
    return jumps


def _moved(
    reference: Reference, run: int, among: Collection[int], change: Callable[[Array], Array]
) -> list[Array]:
    """Return the right answer on inputs that are changed by a function of uniform draws."""
    xp, inputs = reference.xp, list(reference.originals)
    for index in among:
        rng = xp.random.default_rng(PERTURBATION_SEED + run * len(inputs) + index)
        array = inputs[index] = readable(xp, inputs[index]).astype(np.float64)
        for at in pieces(array.shape, xp):
            array[at] *= 1 + change(rng.random(array[at].shape))
    try:
        values = replace(reference, originals=inputs).values
    except Exception:  # It may insist on its inputs, such as probabilities that sum to 1.
        return reference.values
    # A reference that selects by value, as `x[x > 0]` does, may then select more or fewer.
    pairs = zip(values, reference.values, strict=True)
    return [new if new.shape == old.shape else old for new, old in pairs]


def _slopes(
    reference: Reference, step: float, run: int, among: Collection[int]
) -> tuple[list[Array], float]:
    """Return the outputs' changes over the step, and the largest share of elements that jumped."""
    xp, values = reference.xp, reference.values

    def over(step: float) -> list[Array]:
        pairs = zip(values, moved(reference, step, run, among), strict=True)
        return [_slope(xp, before, after, step) for before, after in pairs]

    slopes, share = over(step), 0.0
    steep = min(STEEP, 1 / (LONGER_STEP * step))
    pairs = zip(slopes, values, strict=True)
    if steep > 1 and any(_is_steep(xp, slope, value, steep) for slope, value in pairs):
        for slope, longer in zip(slopes, over(-LONGER_STEP * step), strict=True):
            jumped = abs(slope) > LONGER_STEP / 2 * abs(longer)
            slope[...] = xp.where(jumped, 0.0, slope)
            share = max(share, how_many(xp, jumped) / jumped.size)
    return slopes, share


def _slope(xp: ArrayModule, before: Array, after: Array, step: float) -> Array:
    slope = xp.zeros(before.shape, _type_to_keep(xp, before))
    for at in pieces(before.shape, xp) if before.dtype.kind == "f" else ():
        slope[at] = finite(xp, (wide(xp, after[at]) - before[at]) / step)
    return slope


def _is_steep(xp: ArrayModule, slope: Array, value: Array, steep: float) -> bool:
    """Return whether any slope is that many times its value, plus the output's typical one."""

    def size(at: object) -> Array:
        return abs(finite(xp, wide(xp, value[at])))

    # A mask's fill would hide every jump behind the mean of the sizes, but not of their roots.
    roots = total(xp, value.shape, lambda at: size(at) ** (1 / 16))
    typical = (roots / (total(xp, value.shape, lambda at: size(at) > 0) or 1)) ** 16
    return largest(xp, value.shape, lambda at: abs(slope[at]) - steep * (size(at) + typical)) > 0


def _gain(xp: ArrayModule, slope: Array, value: Array) -> float:
    along = total(xp, value.shape, lambda at: finite(xp, wide(xp, value[at])) * slope[at])
    return along / (total(xp, value.shape, lambda at: finite(xp, wide(xp, value[at])) ** 2) or 1)


def _factor(xp: ArrayModule, slope: Array, value: Array) -> float:
    """Return the median relative slope, as far as its 95% interval shows it to differ from 0."""
    slopes, values = (wide(xp, sample_of(array)).ravel() for array in (slope, value))
    moves = (slopes != 0) & (values != 0)
    if not (count := how_many(xp, moves)):
        return 0.0
    shares, rank = xp.sort(slopes[moves] / values[moves]), max(0, int(count / 2 - count**0.5))
    return max(0.0, float(shares[rank]), -float(shares[count - 1 - rank]))


def _type_to_keep(xp: ArrayModule, value: Array) -> type:
    """Return float32, which halves the memory, unless the values are near the ends of its range."""
    top = largest(xp, value.shape, lambda at: abs(finite(xp, wide(xp, value[at]))))
    return np.float32 if 1e-20 < top < 1e20 else np.float64


def _is_a_mask(xp: ArrayModule, array: Array) -> bool:
    """Return whether it holds at most two different values, and so is no result of rounding."""
    values = as_numbers(xp, array)
    low, high = values.min(), values.max()
    is_other = largest(xp, values.shape, lambda at: (values[at] != low) & (values[at] != high))
    return bool(values.size > 2 and not is_other)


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

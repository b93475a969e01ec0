"""Computes exp, log, sqrt and 1/sqrt on tiles, to about one unit in the last place."""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from tensorbench_numba.simd.arithmetic import (
    all_lanes,
    by_precision,
    divider_sqrt,
    fma,
    from_bits,
    ldexp,
    maximum,
    polynomial,
    rsqrt_estimate,
    to_bits,
    where,
)
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.tile import Tile, full
from tensorbench_numba.target import HAS_AVX512, ISA


class Format(NamedTuple):
    """The constants that depend on the floating-point format."""

    mantissa_bits: int
    exponent_bias: int
    smallest_normal: float
    # Adding this rounds to an integer, and leaves that integer in the low bits.
    rounder: float
    # Beyond this magnitude exp is zero or infinite.
    exp_limit: float
    # The leading bits of ln 2, few enough to multiply exactly by any exponent, and the rest.
    ln2_high: float
    ln2_low: float
    # (exp(r) - 1 - r) / r² in powers of r, and (2 atanh(s) - 2s) / s³ in powers of s².
    exp_series: tuple[float, ...]
    log_series: tuple[float, ...]
    # How often an estimate of 1/sqrt is refined.
    rsqrt_steps: int


def _format(dtype: type[np.floating], exp_terms: int, log_terms: int, rsqrt_steps: int) -> Format:
    info, ln2 = np.finfo(dtype), Decimal(2).ln()
    high_scale = 2 ** (info.nmant - info.nexp)
    ln2_high = math.floor(ln2 * high_scale) / high_scale
    return Format(
        mantissa_bits=info.nmant,
        exponent_bias=info.maxexp - 1,
        smallest_normal=float(info.smallest_normal),
        rounder=1.5 * 2.0**info.nmant,
        exp_limit=1 - math.log(info.smallest_subnormal),
        ln2_high=ln2_high,
        ln2_low=float(ln2 - Decimal(ln2_high)),
        exp_series=tuple(1 / math.factorial(power + 2) for power in range(exp_terms)),
        log_series=tuple(2 / (2 * power + 3) for power in range(log_terms)),
        rsqrt_steps=rsqrt_steps,
    )


# The series have enough terms to keep exp and log within 1.5 units in the last place.
SINGLE = _format(np.float32, exp_terms=6, log_terms=4, rsqrt_steps=1)
DOUBLE = _format(np.float64, exp_terms=12, log_terms=10, rsqrt_steps=2)
LOG2_E = 1 / math.log(2)
SQRT_HALF = math.sqrt(0.5)
# The bits of this float, less half the bits of x, are a first guess at 1/sqrt(x), within 3.5%.
SINGLE_RSQRT_SEED = 1.4324 * 2.0**63
DOUBLE_RSQRT_SEED = 1.4324 * 2.0**511
SLOW_SQUARE_ROOT = ISA.slow_square_root
# One Newton step from 14 bits gives all of a float32.
HAS_FINE_ESTIMATE = HAS_AVX512


@jit
def exp(x: Tile) -> Tile:
    """Return exp(x) as 2ⁿ exp(r), where x = n ln 2 + r and |r| ≤ ln 2 / 2."""
    form = by_precision(x, SINGLE, DOUBLE)
    x = where(x > form.exp_limit, form.exp_limit, x)
    x = where(x < -form.exp_limit, -form.exp_limit, x)
    rounded = fma(x, LOG2_E, form.rounder)
    n = rounded - form.rounder
    r = fma(n, -form.ln2_low, fma(n, -form.ln2_high, x))
    exp_r = 1.0 + fma(r * r, polynomial(r, form.exp_series), r)

    # 2ⁿ goes in as two factors, so that subnormal and infinite results round as they should.
    biased = to_bits(rounded) - (to_bits(full(x, form.rounder)) - 2 * form.exponent_bias)
    half = biased >> 1
    first = from_bits(x, half << form.mantissa_bits)
    second = from_bits(x, (biased - half) << form.mantissa_bits)
    return ldexp(exp_r, n, exp_r * first * second)


@jit
def exp_nonpositive(x: Tile) -> Tile:
    """Return exp(x) for x ≤ 0, as in a softmax, in fewer instructions than `exp`.

    Results under 2^-126.5 in float32 become 0.
    """
    form = by_precision(x, SINGLE, DOUBLE)
    x = maximum(-form.exponent_bias / LOG2_E, x)
    # With the bias in it, the rounded sum ends in the exponent bits of 2ⁿ.
    rounder = form.rounder + form.exponent_bias
    rounded = fma(x, LOG2_E, rounder)
    n = rounded - rounder
    r = fma(n, -form.ln2_low, fma(n, -form.ln2_high, x))
    exp_r = fma(fma(polynomial(r, form.exp_series), r, 1.0), r, 1.0)
    return exp_r * from_bits(x, to_bits(rounded) << form.mantissa_bits)


@jit
def all_finite_from(x: Tile, minimum: float) -> bool:
    """Return whether every element is finite and at least `minimum`, which is not negative.

    Positive floats are ordered like their bits, and comparing the bits leaves the multipliers free.
    """
    bits = to_bits(x)
    in_range = (bits >= to_bits(full(x, minimum))) & (bits < to_bits(full(x, math.inf)))
    return bool(all_lanes(in_range))


@jit
def log(x: Tile) -> Tile:
    """Return log(x) as n ln 2 + log(1 + f), where x = 2ⁿ (1 + f) and √½ ≤ 1 + f < √2."""
    form = by_precision(x, SINGLE, DOUBLE)
    ordinary = all_finite_from(x, form.smallest_normal)
    normal, offset = x, full(x, form.rounder)
    if not ordinary:
        subnormal = x < form.smallest_normal
        normal = where(subnormal, x * (1 << form.mantissa_bits), x)
        offset = where(subnormal, offset + form.mantissa_bits, offset)

    exponent = (to_bits(normal) - to_bits(full(x, SQRT_HALF))) >> form.mantissa_bits
    f = from_bits(x, to_bits(normal) - (exponent << form.mantissa_bits)) - 1.0
    n = from_bits(x, exponent + to_bits(full(x, form.rounder))) - offset

    # log(1 + f) = 2 atanh(s) = f - s (f - tail), which leaves the leading term exact.
    s = f / (2.0 + f)
    minus_tail = fma(s * s * -1.0, polynomial(s * s, form.log_series), f)
    result = fma(n, form.ln2_high, f - fma(s, minus_tail, n * -form.ln2_low))

    if not ordinary:
        result = where(x < math.inf, result, x)
        result = where(x == 0.0, -math.inf, where(x < 0.0, math.nan, result))
    return result


@jit
def _rsqrt_error(x: Tile, y: Tile) -> Tile:
    return fma(x * y * -1.0, y, 1.0)


@jit
def _refine_rsqrt(x: Tile, y: Tile) -> Tile:
    """Triple the correct bits of y ≈ 1/sqrt(x), by the series of y / sqrt(1 - error)."""
    error = _rsqrt_error(x, y)
    return fma(y * error, fma(error, 3 / 8, 1 / 2), y)


@jit
def _rough_rsqrt(x: Tile) -> Tile:
    """Estimate 1/sqrt(x) to 11 bits or more.

    Where x is not positive and normal, the estimate's error may be inf or NaN.
    """
    form = by_precision(x, SINGLE, DOUBLE)
    seed = full(x, by_precision(x, SINGLE_RSQRT_SEED, DOUBLE_RSQRT_SEED))
    guess = from_bits(x, to_bits(seed) - (to_bits(x) >> 1))
    guess = where(x >= form.smallest_normal, guess, math.nan)
    return rsqrt_estimate(x, _refine_rsqrt(x, guess))


@jit
def quick_rsqrt(x: Tile) -> Tile:
    """Return 1/sqrt(x) without using the slow divider.

    Outside the positive normal range, the result may be inf or NaN. Any finite result is right, so
    a formula needs to test only its result.
    """
    form = by_precision(x, SINGLE, DOUBLE)
    y = _rough_rsqrt(x)
    if by_precision(x, HAS_FINE_ESTIMATE, False):
        return fma(_rsqrt_error(x, y), y * 0.5, y)
    for _ in range(form.rsqrt_steps):
        y = _refine_rsqrt(x, y)
    return y


@jit
def quick_sqrt(x: Tile) -> Tile:
    """Return sqrt(x), without the divider for float32 where the divider is slow.

    In that case an estimate is corrected twice by its exact residual. It may then be NaN where
    `quick_rsqrt` is, and it loses bits under 2^-78, as the residual does.
    """
    if not by_precision(x, SLOW_SQUARE_ROOT, False):
        return divider_sqrt(x)
    y = _rough_rsqrt(x)
    root = x * y
    for _ in range(2):
        root = fma(fma(root * -1.0, root, x), y * 0.5, root)
    return root

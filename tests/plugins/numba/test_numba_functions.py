"""exp, log, sqrt and 1/sqrt over their whole range, reached through the kernels that use them."""

import numpy as np
import pytest

from tensorbench_numba.kernels import elementwise
from tensorbench_numba.kernels.mapping import map_row
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.plan import Part
from tensorbench_numba.simd import functions
from tensorbench_numba.simd.extend import jit

pytestmark = pytest.mark.parametrize("dtype", ["float32", "float64"])

SAMPLES = 100_003


def evaluate(planner, a, b):
    a, b = (np.array(x) for x in np.broadcast_arrays(a, b))
    out = np.empty_like(a)
    planner(a, b, out).call(Part(0, 1)).loop()(1)
    return out


# In each, the formula's other term is exactly zero.
def exp(x):
    return evaluate(elementwise.transcendental, x, x.dtype.type(1))


def log(x):
    return evaluate(elementwise.transcendental, x.dtype.type(-np.inf), x)


def rsqrt(x):
    return evaluate(elementwise.algebraic, x, x.dtype.type(0))


@jit
def sqrt_kernel(x, out):
    map_row(functions.quick_sqrt, (x,), out, False)


def sqrt(x):
    """The formula's factor of x² would hide most of the range, so this has its own kernel."""
    out = np.empty_like(x)
    Call(sqrt_kernel, x, out).loop()(1)
    return out


@jit
def exp_nonpositive_kernel(x, out):
    map_row(functions.exp_nonpositive, (x,), out, False)


def exp_nonpositive(x):
    out = np.empty_like(x)
    Call(exp_nonpositive_kernel, x, out).loop()(1)
    return out


REFERENCES = {exp: np.exp, log: np.log, rsqrt: lambda x: 1 / np.sqrt(x)}
# A square root and a division, each correctly rounded, would also err by 1.5.
ULPS = {exp: 1.1, log: 1.0, rsqrt: 1.5}


def assert_accurate(function, x, reference=None, max_ulps=None):
    with np.errstate(all="ignore"):
        exact = (reference or REFERENCES[function])(x.astype(np.longdouble))
        rounded = exact.astype(x.dtype)
    result, finite = function(x), np.isfinite(rounded)
    np.testing.assert_array_equal(result[~finite], rounded[~finite])
    ulps = abs(result[finite] - exact[finite]) / np.spacing(abs(rounded[finite]))
    # Where long double is no wider than the dtype, the reference is itself rounded.
    is_exact = np.finfo(np.longdouble).eps < np.finfo(x.dtype).eps
    assert ulps.max(initial=0) <= (max_ulps or ULPS[function]) + (0 if is_exact else 1)


@pytest.mark.parametrize("function", REFERENCES)
def test_random_bit_patterns(function, dtype):
    noise = np.random.default_rng(0).bytes(SAMPLES * np.dtype(dtype).itemsize)
    assert_accurate(function, np.frombuffer(noise, dtype))


@pytest.mark.parametrize("function", REFERENCES)
def test_ordinary_values(function, dtype):
    assert_accurate(function, np.linspace(0.01, 4, SAMPLES, dtype=dtype))


@pytest.mark.parametrize("function", REFERENCES)
def test_every_binade_down_through_the_subnormals(function, dtype):
    info = np.finfo(dtype)
    values = np.geomspace(info.smallest_subnormal, info.max / 2, SAMPLES)
    assert_accurate(function, values.astype(dtype))


def test_sqrt_is_all_but_correctly_rounded(dtype):
    x = np.geomspace(2.0**-78, np.finfo(dtype).max / 2, SAMPLES).astype(dtype)
    assert_accurate(sqrt, x, np.sqrt, 0.501)


def test_the_root_in_the_formula_is_right_for_special_values_too(dtype):
    info = np.finfo(dtype)
    tiny = [0, info.smallest_subnormal, info.smallest_normal, 2.0**-100]
    for special in (*tiny, 1, info.max, np.inf, np.nan):
        for sign in (1, -1):
            b = np.full(67, 4, dtype)
            b[33] = np.copysign(special, sign)
            with np.errstate(all="ignore"):
                expected = 0.5 + np.sqrt(b) * b * b
            result = evaluate(elementwise.algebraic, b.dtype.type(4), b)
            np.testing.assert_allclose(result, expected, 2 * info.eps)


def test_exp_from_underflow_to_overflow(dtype):
    limit = 5 - np.log(np.finfo(dtype).smallest_subnormal)
    assert_accurate(exp, np.linspace(-limit, limit, SAMPLES, dtype=dtype))


@pytest.mark.parametrize("function", REFERENCES)
@pytest.mark.parametrize("length", [1, 67])
def test_one_special_value_among_ordinary_ones(function, dtype, length):
    info = np.finfo(dtype)
    for special in (0, 1, np.inf, np.nan, info.smallest_subnormal, info.smallest_normal):
        for sign in (1, -1):
            x = np.full(length, 2, dtype)
            x[length // 2] = np.copysign(special, sign)
            assert_accurate(function, x)


def test_the_exp_of_a_softmax_is_accurate_until_it_flushes_to_zero(dtype):
    info = np.finfo(dtype)
    limit = np.log(info.smallest_normal)
    x = np.linspace(limit, 0, SAMPLES, dtype=dtype)
    np.testing.assert_allclose(exp_nonpositive(x), np.exp(x.astype(np.longdouble)), 2 * info.eps)
    special = np.array([0, limit - 0.5, info.min, -np.inf, np.nan], dtype)
    np.testing.assert_array_equal(exp_nonpositive(special), [1, 0, 0, 0, np.nan])

"""Our fused attention, on a GPU. Each kernel is called directly, even where it would lose."""

from functools import partial

import numpy as np
import pytest

import tensorbench as tb
from support import awkward, check
from tensorbench.ops import Attention
from tensorbench_cuda import compute_capability
from tensorbench_cupy.tuned import attention, backend

pytestmark = pytest.mark.gpu


STRICT_KERNELS = ["tiled", "decoding", "split", "portable split"]


@pytest.fixture(params=STRICT_KERNELS)
def kernel(request, monkeypatch):
    if request.param == "tiled":
        return attention.tiled
    if compute_capability() < (8, 0):
        pytest.skip("this kernel needs sm_80")
    if request.param == "decoding":
        return attention.decoding
    if "portable" in request.param:  # This is what a GPU with little shared memory runs.
        monkeypatch.setattr(attention, "compute_capability", lambda: (8, 6))
        monkeypatch.setattr(attention, "shared_bytes", lambda: 99 * 1024)
    return partial(attention.on_tensor_cores, halves=2 if "split" in request.param else 1)


def alone(kernel):
    only = tb.Backend("only", "cuda")
    only.implements(Attention)(lambda problem, q, k, v, out: kernel(problem, out, q, k, v))
    return only


def operands(problem):
    random = np.random.default_rng(0)
    q, k, v = (random.uniform(-1, 1, tensor.shape) for tensor in problem.inputs)
    return [array.astype(problem.dtype) for array in (8 * q, k, v)]


def attended(kernel, problem, *inputs):
    """The second of two launches, which must agree to the bit."""
    import cupy

    out = cupy.empty(problem.output.shape, problem.dtype)
    launch = kernel(problem, out, *map(cupy.asarray, inputs))
    results = []
    for poison in (np.nan, 7):
        out.fill(poison)
        launch()
        results.append(out.get())
    np.testing.assert_array_equal(*results)
    return results[1]


def assert_right(kernel, problem, *inputs):
    wide = [array.astype("float64") for array in inputs]
    exact = problem.reference(np, *wide)
    error = abs(attended(kernel, problem, *inputs) - exact)
    assert (error <= problem.error_bound(np, exact, *wide)).all()


@pytest.mark.parametrize(
    "problem",
    [
        pytest.param(Attention((1, 14, 601, 128), (1, 2, 601, 128), causal=True), id="prefill"),
        pytest.param(Attention((5, 25, 330, 64)), id="several pieces for each block"),
        pytest.param(Attention((1, 8, 1, 128), (1, 2, 5003, 128)), id="keys in many parts"),
        pytest.param(Attention((1, 2, 150, 80), causal=True, value_size=100), id="padded heads"),
        pytest.param(Attention((1, 2, 70, 192), value_size=136), id="large heads"),
    ],
)
def test_larger_sizes(kernel, problem):
    assert_right(kernel, problem, *operands(problem))


def test_a_long_sum_of_positive_values(kernel):
    problem = Attention((1, 1, 20, 64), (1, 1, 30_000, 64))
    q, k, v = operands(problem)
    inputs = q / 8, k, abs(v)
    exact = problem.reference(np, *(array.astype("float64") for array in inputs))
    # Sums that stayed in the tensor cores, which round toward zero, would lose about 1e-4.
    np.testing.assert_allclose(attended(kernel, problem, *inputs), exact, rtol=2e-5)


@pytest.mark.parametrize("exponent", [-70, 0, 70])
def test_operands_of_any_scale(kernel, exponent):
    problem = Attention((1, 2, 150, 64), causal=True)
    q, k, v = operands(problem)
    columns = 2 ** np.linspace(-20, 20, 64, dtype="float32")
    scale = np.float32(2.0**exponent)
    q[:, :, ::3] *= 2.0**-30
    k[:, :, ::5] *= 2.0**-30
    assert_right(kernel, problem, q / scale, k * scale, v * columns * scale)


def test_a_small_value_with_all_of_the_weight(kernel):
    problem = Attention((1, 1, 64, 64), causal=True)
    q, k, v = operands(problem)
    v[:, :, 0] = (2 + v[:, :, 0]) * 2.0**-27  # The first query sees only this key.
    assert_right(kernel, problem, q, k, v)


def test_infinities_nan_and_zeros(kernel):
    problem = Attention((1, 5, 70, 32))
    q, k, v = operands(problem)
    q = q / 8
    q[0, 0, 3, 4], q[0, 0, 9], k[0, 1, 5, 6], k[0, 2, 69, 0] = np.nan, 0, np.inf, np.nan
    v[0, 3, 69, 7], v[0, 3, 2, 8], v[0, 3, 40, 9] = np.inf, -np.inf, np.nan
    k[0, 4], v[0, 4, :, 1] = 0, 0
    with np.errstate(invalid="ignore"):
        exact = problem.reference(np, *(array.astype("float64") for array in (q, k, v)))
    assert np.isinf(exact).any()
    np.testing.assert_allclose(attended(kernel, problem, q, k, v), exact, atol=1e-6)


def test_odd_sizes(kernel):
    for problem in awkward("attention", "float32"):
        check(alone(kernel), problem)


@pytest.mark.parametrize("kernel", ["tiled", "decoding", "tensor cores", "portable"], indirect=True)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bits(kernel, dtype):
    check(alone(kernel), Attention((2, 6, 167, 40), (2, 2, 167, 40), dtype, causal=True))
    check(alone(kernel), Attention((3, 7, 1, 128), (3, 1, 1031, 128), dtype))


@pytest.mark.parametrize("kernel", ["tiled", "decoding"], indirect=True)
def test_float64(kernel):
    check(alone(kernel), Attention((2, 6, 67, 41), (2, 2, 67, 41), "float64", causal=True))
    check(alone(kernel), Attention((3, 7, 1, 128), (3, 1, 1031, 128), "float64"))


@pytest.mark.parametrize(
    ("math", "size", "last_tried"),
    [
        ("strict", 64, "decoding"),
        ("split", 64, "split"),
        ("tf32", 64, "tensor cores"),
        ("split", 3001, "tiled"),
    ],
)
def test_the_kernels_that_math_and_size_allow(math, size, last_tried):
    if compute_capability() < (8, 0):
        pytest.skip("this GPU has only one kernel")
    _, notes = check(backend, Attention((1, 2, 131, size), causal=True), axes={"math": math})
    assert notes["kernel"] == last_tried

"""Our own products, on a GPU. Each kernel is called directly, even where it would lose."""

from itertools import product as combinations

import numpy as np
import pytest

import tensorbench as tb
from support import check
from tensorbench_cuda import compute_capability, cublas_gemm, current_stream
from tensorbench_cupy.tuned import backend, program, split, thin
from tensorbench_cupy.tuned.operands import Product
from tensorbench_cupy.tuned.program import HOPPER, shared_bytes

pytestmark = pytest.mark.gpu

SPLIT = {"math": "split"}
ORDERS = ["".join(pair) for pair in combinations("CF", repeat=2)]

every_order = pytest.mark.parametrize("orders", ORDERS)


OLDER_GPUS = {"as sm_80": ((8, 0), 163 * 1024), "as sm_86": ((8, 6), 99 * 1024)}


@pytest.fixture(params=["streaming", "packed", *OLDER_GPUS])
def splitting(request, monkeypatch):
    """Each kernel that splits at any k, and the variants for older GPUs."""
    if compute_capability() < (8, 0):
        pytest.skip("splitting needs sm_80")
    if request.param == "packed":
        skip_unless_hopper()
        return split.packed
    if request.param in OLDER_GPUS:
        capability, limit = OLDER_GPUS[request.param]
        monkeypatch.setattr(split, "compute_capability", lambda: capability)
        monkeypatch.setattr(split, "shared_bytes", lambda: min(limit, shared_bytes()))
    return split.streaming


def skip_unless_hopper():
    if compute_capability() != HOPPER:
        pytest.skip("this kernel needs sm_90")


def operands(*sizes, dtype="float32", low=-1):
    *batch, m, k, n = sizes
    random = np.random.default_rng(0)
    return [random.uniform(low, 1, (*batch, *shape)).astype(dtype) for shape in ((m, k), (k, n))]


def on_gpu(array, order):
    import cupy

    if order == "C":
        return cupy.asarray(array)
    return cupy.asarray(array.swapaxes(-1, -2).copy()).swapaxes(-1, -2)


def multiplied(set_up, left, right, orders="CC"):
    """The second of two launches, which must agree to the bit."""
    import cupy

    out = cupy.empty((*left.shape[:-1], right.shape[-1]), left.dtype)
    launch = set_up(Product.of(out, *map(on_gpu, (left, right), orders)))
    results = []
    for poison in (np.nan, 7):
        out.fill(poison)
        launch()
        results.append(out.get())
    np.testing.assert_array_equal(*results)
    return results[1]


def assert_right(found, left, right):
    """The checker's bound for a sum, but from each sum's own terms, so that small rows count."""
    stored = tb.traits(left.dtype)
    roundoff = tb.traits(stored.accumulator).roundoff
    left, right, found = (array.astype("float64") for array in (left, right, found))
    with np.errstate(invalid="ignore"):
        exact, sigma = np.einsum("...mk,...kn", left, right), np.sqrt(left**2 @ right**2)
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(found[~finite], exact[~finite])
    exact, sigma, found = exact[finite], sigma[finite], found[finite]
    bound = 8 * roundoff * np.sqrt(left.shape[-1]) * (sigma + abs(exact))
    assert (abs(found - exact) <= bound + stored.roundoff * abs(exact)).all()


@every_order
@pytest.mark.parametrize(
    "sizes", [(1, 17, 1), (259, 1031, 1), (1, 2000, 500), (3, 5, 4100, 68), (70, 33, 8)], ids=str
)
def test_odd_sizes_of_matrix_by_vector(sizes, orders):
    left, right = operands(*sizes)
    assert_right(multiplied(thin.matrix_vector, left, right, orders), left, right)


def test_odd_sizes_of_matrix_by_vector_keep_an_infinity_in_its_own_row():
    left, right = operands(40, 1031, 2)
    left[1:9, 0], left[21:29:3, -1] = np.inf, np.nan
    assert_right(multiplied(thin.matrix_vector, left, right), left, right)


@every_order
@pytest.mark.parametrize("sizes", [(1, 1, 1), (1031, 3, 517), (3, 250, 16, 1028)], ids=str)
def test_odd_sizes_of_short_sums(sizes, orders):
    left, right = operands(*sizes)
    assert_right(multiplied(thin.short_sums, left, right, orders), left, right)


@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
@pytest.mark.parametrize(
    ("set_up", "sizes"),
    [
        (thin.matrix_vector, (264, 1032, 3)),
        (thin.matrix_vector, (3, 1032, 264)),
        (thin.matrix_vector, (261, 1033, 1)),
        (thin.matrix_vector, (2, 1033, 261)),
        (thin.short_sums, (67, 5, 264)),
    ],
)
def test_odd_sizes_in_other_dtypes(set_up, sizes, dtype):
    left, right = operands(*sizes, dtype=dtype)
    assert_right(multiplied(set_up, left, right), left, right)


@every_order
@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param((9, 17, 9), id="less than a tile"),
        pytest.param((259, 1031, 67), id="unaligned, and k is cut up"),
        pytest.param((66, 514, 262), id="wide, and aligned to pairs"),
        pytest.param((1028, 60, 1100), id="one step, for several tiles"),
        pytest.param((1031, 1031, 1031), id="several tiles of y at a time"),
        pytest.param((70, 132, 132, 136), id="a batch, with several steps for several tiles"),
        pytest.param((3, 131, 197, 203), id="a batch whose matrices are aligned differently"),
        pytest.param((17_800, 450, 67), id="whole patches, and then some that are cut"),
    ],
)
def test_odd_sizes_split(splitting, sizes, orders):
    left, right = operands(*sizes)
    assert_right(multiplied(splitting, left, right, orders), left, right)


@every_order
@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param((9, 17, 9), id="less than a tile"),
        pytest.param((1403, 64, 2217), id="unaligned, with several tiles for a warpgroup"),
        pytest.param((3, 131, 62, 378), id="a batch, aligned to pairs"),
        pytest.param((200, 48, 392), id="aligned"),
    ],
)
def test_odd_sizes_split_in_one_step(sizes, orders):
    skip_unless_hopper()
    left, right = operands(*sizes)
    assert_right(multiplied(split.short, left, right, orders), left, right)


def test_odd_sizes_split_in_one_step_on_what_halves_cannot_hold():
    skip_unless_hopper()
    left, right = operands(131, 61, 403)
    left[3, 5], left[66, 60], left[20] = np.inf, np.nan, 0
    left[40] *= np.float32(2**-130)
    left[100, ::2] *= np.float32(2**-60)
    right[1::2, :100] = 0
    right *= np.float32(2**40)
    right[7, 402] = -np.inf
    assert_right(multiplied(split.short, left, right), left, right)


@pytest.mark.parametrize(("left_scale", "right_scale"), [(-130, 60), (60, -130), (-60, -66)])
def test_split_keeps_subnormal_operands_and_results(splitting, left_scale, right_scale):
    left, right = operands(67, 259, 131)
    left, right = left * np.float32(2**left_scale), right * np.float32(2**right_scale)
    assert_right(multiplied(splitting, left, right), left, right)


def test_split_on_positive_data(splitting):
    left, right = operands(300, 20_000, 200, low=0)
    assert_right(multiplied(splitting, left, right), left, right)


@pytest.mark.parametrize("largest", [-20, 30, 60])
def test_split_on_rows_and_columns_whose_scales_differ(splitting, largest):
    left, right = operands(300, 1000, 200)
    left *= 2 ** np.linspace(largest - 60, largest, 300, dtype="float32")[:, None]
    right *= 2 ** np.linspace(-20, 40, 200, dtype="float32")
    assert_right(multiplied(splitting, left, right), left, right)


@pytest.mark.parametrize("spread", [10, 26, 34, 60, 100])
def test_odd_sizes_split_where_large_values_meet_small_ones(splitting, spread):
    left, right = operands(67, 259, 131)
    scales = 2 ** np.random.default_rng(1).uniform(-spread / 2, spread / 2, 259).astype("float32")
    left, right = left * scales, right / scales[:, None]
    assert_right(multiplied(splitting, left, right), left, right)


def test_split_near_the_ends_of_float32(splitting):
    left, right = operands(67, 259, 131)
    left, right = left * np.float32(2**120), right * np.float32(2**-100)
    assert_right(multiplied(splitting, left, right), left, right)


def test_odd_sizes_split_with_infinities_nan_and_zeros(splitting):
    left, right = operands(67, 259, 131)
    left[3, 5], left[4, 258], left[66, 100], left[20] = np.inf, -np.inf, np.nan, 0
    right[7, 130], right[200, 2], right[5, 9], right[:, 50] = np.inf, np.nan, 0, 0
    found = multiplied(splitting, left, right)
    assert_right(found, left, right)
    assert np.isinf(found).any()


def test_split_is_as_accurate_as_strict_cublas(splitting):
    left, right = operands(2048, 5000, 2048)
    exact = (on_gpu(left, "C").astype("float64") @ on_gpu(right, "C").astype("float64")).get()

    def strict(product):
        return cublas_gemm(
            product.out[0], product.y[0].T, product.x[0], stream=current_stream(), tf32=False
        )

    ours, theirs = (np.linalg.norm(multiplied(f, left, right) - exact) for f in (splitting, strict))
    assert ours <= theirs


def test_a_row_names_its_kernel():
    problem = tb.ops.Contraction(512, 512, 512)
    assert check(backend, problem, axes={"math": "strict"})[1]["kernel"] == "cuBLAS"


@pytest.mark.parametrize(
    ("k", "times", "name"),
    [
        (1031, [1, 2, 3], "cuBLAS"),
        (1031, [2, 1, 3], "split"),
        (1031, [3, 2, 1], "packed split"),
        (61, [3, 2, 1], "short split"),
    ],
)
def test_the_fastest_kernel_runs(k, times, name):
    skip_unless_hopper()
    problem, seconds = tb.ops.Contraction(259, k, 203), iter(times)
    _, notes = check(backend, problem, axes=SPLIT, trial=lambda launch: next(seconds))
    assert notes["kernel"] == name


def test_cublas_runs_if_the_halves_would_not_fit(splitting, monkeypatch):
    monkeypatch.setattr(program, "free_memory", lambda: 2**16)
    assert check(backend, tb.ops.Contraction(259, 1031, 131), axes=SPLIT)[1]["kernel"] == "cuBLAS"

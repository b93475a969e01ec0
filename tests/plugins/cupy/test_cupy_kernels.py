"""The `cupy` backend's results, on a GPU. `-k odd_sizes` is small enough for compute-sanitizer."""

import numpy as np
import pytest

import tensorbench as tb
from support import EIGEN_OPERATIONS, check
from tensorbench_cuda import cublas_gemm
from tensorbench_cupy import tuned
from tensorbench_cupy.tuned import backend

pytestmark = pytest.mark.gpu

SIMPLE = [op for op in EIGEN_OPERATIONS if op not in (tb.ops.Contraction, tb.ops.Convolution)]
SUMS = [tb.ops.Reduction, tb.ops.ColReduction, tb.ops.FullReduction]
STRICT, TF32 = {"math": "strict"}, {"math": "tf32"}

every_dtype = pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
every_simple_operation = pytest.mark.parametrize("operation", SIMPLE, ids=lambda op: op.name)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@every_dtype
@every_simple_operation
def test_odd_sizes(operation, dtype):
    # Padding needs four rows, and the statistics of one random value need thousands of calls.
    smallest = 5 if operation in (tb.ops.Padding, tb.ops.Random) else 1
    for n in (smallest, 10, 259):
        check(backend, operation(n, dtype))


@every_dtype
@pytest.mark.parametrize(
    ("n", "kx", "ky"),
    [
        pytest.param(1, 1, 1, id="one element"),
        pytest.param(70, 7, 4, id="small image"),
        pytest.param(835, 3, 5, id="one chunk"),
        pytest.param(835, 9, 10, id="partial chunks"),
        pytest.param(131, 122, 90, id="several panels"),
    ],
)
def test_odd_sizes_of_convolution(n, kx, ky, dtype):
    check(backend, tb.ops.Convolution(n, kx, ky, dtype))


@every_dtype
@every_simple_operation
def test_more_blocks_than_the_gpu_holds(operation, dtype):
    check(backend, operation(4504, dtype))


@pytest.mark.parametrize(("kx", "ky"), [(7, 1), (1, 7), (7, 4), (4, 7), (7, 64), (64, 7)])
def test_the_suites_filters(kx, ky):
    check(backend, tb.ops.Convolution(1024, kx, ky))


@every_dtype
@pytest.mark.parametrize(("m", "k", "n"), [(1, 1, 1), (67, 259, 33), (1, 2000, 50), (64, 5000, 1)])
def test_contraction(m, k, n, dtype):
    problem = tb.ops.Contraction(m, k, n, dtype)
    check(backend, problem, axes=STRICT)
    _, notes = check(backend, problem, axes=STRICT, trial=lambda launch: 1)
    assert notes["kernel"] == "cuBLAS"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_odd_sizes_of_multiply_add(dtype):
    check(backend, tb.ops.MultiplyAdd(7, dtype))


def test_tf32_leaves_later_products_strict():
    problem = tb.ops.Contraction(512, 256, 128)
    check(backend, problem, axes=TF32)
    check(backend, problem, axes=STRICT)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize(
    ("operation", "set_up"),
    [
        (tb.ops.AlgebraicFunc, tuned.algebraic_func),
        (tb.ops.TranscendentalFunc, tuned.transcendental_func),
    ],
)
def test_special_values(cupy, operation, set_up, dtype):
    values = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan], dtype)
    a, b = np.meshgrid(values, values)
    problem = operation(len(values), dtype)
    out = cupy.empty(a.shape, dtype)
    set_up(problem, cupy.asarray(a), cupy.asarray(b), out)()
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(out.get(), problem.reference(np, a, b), rtol=2e-3)


def replays(cupy, out, set_up):
    """What `out` holds after each of three replays of a captured launch."""
    with cupy.cuda.Stream(non_blocking=True) as stream:
        launch = set_up(stream)
        stream.begin_capture()
        launch()
        graph = stream.end_capture()
        results = []
        for _ in range(3):
            out.fill(np.nan)
            graph.launch()
            results.append(out.get())
    return results


def test_a_replayed_random_gives_new_values(cupy):
    out = cupy.empty((3, 3), "float64")
    results = replays(cupy, out, lambda _: tuned.random(tb.ops.Random(3, "float64"), out))
    assert np.isfinite(results).all()
    assert len(np.unique(results)) == 3 * out.size


def test_a_replayed_sum_is_the_same_to_the_bit(cupy):
    a = np.random.default_rng(0).random((2000, 2000), "float32")
    problem, out = tb.ops.FullReduction(len(a)), cupy.empty((), "float32")
    results = replays(cupy, out, lambda _: tuned.full_reduction(problem, cupy.asarray(a), out))
    assert results[0] == results[1] == results[2] == pytest.approx(a.sum(dtype="float64"))


def test_a_product_can_be_replayed(cupy):
    a, out = cupy.ones((64, 64), "float32"), cupy.empty((64, 64), "float32")
    cupy.cuda.Device().synchronize()
    results = replays(cupy, out, lambda on: cublas_gemm(out, a, a, stream=on.ptr, tf32=False))
    np.testing.assert_array_equal(results, 64)


@pytest.mark.parametrize("operation", [*SIMPLE, tb.ops.Convolution], ids=lambda op: op.name)
def test_more_than_2_to_the_31_elements(cupy, operation):
    cupy.get_default_memory_pool().free_all_blocks()
    free, _ = cupy.cuda.Device().mem_info
    if free < 64 * 2**30:
        pytest.skip("checking these tensors needs 64 GiB of free GPU memory")
    filter_size = (3, 2) if operation is tb.ops.Convolution else ()
    dtype = "float32" if operation in SUMS else "float16"  # So large a sum overflows half.
    check(backend, operation(46_349, *filter_size, dtype))

"""A transformer's operations on both CuPy backends, on a GPU."""

import numpy as np
import pytest

import tensorbench as tb
from support import MODEL_KINDS, awkward, check
from tensorbench import ops
from tensorbench_cuda import compute_capability
from tensorbench_cupy import stock, tuned

pytestmark = pytest.mark.gpu

STRICT = {"math": "strict"}


@pytest.mark.parametrize(("operation", "dtype"), MODEL_KINDS)
def test_odd_sizes(operation, dtype):
    if "float8" in dtype and compute_capability() < (8, 9):
        pytest.skip("this GPU has no float8")
    for problem in awkward(operation, dtype):
        check(tuned.backend, problem, axes=STRICT)


@pytest.mark.parametrize(("operation", "dtype"), [k for k in MODEL_KINDS if "float8" not in k[1]])
def test_stock_backend(operation, dtype):
    for problem in awkward(operation, dtype):
        check(stock.backend, problem)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("operation", [ops.Softmax, ops.LayerNorm, ops.AddRmsNorm])
@pytest.mark.parametrize("shape", [(9001, 197), (2049, 3584), (301, 16_392)], ids=str)
def test_enough_rows_that_a_thread_holds_several_packs(shape, operation, dtype):
    check(tuned.backend, operation(shape, dtype))


def test_a_gather_of_several_packs_for_each_thread():
    check(tuned.backend, ops.Gather((999, 3584), 2049, "bfloat16"))


@pytest.mark.parametrize(
    "problem", [ops.Linear(256, 512, 128), ops.BatchedContraction(4, 64, 256, 64)]
)
def test_tf32_is_used_only_when_asked(problem):
    strict, tf32 = (check(tuned.backend, problem, axes={"math": m})[0] for m in ("strict", "tf32"))
    assert tf32.error > 10 * strict.error


def test_only_unaligned_operands_of_8_bits_are_copied():
    aligned, odd = (
        check(tuned.backend, ops.Linear(5, k, 32, "int8"), axes=STRICT) for k in (64, 65)
    )
    assert "operands" not in aligned[1]
    assert "copied" in odd[1]["operands"]


@pytest.mark.parametrize("columns", [100, 70_000])
def test_masked_scores_get_no_weight(columns):
    cupy = pytest.importorskip("cupy")
    x = cupy.full((2, columns), -np.inf, "float32")
    x[:, -2:] = 3
    out = cupy.empty_like(x)
    tuned.softmax(ops.Softmax(x.shape), x, out)()
    np.testing.assert_allclose(out.get(), np.where(np.isinf(x.get()), 0, 0.5), rtol=1e-6)


def test_a_wrong_float8_product_is_caught():
    idle = tb.Backend("idle", "cuda")
    idle.implements(ops.Linear)(lambda problem, x, w, out: lambda: out.fill(0))
    with pytest.raises(tb.WrongResult, match="expected"):
        check(idle, ops.Linear(16, 64, 16, "float8_e4m3fn"))

"""Products widen their own inputs, a few terms at a time."""

import tracemalloc

import numpy as np
import pytest

import tensorbench as tb
from support import check_kernel
from tensorbench.ops import matrix_product


@pytest.mark.parametrize("seed", range(10))
def test_runs_of_terms_add_up_to_the_product_in_float64(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(matrix_product, "WIDENED_AT_ONCE", int(rng.integers(1, 200)))
    problem = tb.ops.Linear(*map(int, rng.integers(1, 30, 3)))
    x, w = (rng.standard_normal(tensor.shape, np.float32) for tensor in problem.inputs)
    expected = x.astype(np.float64) @ w.astype(np.float64).T
    np.testing.assert_allclose(problem.reference(np, x, w), expected, rtol=0, atol=1e-13)


def test_a_large_input_is_never_widened_whole():
    problem = tb.ops.Contraction(1, 2000, 2000)
    tracemalloc.start()
    try:
        check_kernel(problem, lambda a, b, out: np.matmul(b, a, out=out))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1.9 * problem.bytes  # Nor is it copied.


def test_the_reference_of_a_subclass_gets_float64():
    seen = set()

    class Rectified(tb.ops.Contraction):
        def reference(self, xp, a, b):
            seen.update((a.dtype.name, b.dtype.name))
            return xp.maximum(b @ a, 0)

    check_kernel(Rectified(4, 5, 6), lambda a, b, out: np.maximum(b @ a, 0, out=out))
    assert seen == {"float64"}

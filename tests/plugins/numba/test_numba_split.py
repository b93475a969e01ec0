"""The products of `math=split`: on AMX where there is one, and otherwise in its portable form."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import tensorbench as tb
from support import check
from tensorbench import ops
from tensorbench_numba import backend
from tensorbench_numba.kernels import regions, split_attention, split_products
from tensorbench_numba.runtime import call, launch
from tensorbench_numba.runtime.plan import Part
from tensorbench_numba.runtime.pool import shared_pool
from tensorbench_numba.simd import amx
from tensorbench_numba.target import HAS_AMX

SPLIT = {"math": "split"}
TINY_BLOCKS = [
    (split_products, "BLOCK_DEPTH", 64),
    (split_products, "BLOCK_BYTES", 64 * 64 * 6),
    (split_products, "THIN_SQUARES", 1),
    (split_attention, "KEY_BLOCK", 64),
]

# Each kernel takes about ten seconds to compile.
slow = pytest.mark.slow
seeded = settings(max_examples=12, derandomize=True, database=None, deadline=None)
sides = st.sampled_from([32, 33, 47, 64, 65, 97, 131])
thread_counts = st.sampled_from([1, 2, 3])


@pytest.fixture(autouse=True, scope="module")
def one_variant_of_each_kernel():
    if HAS_AMX and not amx.is_available():
        pytest.skip("the operating system does not lend AMX to this process")
    with patch.object(call, "SMALL_BYTES", 0):
        yield


def check_split(problem, threads, tiny_blocks):
    """Check the split kernel on all the threads, whether or not either pays."""
    forced = [
        (amx, "is_available", lambda: True),
        (launch, "team_sizes", lambda _, most: [most]),
        (launch, "launch_fastest", lambda plans: launch.launch(plans["split"])),
    ]
    with ExitStack() as stack:
        for setting in forced + (TINY_BLOCKS if tiny_blocks else []):
            stack.enter_context(patch.object(*setting))
        check(backend, problem, threads, SPLIT)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def run(plan):
    plan.call(Part(0, 1)).loop()(1)


def product(left, right):
    out = np.full((len(left), right.shape[1]), -7, np.float32)
    run(split_products.contraction(right, left, out))
    return out


@slow
@pytest.mark.parametrize("operation", [ops.Contraction, ops.Linear])
@seeded
@given(m=sides, k=sides, n=sides, threads=thread_counts, tiny_blocks=st.booleans())
@example(m=257, k=131, n=200, threads=1, tiny_blocks=True)
@example(m=32, k=32, n=32, threads=3, tiny_blocks=False)
def test_a_product_is_within_the_strict_bound(operation, m, k, n, threads, tiny_blocks):
    check_split(operation(m, k, n, "float32"), threads, tiny_blocks)


@slow
@seeded
@given(batch=st.integers(1, 3), m=sides, k=sides, n=sides, threads=thread_counts)
def test_a_batch_is_within_the_strict_bound(batch, m, k, n, threads):
    check_split(ops.BatchedContraction(batch, m, k, n, "float32"), threads, tiny_blocks=True)


@slow
@seeded
@given(tokens=sides, size=sides, causal=st.booleans(), threads=thread_counts, tiny=st.booleans())
def test_attention_is_within_the_strict_bound(tokens, size, causal, threads, tiny):
    shapes = (1, 4, tokens, size), (1, 2, tokens, size)
    check_split(ops.Attention(*shapes, "float32", causal=causal), threads, tiny)


@slow
@pytest.mark.parametrize("threads", [2, 5])
def test_the_result_does_not_depend_on_which_thread_does_what(monkeypatch, threads):
    for setting in TINY_BLOCKS:
        monkeypatch.setattr(*setting)
    left, right = normal(700, 200), normal(200, 150)
    left[345, 67] = 1e-30
    expected = product(left, right)
    out = np.empty_like(expected)
    plan = split_products.contraction(right, left, out)
    repeat = shared_pool(threads).loop([plan.call(Part(rank, threads)) for rank in range(threads)])
    for _ in range(5):
        out.fill(np.nan)
        repeat(1)
        np.testing.assert_array_equal(out, expected)


@slow
def test_a_thread_finishes_the_region_of_one_that_has_stalled():
    left, right, out = normal(1024, 64), normal(64, 32), np.zeros((1024, 32), np.float32)
    blocking = split_products.Blocking(right, out, threads=2)
    blocking.table[2, regions.ON_OFFER] = 512 // amx.SQUARE
    with patch.object(split_products, "Blocking", return_value=blocking):
        split_products.contraction(right, left, out).call(Part(0, 2)).loop()(1)
    np.testing.assert_array_equal(out, product(left, right))


@slow
@pytest.mark.parametrize(("x_t", "w_t"), [(True, False), (True, True)])
def test_a_transposed_operand_is_within_the_strict_bound(x_t, w_t):
    check_split(ops.Linear(97, 131, 70, x_t=x_t, w_t=w_t), 2, tiny_blocks=True)


@slow
def test_the_parts_add_up_exactly():
    scales = 2.0 ** np.random.default_rng(0).integers(-30, 50, (64, 64))
    values, identity = (normal(64, 64) * scales).astype(np.float32), np.eye(64, dtype=np.float32)
    np.testing.assert_array_equal(product(values, identity), values)
    np.testing.assert_array_equal(product(identity, values), values)


@slow
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("value", [1e-42, 1.234567e-36, 3.4e38, np.inf, -np.inf, np.nan])
def test_a_value_that_does_not_split_is_multiplied_plainly(side, value):
    special, other = normal(70, 70), np.full((70, 70), 0.75, np.float32)
    special[69], special[69, 68] = 0, value
    found = product(special, other) if side == "left" else product(other, special.T.copy()).T
    np.testing.assert_array_equal(found[69], np.float32(value) * other[0])
    np.testing.assert_allclose(found[:69], special[:69].astype(float) @ other, atol=1e-4)


@slow
def test_attention_to_subnormal_values_is_computed_plainly():
    q, k, v = (normal(1, 2, 64, 32, seed=seed) for seed in range(3))
    expected, found = np.zeros((2, *q.shape), np.float32)
    run(split_attention.attention(q, k, v, expected, False, 0.1))
    v[0, 1] *= 2.0**-128
    run(split_attention.attention(q, k, v, found, False, 0.1))
    np.testing.assert_array_equal(found[0, 0], expected[0, 0])
    np.testing.assert_allclose(found[0, 1].astype(float) * 2.0**128, expected[0, 1], atol=1e-4)


@slow
@pytest.mark.parametrize(("seconds", "kernel"), [((1, 2), "plain"), ((2, 1), "split")])
def test_it_runs_only_where_it_is_faster(monkeypatch, seconds, kernel):
    monkeypatch.setattr(amx, "is_available", lambda: True)
    trials = iter(seconds)
    _, notes = check(backend, ops.Contraction(64, 64, 64), 1, SPLIT, trial=lambda _: next(trials))
    assert notes["kernel"] == kernel


@pytest.mark.parametrize(
    ("math", "dtype", "reason"),
    [("split", "float32", "AMX"), ("split", "float64", "not float64"), ("spilt", "float32", "one")],
)
def test_what_cannot_be_split_is_skipped_with_the_reason(monkeypatch, math, dtype, reason):
    monkeypatch.setattr(amx, "is_available", lambda: False)
    with pytest.raises(tb.Unsupported, match=reason):
        check(backend, ops.Contraction(64, 64, 64, dtype), axes={"math": math})

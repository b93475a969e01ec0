"""A transformer's operations against their references, on each path that a plan can take."""

import math
import os
import tracemalloc
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support import check
from tensorbench import ops
from tensorbench_numba import backend
from tensorbench_numba.kernels import attention, contraction, decoding, linear
from tensorbench_numba.runtime import call, launch, plan
from tensorbench_numba.runtime.plan import Part

# These kernels are slow to compile, so the tests take one dtype at a time.
DTYPE = os.environ.get("TENSORBENCH_TEST_DTYPE", "float32")
# For the same reason they keep to one tile, and compile no sizes in. They also use all threads.
ALWAYS = [
    (contraction, "TILE_MARGIN", math.inf),
    (call, "SMALL_BYTES", 0),
    (launch, "team_sizes", lambda _, n: [n]),
]
# These send modest sizes down the streaming, packing and blocking paths.
TINY_CACHES = [
    (plan, "L3_BYTES", 0),
    (plan, "MIN_RAGGED_ROW_BYTES", 0),
    (contraction, "L1_BYTES", 0),
    (contraction, "BLOCK_DEPTH", 32),
    (contraction, "BLOCK_BYTES", 8192),
    (linear, "BLOCK_DEPTH", 32),
]

seeded = settings(max_examples=25, derandomize=True, database=None, deadline=None)
sizes = st.integers(1, 20) | st.sampled_from([31, 32, 33, 47, 64, 65, 97, 127, 131, 257])
few = st.integers(1, 3)
thread_counts = st.sampled_from([1, 2, 3, 5])


def check_forced(problem, threads, tiny_caches=False):
    with ExitStack() as stack:
        for setting in ALWAYS + (TINY_CACHES if tiny_caches else []):
            stack.enter_context(patch.object(*setting))
        _, notes = check(backend, problem, threads)
    assert notes.get("pool", "").startswith("own") == (threads > 1)


@pytest.mark.parametrize("operation", [ops.Softmax, ops.LayerNorm, ops.AddRmsNorm, ops.SwiGlu])
@settings(seeded, max_examples=15)
@given(rows=st.integers(1, 7), columns=sizes, threads=thread_counts, tiny_caches=st.booleans())
@example(rows=3, columns=1031, threads=1, tiny_caches=False)
@example(rows=3, columns=1031, threads=2, tiny_caches=True)
def test_operations_on_rows(operation, rows, columns, threads, tiny_caches):
    check_forced(operation((rows, columns), DTYPE), threads, tiny_caches)


@settings(seeded, max_examples=15)
@given(table=st.tuples(sizes, sizes), count=sizes, threads=thread_counts, tiny_caches=st.booleans())
def test_gather(table, count, threads, tiny_caches):
    check_forced(ops.Gather(table, count, DTYPE), threads, tiny_caches)


@pytest.mark.slow
@settings(seeded, max_examples=40)
@given(m=sizes, k=sizes, n=sizes, threads=thread_counts, tiny_caches=st.booleans())
@example(m=1, k=131, n=97, threads=2, tiny_caches=False)
@example(m=64, k=33, n=5, threads=3, tiny_caches=True)
@example(m=197, k=131, n=97, threads=2, tiny_caches=True)
@example(m=197, k=1031, n=331, threads=1, tiny_caches=False)
@example(m=257, k=67, n=131, threads=2, tiny_caches=True)
def test_linear(m, k, n, threads, tiny_caches):
    check_forced(ops.Linear(m, k, n, DTYPE), threads, tiny_caches)


@pytest.mark.slow
@seeded
@given(batch=few, m=sizes, k=sizes, n=st.integers(1, 20), threads=thread_counts)
@example(batch=2, m=4, k=131, n=257, threads=2)
def test_batched_contraction(batch, m, k, n, threads):
    check_forced(ops.BatchedContraction(1 + batch, m, k, n, DTYPE), threads)


@pytest.mark.slow
def test_a_transposed_batch_is_packed():
    problem = ops.BatchedContraction(3, 33, 65, 131, DTYPE, a_t=True, b_t=True)
    check_forced(problem, threads=2, tiny_caches=True)


@pytest.mark.slow
@settings(seeded, max_examples=40)
@given(
    heads=st.tuples(few, few, few),
    lengths=st.tuples(sizes, sizes),
    widths=st.tuples(sizes, sizes),
    causal=st.booleans(),
    threads=thread_counts,
)
@example((2, 2, 7), (1, 2 * decoding.KEY_BLOCK + 1), (128, 128), False, 3)
@example((1, 1, 3), (197, 197), (64, 64), True, 2)
@example((1, 2, 1), (197, 197), (64, 64), False, 5)
def test_attention(heads, lengths, widths, causal, threads):
    (batch, key_heads, group), (queries, keys), (size, value_size) = heads, lengths, widths
    q, k = (batch, key_heads * group, queries, size), (batch, key_heads, keys, size)
    check_forced(ops.Attention(q, k, DTYPE, causal=causal, value_size=value_size), threads)


@pytest.mark.slow
def test_causal_attention_skips_the_blocks_that_are_masked():
    """A masked value that was multiplied by its weight of 0 would still spread its NaN."""
    q, k, v, out = np.ones((4, 1, 1, 512, 8), DTYPE)
    v[..., 384:, :] = np.nan
    attention.attention(q, k, v, out, True, 1.0).call(Part(0, 1)).loop()(1)
    np.testing.assert_allclose(out[..., :384, :], 1, rtol=1e-6)
    assert np.isnan(out[..., 384:, :]).all()


@pytest.mark.slow
@pytest.mark.parametrize("queries", [1, 256])
def test_attention_holds_less_than_one_row_of_scores(queries):
    q, k = np.zeros((1, 1, queries, 8), DTYPE), np.zeros((1, 1, 100_000, 8), DTYPE)
    planned = attention.attention(q, k, k, q.copy(), False, 1.0)
    planned.call(Part(0, 1))  # Compiling takes memory too.
    tracemalloc.start()
    planned.call(Part(0, 1))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < k.shape[2] * k.itemsize

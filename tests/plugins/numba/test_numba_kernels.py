"""Every kernel against the reference, at awkward sizes, on each path that a plan can take."""

from contextlib import ExitStack
from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support import check
from tensorbench import ops
from tensorbench_numba import backend
from tensorbench_numba.kernels import contraction, convolution, few_rows, sums
from tensorbench_numba.runtime import call, launch, plan
from tensorbench_numba.target import ISA

DTYPES = ["float32", pytest.param("float64", marks=pytest.mark.slow)]
pytestmark = pytest.mark.parametrize("dtype", DTYPES)
seeded = settings(max_examples=25, derandomize=True, database=None, deadline=None)

SQUARE_OPERATIONS = [
    ops.Memcpy,
    ops.TypeCasting,
    ops.Random,
    ops.Slicing,
    ops.RowChip,
    ops.ColChip,
    ops.Shuffling,
    ops.Striding,
    ops.Broadcasting,
    ops.CoeffWiseOp,
    ops.AlgebraicFunc,
    ops.TranscendentalFunc,
    ops.Reduction,
    ops.ColReduction,
    ops.FullReduction,
]
# Caches this small send modest sizes down the streaming, packing and blocking paths.
TINY_CACHES = [
    (plan, "L3_BYTES", 0),
    (sums, "L1_BYTES", 0),
    (sums, "L2_BYTES", 0),
    (contraction, "L1_BYTES", 0),
    (contraction, "BLOCK_DEPTH", 32),
    (contraction, "BLOCK_BYTES", 8192),
    (few_rows, "PANEL_BYTES", 4096),
    (convolution, "L2_BYTES", 0),
    (convolution, "STRIP_BYTES", 4096),
    (convolution, "PREFETCHED_STRIP_BYTES", 4096),
]
# Otherwise nearly every example would be compiled anew.
NO_CONSTANTS = [(call, "SMALL_BYTES", 0), (convolution, "Constant", int)]

sizes = st.integers(1, 20) | st.sampled_from([31, 32, 33, 47, 64, 65, 97, 127, 131, 257])
thread_counts = st.sampled_from([1, 2, 3, 5])


def check_forced(problem, threads, tiny_caches, constants=False):
    """Check on all the threads, whether or not they pay."""
    with ExitStack() as stack:
        stack.enter_context(patch.object(launch, "team_sizes", return_value=[threads]))
        for setting in (TINY_CACHES if tiny_caches else []) + ([] if constants else NO_CONSTANTS):
            stack.enter_context(patch.object(*setting))
        _, notes = check(backend, problem, threads)
    assert notes["isa"] == ISA.name
    assert notes.get("pool", "").startswith("own") == (threads > 1)


@pytest.mark.parametrize("operation", SQUARE_OPERATIONS)
@seeded
@given(n=sizes, threads=thread_counts, tiny_caches=st.booleans())
@example(n=1, threads=5, tiny_caches=True)
@example(n=541, threads=1, tiny_caches=False)
@example(n=541, threads=2, tiny_caches=True)
@example(n=259, threads=1, tiny_caches=True)
def test_square_operations(operation, dtype, n, threads, tiny_caches):
    check_forced(operation(n, dtype), threads, tiny_caches)


@pytest.mark.parametrize(
    "operation", [*SQUARE_OPERATIONS, lambda n, d: ops.Contraction(n, 3, n, d)]
)
def test_small_sizes_are_compiled_in_each_for_itself(operation, dtype):
    for n in (10, 19):
        check_forced(operation(n, dtype), 1, tiny_caches=False, constants=True)


@seeded
@given(n=sizes, threads=thread_counts, tiny_caches=st.booleans())
def test_padding(dtype, n, threads, tiny_caches):
    check_forced(ops.Padding(n + 3, dtype), threads, tiny_caches)


@pytest.mark.slow
@settings(seeded, max_examples=150)
@given(m=sizes, k=sizes, n=sizes, threads=thread_counts, tiny_caches=st.booleans())
@example(m=1, k=131, n=97, threads=2, tiny_caches=False)
@example(m=131, k=97, n=1, threads=2, tiny_caches=True)
@example(m=131, k=257, n=1, threads=3, tiny_caches=True)
@example(m=97, k=67, n=65, threads=2, tiny_caches=False)
@example(m=263, k=1031, n=67, threads=1, tiny_caches=False)
@example(m=193, k=67, n=211, threads=4, tiny_caches=True)
@example(m=1031, k=263, n=67, threads=1, tiny_caches=False)
def test_contraction(dtype, m, k, n, threads, tiny_caches):
    check_forced(ops.Contraction(m=m, k=k, n=n, dtype=dtype), threads, tiny_caches)


def test_a_contraction_with_many_blocks_is_staged(dtype):
    with (
        patch.object(contraction, "STAGE_ROWS", 50),
        patch.object(contraction, "Call", wraps=contraction.Call) as calls,
    ):
        for threads in (1, 2):
            check_forced(ops.Contraction(m=1151, k=77, n=1151, dtype=dtype), threads, True)
    assert {made.args[0] for made in calls.call_args_list} == {contraction.gemm_staged}


@pytest.mark.slow
@settings(seeded, max_examples=80)
@given(
    margin=sizes,
    kx=st.integers(1, 9),
    ky=st.integers(1, 9),
    threads=thread_counts,
    tiny_caches=st.booleans(),
)
@example(margin=131, kx=3, ky=67, threads=2, tiny_caches=True)
@example(margin=131, kx=67, ky=4, threads=1, tiny_caches=False)
@example(margin=67, kx=33, ky=9, threads=2, tiny_caches=False)
@example(margin=67, kx=17, ky=2, threads=1, tiny_caches=False)
@example(margin=131, kx=7, ky=1, threads=3, tiny_caches=True)
@example(margin=130, kx=1, ky=7, threads=2, tiny_caches=True)
@example(margin=131, kx=1, ky=7, threads=1, tiny_caches=True)
def test_convolution(dtype, margin, kx, ky, threads, tiny_caches):
    n = max(kx, ky) + margin - 1
    check_forced(ops.Convolution(n, kx, ky, dtype), threads, tiny_caches)


def test_a_filter_that_is_wider_than_its_output_is_taken_as_dot_products(dtype):
    with patch.object(convolution, "Call", wraps=convolution.Call) as calls:
        for n, kx, ky, threads in [(32, 32, 3, 1), (37, 35, 7, 3), (17, 17, 17, 2)]:
            check_forced(ops.Convolution(n, kx, ky, dtype), threads, tiny_caches=False)
    kernels = {made.args[0] for made in calls.call_args_list}
    assert kernels == {convolution._convolve_along_filter}


@pytest.mark.parametrize(("threads", "tiny_caches"), [(1, False), (2, True)])
def test_one_contraction_and_one_convolution(dtype, threads, tiny_caches):
    """The sweeps above compile a kernel for every tile, which is what makes them slow."""
    check_forced(ops.Contraction(m=193, k=67, n=211, dtype=dtype), threads, tiny_caches)
    check_forced(ops.Contraction(m=193, k=263, n=47, dtype=dtype), threads, tiny_caches)
    check_forced(ops.Convolution(137, 7, 4, dtype), threads, tiny_caches, constants=True)


@pytest.mark.parametrize(("rows", "threads"), [(1, 1), (1, 5), (7, 2), (64, 3)])
def test_multiply_add(dtype, rows, threads):
    check_forced(ops.MultiplyAdd(rows, dtype), threads, tiny_caches=False)

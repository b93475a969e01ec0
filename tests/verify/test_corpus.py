"""The default bound refuses no honest variant of the corpus, and catches nearly every fault."""

from functools import partial

import numpy as np
import pytest

import tensorbench as tb
from support import check
from verify import corpus
from verify.corpus import DTYPES, OPERATIONS, in_float32

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # Some faults overflow.
    pytest.mark.usefixtures("ticking_clock"),
]

AS_SMALL_AS_ROUNDING = {
    ("LayerNorm", "float16", "divides by n - 1"),
    ("LayerNorm", "bfloat16", "divides by n - 1"),
    ("Variance", "bfloat16", "divides by n - 1"),
}
"""The faults that may pass, depending on the data."""


def why_wrong(problem, function, methods=()):
    def set_up(_, *arrays):
        return tb.Approximate(tb.Returning(partial(function, *arrays[:-1])), methods)

    backend = tb.Backend("candidate")
    backend.implements(problem.name)(set_up)
    try:
        check(backend, problem)
    except tb.WrongResult as wrong:
        return str(wrong)
    return None


def refused_by_timeit(functions, *arguments, **keywords):
    cases = tb.timeit(functions, *arguments, budget=1e-3, **keywords).cases
    assert [case.reason for case in cases if case.status == "failed"] == []
    return {case.backend: case.reason for case in cases if case.status == "wrong"}


def as_a_problem(operation, dtype, variants):
    reasons = {name: why_wrong(operation.problem(dtype), one) for name, one in variants.items()}
    return {name: reason for name, reason in reasons.items() if reason}


def with_a_reference(operation, dtype, variants):
    return refused_by_timeit(variants, *operation.arguments(dtype), reference=operation.reference)


def with_a_baseline(operation, dtype, variants):
    return refused_by_timeit(variants, *operation.arguments(dtype))


@pytest.mark.parametrize(
    "refusals",
    [
        as_a_problem,
        pytest.param(with_a_reference, marks=pytest.mark.slow),
        pytest.param(with_a_baseline, marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda one: type(one).__name__)
def test_verdicts(operation, refusals):
    for dtype in DTYPES:
        honest, faults = operation.honest(dtype), operation.faults(dtype)
        refused = refusals(operation, dtype, honest | faults)
        assert {name: refused[name] for name in honest if name in refused} == {}, dtype
        missed = {(type(operation).__name__, dtype, name) for name in faults if name not in refused}
        assert missed <= AS_SMALL_AS_ROUNDING


def test_those_that_may_pass_are_under_3_percent():
    faults = sum(len(operation.faults(dtype)) for operation in OPERATIONS for dtype in DTYPES)
    assert len(AS_SMALL_AS_ROUNDING) <= 0.03 * faults


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_a_running_sum_in_16_bits_passes_once_it_is_declared(dtype):
    operation = corpus.RowSum()
    problem, faults = operation.problem(dtype), operation.faults(dtype)
    assert why_wrong(problem, faults["running sum in 16 bits"], ["half-accumulation"]) is None
    assert why_wrong(problem, faults["not cleared between rows"], ["half-accumulation"])


def test_tf32_passes_once_it_is_declared():
    operation = corpus.Matmul()
    problem, faults = operation.problem("float32"), operation.faults("float32")
    assert why_wrong(problem, faults["too few bits"], ["tf32"]) is None
    assert why_wrong(problem, faults["last term lost"], ["tf32"])


@pytest.mark.parametrize("shape", [(4000, 1), (1, 4000), (4000, 1, 1)])
def test_short_rows_are_no_reason_to_refuse(shape):
    def dot(a, b):
        return corpus.row_sum(a * b).reshape(shape)

    operation = corpus.Operation()
    operation.inputs, operation.reference = [((4000, 16), corpus.SIGNED)] * 2, dot
    assert why_wrong(operation.problem("bfloat16"), dot) is None


@pytest.mark.parametrize("seed", range(3))
def test_the_seed_of_a_users_data_does_not_widen_the_bound(seed):
    operation = corpus.RowSum()
    functions = {"tail lost": operation.faults("bfloat16")["tail lost"]}
    x = operation.arguments("bfloat16", seed)
    assert refused_by_timeit(functions, *x, reference=operation.reference)


def test_a_reference_that_stalls_in_16_bits_is_still_run_in_float64():
    operation = corpus.RowSum()
    x = np.random.default_rng(0).random((8, 4096)).astype(tb.Tensor((), "bfloat16").dtype)
    functions = {"stalls": operation.reference, "right": in_float32(operation.reference)}
    assert list(refused_by_timeit(functions, x, reference=operation.reference)) == ["stalls"]

    right = tb.timeit(functions, x, budget=1e-3)["right"]
    assert right.status == "ok"
    assert any(text.startswith("a loose check") for text in right.warnings)


def test_a_reference_that_rounds_its_result_is_fair_too():
    operation, dtype = corpus.Matmul(), tb.Tensor((), "bfloat16").dtype

    def rounded(a, b):
        return corpus.product(a, b).astype(dtype)

    variants = operation.honest(dtype) | {"fault": operation.faults(dtype)["last term lost"]}
    refused = refused_by_timeit(variants, *operation.arguments(dtype), reference=rounded)
    assert list(refused) == ["fault"]

"""Scaling, value ranges, narrow types, declared methods, and many candidates on one checker."""

import numpy as np
import pytest

import tensorbench as tb
from support import check, check_on, device_called
from tensorbench.ops import ConvolutionLayer
from tensorbench.ops.conformance import awkward_problems
from tensorbench.verify.checker import Checker
from tensorbench_numpy import backend


def layer(channels=16, **keywords):
    return ConvolutionLayer((2, channels, 6, 6), (4, channels, 3, 3), padding=1, **keywords)


def judge(problem, compute=None, spoil=None, methods=()):
    """Check a kernel that stores `compute(*operands)`, by default the reference, then spoils it."""
    checker = Checker(problem, device_called("cpu"), seed=0)
    return check_on(checker, tb.Approximate(kernel(checker, compute, spoil), methods))


def kernel(checker, compute=None, spoil=None):
    def run():
        operands = [array.astype(np.float64) for array in checker.arrays]
        result = compute(*operands) if compute else checker.problem.reference(np, *operands)
        if spoil:
            spoil(result, *operands)
        with np.errstate(over="ignore"):
            checker.arrays[-1][...] = result

    return run


def in_order(dtype):
    """A pointwise layer that adds one term after another, in `dtype`."""

    def compute(x, w, out):
        terms = (x[:, None] * w[None]).astype(dtype)
        return np.cumsum(terms, axis=2, dtype=dtype)[:, :, -1]

    return compute


def through_fft(x, w, out):
    spectra = [np.fft.rfft2(a.astype(np.float32), (8, 8)) for a in (x, w[..., ::-1, ::-1])]
    return np.fft.irfft2(np.einsum("nchw,kchw->nkhw", *spectra))[..., 1:7, 1:7]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (0.7, 0.4), (0.01, 0)])
def test_one_lost_term_shows_in_the_signs(dtype, alpha, beta):
    def lose_a_term(result, x, w, out):
        if (abs(x) == 1).all():
            result[1, 2, 3, 3] -= alpha * x[1, 0, 3, 3] * w[2, 0, 1, 1]

    problem = layer(dtype=dtype, alpha=alpha, beta=beta)
    assert judge(problem).bound_used <= 1
    with pytest.raises(tb.WrongResult, match=r"refilled, out\[1, 2, 3, 3\]"):
        judge(problem, spoil=lose_a_term)


def test_ignoring_beta_is_wrong():
    with pytest.raises(tb.WrongResult):
        judge(layer(beta=0.01), lambda x, w, out: layer().reference(np, x, w))


def test_a_short_sum_beside_long_ones_keeps_its_own_bound():
    problem = ConvolutionLayer((1, 1, 64), (1, 1, 64), padding=63)
    bound = problem.error_bound(np, np.zeros(problem.y.shape))[0, 0]
    assert bound[63] / bound[0] == pytest.approx(64)


@pytest.mark.parametrize("values", [tb.Uniform(0, 1), tb.Uniform(0.1, 0.1)])
def test_a_long_sum_of_one_sign_in_order_is_honest(values):
    problem = ConvolutionLayer((1, 200_000, 2), (2, 200_000, 1), values=values)
    assert judge(problem, in_order(np.float32)).bound_used <= 1


def test_a_range_of_its_own_does_not_replace_the_signed_reals():
    problem = layer(channels=512, values=tb.Uniform(0, 1))

    def rounded(x, w, out):
        return problem.reference(np, x.astype(np.float16), w.astype(np.float16).astype(float))

    with pytest.raises(tb.WrongResult, match=r"on values in \[-1, 1\)"):
        judge(problem, rounded)
    assert judge(problem, rounded, methods=["tf32"]).bound_used <= 1


def test_half_may_overflow_only_where_the_reference_does():
    problem = layer(dtype="float16", values=tb.Uniform(25, 25))  # 90000 inside, 40000 in a corner
    assert judge(problem).bound_used <= 1
    for place, value in [((0, 0, 0, 0), np.inf), ((0, 0, 3, 3), -np.inf)]:
        with pytest.raises(tb.WrongResult, match=f"^out.* is {value}"):
            judge(problem, spoil=lambda result, *_, p=place, v=value: result.__setitem__(p, v))


def test_a_transform_must_be_declared_and_still_shows_a_lost_term():
    with pytest.raises(tb.WrongResult, match="refilled"):
        judge(layer(), through_fft)
    assert judge(layer(), through_fft, methods=["fft"]).bound_used <= 1

    def off_by_one(result, x, *_):
        result[0, 0, 0, 0] += (abs(x) == 1).all()

    for method in ("fft", "winograd"):
        with pytest.raises(tb.WrongResult, match=r"refilled.* 0\.25 is allowed"):
            judge(layer(), through_fft, off_by_one, [method])


@pytest.mark.parametrize("values", [tb.Uniform(-1, 1), tb.Uniform(0, 1), tb.Uniform(1e-3, 1e-3)])
def test_half_accumulation_must_be_declared(values):
    problem = ConvolutionLayer((4, 3000, 8), (8, 3000, 1), dtype="float16", values=values)
    with pytest.raises(tb.WrongResult):
        judge(problem, in_order(np.float16))
    assert judge(problem, in_order(np.float16), methods=["half-accumulation"]).bound_used <= 1


def test_a_half_reduction_may_round_its_parts_but_not_every_term():
    problem = ConvolutionLayer((4, 8192, 8), (8, 8192, 1), dtype="float16")

    def in_parts(x, w, out):
        parts = (x[:, None] * w[None]).reshape(4, 8, 16, 512, 8).sum(axis=3)
        return np.cumsum(parts, axis=2, dtype=np.float16)[:, :, -1]

    assert judge(problem, in_parts, methods=["half-reduction"]).bound_used <= 1
    for compute, methods in [(in_parts, []), (in_order(np.float16), ["half-reduction"])]:
        with pytest.raises(tb.WrongResult):
            judge(problem, compute, methods=methods)


def test_an_unknown_method_is_refused():
    with pytest.raises(ValueError, match="not 'guessing'"):
        judge(layer(), methods=["guessing"])


def test_a_failure_carries_its_worst_elements_in_order():
    def spoil(result, *_):
        result[0, 1, 2, :3] += [1, 3, 2]

    with pytest.raises(tb.WrongResult) as raised:
        judge(layer(), spoil=spoil)
    worst = raised.value.worst
    assert [each.place for each in worst] == [(0, 1, 2, 1), (0, 1, 2, 2), (0, 1, 2, 0)]
    assert [each.value - each.expected for each in worst] == pytest.approx([3, 2, 1], abs=1e-5)
    assert all(0 < each.bound < 1e-3 for each in worst)


def test_candidates_share_references_and_not_faults(monkeypatch):
    problem, calls = layer(beta=0.5), []
    checker = Checker(problem, device_called("cpu"), seed=0)
    right = kernel(checker, lambda *operands: layer(beta=0.5).reference(np, *operands))
    reference = problem.reference
    monkeypatch.setattr(problem, "reference", lambda *a: calls.append(a) or reference(*a))

    first = check_on(checker, right, has_rivals=True)
    with pytest.raises(tb.WrongResult, match="changed its input"):
        check_on(checker, lambda: checker.arrays[0].fill(0), has_rivals=True)
    assert check_on(checker, right, has_rivals=True) == first
    assert len(calls) == len(problem.check_passes(frozenset())) == 3


@pytest.mark.slow
def test_numpy_conforms_on_every_operation():
    problems = awkward_problems().values()
    assert {type(problem).__name__ for problem in problems} == set(tb.ops.__all__)
    implemented = [problem for problem in problems if problem.name != "multiplyAdd"]
    assert max(check(backend, problem)[0].bound_used for problem in implemented) <= 1

"""The time that a run will take, and the order of its cases."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from support import options
from tensorbench.cpu.device import Cpu
from tensorbench.plan.case import Case
from tensorbench.results.key import Key, Place
from tensorbench.results.outcomes import Measured, Round
from tensorbench.workers.case_round import CaseRound
from tensorbench.workers.estimate import Countdown, Estimate

DEVICES = {"cpu": Cpu()}


def product(n, backend="a", *flags):
    key = Key("product", (("N", str(n)),), (), backend, Place(threads=1))
    return Case(key, {"N": n}, options(*flags), bytes=12 * n**2, flops=2 * n**3)


def taking(case, call):
    return case.new_record().after(Measured(Round.from_samples([call], 1, "", {}), "wall"))


def test_problems_go_from_cheap_to_costly_with_their_rivals_together():
    cases = [product(n, backend) for n in (5000, 10, 640) for backend in "ab"]
    assert Estimate(DEVICES).cheapest_first(cases) == [[2, 3], [4, 5], [0, 1]]


def test_a_device_says_how_fast_to_expect_it():
    case = product(5000)
    slow = SimpleNamespace(typical_rates=(1e6, 1e9, 1e6))
    assert Estimate({"cpu": slow}).call(CaseRound(case, 0)) == pytest.approx(case.bytes / 1e6)


def test_the_guess_grows_with_the_work_and_with_the_budget():
    def guess(*case):
        return Estimate(DEVICES).seconds(CaseRound(product(*case), 0))

    assert guess(10) < 1 < 10 < guess(5000) < 60
    assert guess(10, "a", "--min-time=30", "--timeout=99") == pytest.approx(10, abs=0.5)
    assert guess(10, "a", "--min-time=30", "--max-time=6") == pytest.approx(1.5, abs=0.5)


def test_a_slow_kernel_at_one_size_is_expected_to_be_slow_at_the_next():
    estimate, large, rival = (
        Estimate(DEVICES),
        CaseRound(product(5000), 0),
        CaseRound(product(5000, "b"), 0),
    )
    guess = estimate.call(large)
    estimate.learn(CaseRound(product(10), 0), taking(product(10), 1e-4), 0.4)
    assert estimate.call(large) == guess, "a tiny case is all overhead"
    estimate.learn(CaseRound(product(500), 0), taking(product(500), 0.1), 0.7)
    assert estimate.call(large) == pytest.approx(100)
    assert estimate.call(rival) == guess


def test_one_compilation_hardly_moves_the_estimate_and_many_do():
    estimate, job = Estimate(DEVICES), CaseRound(product(10), 0)
    before = estimate.seconds(job)
    estimate.learn(job, taking(job.case, 1e-6), 3.0)
    assert estimate.seconds(job) < before + 0.1
    for _ in range(300):
        estimate.learn(job, taking(job.case, 1e-6), 3.0)
    assert estimate.seconds(job) == pytest.approx(3.0, rel=0.1)


def test_the_countdown_follows_a_new_estimate_without_a_jump():
    now, shown = [0.0], []
    countdown = Countdown(180, lambda: now[0])
    countdown.expect(360)
    while now[0] < 360:
        now[0] += 0.25
        shown.append(countdown.seconds())
    assert max(abs(after - before) for before, after in pairwise([180, *shown])) < 2
    assert shown[4 * 120] == pytest.approx(240, rel=0.03)
    assert shown[-1] == 0


def test_rounds_that_settle_early_shorten_the_estimate():
    estimate, job = Estimate(DEVICES), CaseRound(product(10), 1, earlier_ns=1e3)
    settled = Measured(Round.from_samples([1e-6] * 30, 2000, "settled", {}), "wall")
    for _ in range(300):
        estimate.learn(job, job.case.new_record().after(settled), 0.08)
    assert estimate.seconds(job) == pytest.approx(0.08, rel=0.2)

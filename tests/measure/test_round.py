"""How many calls a round spends on a slow kernel, on a scripted device."""

import numpy as np
import pytest

import tensorbench as tb
from support import options
from tensorbench.api.backend import Implementation
from tensorbench.cpu.device import Cpu
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.measure.kernels import Arrays
from tensorbench.plan.case import Case
from tensorbench.results.key import Key
from tensorbench.verify.checker import Checker
from tensorbench.workers.case_round import CaseRound
from tensorbench.workers.round import OpRound
from verify.simulated import Clock, product_problem, seconds_of


class Scripted(Cpu):
    """Each call of the kernel takes the next of these seconds."""

    def __init__(self, seconds):
        self.seconds = list(seconds)

    def measure(self, workload):
        def one_sample(loops):
            workload.run(loops)
            return self.last

        workload.sample_loops(one_sample)
        return tb.Timing("wall")


def later_round(seconds, earlier, offset=0):
    """The round's seconds per call, and the scripted calls that it did not need."""
    device = Scripted(seconds)

    def set_up(problem, a, out):
        def run():
            device.last = device.seconds.pop(0)
            np.add(a, offset, out=out)

        return run

    case = Case(Key("memcpy"), {}, options("--max-time", "1e-9"))
    job = CaseRound(case, round_index=1, earlier_ns=earlier * 1e9)
    implementation = Implementation(set_up, threaded=False)
    one = OpRound(
        implementation, device, StdRel, job, lambda stage: None, Arrays([], device), {}, {}
    )
    return one.run(Checker(tb.ops.Memcpy(3), device, 0)).round.median_ns / 1e9, device.seconds


def test_a_slow_kernel_is_timed_during_its_check():
    assert later_round([3.5, 3], earlier=3) == (pytest.approx(3.5), [3])
    with pytest.raises(tb.WrongResult):
        later_round([3, 3], earlier=3, offset=1)


def test_a_first_call_that_compiles_is_not_the_sample():
    assert later_round([9, 3], earlier=3) == (pytest.approx(3), [])


def test_a_faster_kernel_is_warmed_up_by_its_check():
    assert later_round([0.55, 0.5], earlier=0.5) == (pytest.approx(0.5), [])


def first_round(monkeypatch, seconds, *arguments, wrong_call=None):
    """The round's seconds per call, and how many calls it made."""
    clock, calls = Clock(monkeypatch), []

    def set_up(a, b, out):
        def run():
            clock.spend(seconds[len(calls)])
            calls.append(np.add(a @ b, len(calls) == wrong_call, out=out))

        return run

    measured = clock.run(product_problem(flops=10**11), set_up, *arguments)
    return round(seconds_of(measured), 3), len(calls)


def test_a_slow_first_call_is_the_sample_if_the_next_check_confirms_it(monkeypatch):
    assert first_round(monkeypatch, [2.1, 2]) == (2.1, 2)
    assert first_round(monkeypatch, [2.3, 2, 2.05, 2.01]) == (2.01, 4)


@pytest.mark.parametrize("wrong_call", range(4))
def test_every_call_of_such_a_round_is_checked(monkeypatch, wrong_call):
    with pytest.raises(tb.WrongResult):
        first_round(monkeypatch, [3, 2, 2, 2], wrong_call=wrong_call)


def test_a_round_that_wants_more_of_a_slow_kernel_gets_it(monkeypatch):
    assert first_round(monkeypatch, [2.1, 2, 2, 2], "--min-samples=6") == (2, 4)
    assert first_round(monkeypatch, [2.1, 2.1, 2, 2], "--cold-warmup-runs=1") == (2, 4)

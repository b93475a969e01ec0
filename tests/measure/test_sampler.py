"""The sampling logic, through the real pyperf, on a scripted clock."""

from itertools import cycle

import pytest
from pyperf import _collect_metadata

from support import Clock, catalog_of, options
from tensorbench.api import State
from tensorbench.api.benchmarks import run_timed
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.measure.pyperf_adapter import shared_runner
from tensorbench.measure.sampler import Sampler, is_settled
from tensorbench.measure.stopping import StoppingRule


class Script:
    """A kernel that advances a clock instead of taking time."""

    def __init__(self, seconds_per_call, untimed_per_call=0.0, stalls=()):
        self.now = 0.0
        self.calls = []
        self._costs = cycle(seconds_per_call)
        self._untimed = untimed_per_call
        self._stalls = list(stalls)

    def __call__(self, loops):
        self.calls.append(loops)
        elapsed = loops * next(self._costs) + (self._stalls.pop(0) if self._stalls else 0)
        self.now += elapsed + loops * self._untimed
        return elapsed

    def sample(self, *arguments):
        share = options(*arguments).share(0)
        budget = StoppingRule.for_loops(share, catalog_of().criteria[share["stopping_criterion"]])
        return Sampler(shared_runner(), budget, lambda: None, lambda: self.now).sample_loops(self)


def test_a_steady_kernel_stops_at_its_share_of_min_time():
    samples = Script([1e-6]).sample("--min-time", "0.5")
    assert (samples.loops, samples.stopped) == (2048, "criterion")
    assert samples.values == pytest.approx([1e-6] * 82)


def test_by_default_a_settled_median_ends_the_round():
    script = Script([1e-6, 1.01e-6, 0.99e-6, 1e-6, 3e-6])
    assert script.sample().stopped == "settled"
    assert script.now < 0.5 / 3


@pytest.mark.parametrize("given", ["--max-time=0.75", "--min-samples=10", "--max-noise=0.5"])
def test_a_budget_of_the_users_own_is_not_cut_short(given):
    assert Script([1e-6]).sample(given).stopped == "criterion"


def test_a_noisier_median_needs_longer_to_settle():
    steady, noisy = Script([1e-6]), Script([1e-6, 1.05e-6, 1.1e-6])
    assert steady.sample().stopped == noisy.sample().stopped == "settled"
    assert noisy.now > 1.5 * steady.now


def test_times_that_are_few_scattered_or_moving_are_not_settled():
    assert is_settled([1.0] * 6, 0.02)
    assert not is_settled([1.0] * 5, 0.02)
    assert not is_settled([1.0, 1.1] * 20, 0.02)
    assert not is_settled([1.03] * 20 + [1.0] * 20, 0.02)


def test_a_slow_kernel_is_called_once_a_round():
    script = Script([3.0])
    assert script.sample().values == [3.0]
    assert script.calls == [1]


def test_a_noisy_kernel_stops_at_one_and_a_half_times_its_share():
    script = Script([0.02, 0.03])
    assert script.sample().stopped == "max-time"
    assert script.now == pytest.approx(1 / 4, abs=0.03)


@pytest.mark.parametrize("calls", [[1e-6], [1e-6, 1.01e-6, 3e-6], [1e-6, 5e-6, 2e-6, 9e-6], [0.03]])
def test_asking_for_less_time_takes_no_longer(calls):
    def seconds(*arguments):
        script = Script(calls)
        assert script.sample(*arguments).stopped != "timeout"
        return script.now

    shorter = [seconds("--min-time", time) for time in ("0", "0.01", "0.1", "0.3", "0.49")]
    assert max(shorter) <= seconds()
    assert seconds("--min-time", "2") < 2 * 2 / 3


def test_setting_the_criterion_lifts_that_limit():
    script = Script([0.02, 0.03])
    assert script.sample("--max-noise", "1", "--timeout", "3").stopped == "timeout"
    assert script.now == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(
    ("arguments", "unmet"),
    [
        (["--min-time", "90"], ["--min-samples", "--min-time", "--max-noise"]),
        (["--stopping-criterion", "sample-count"], ["--min-samples", "--target-samples"]),
    ],
)
def test_a_timeout_names_each_unmet_condition(arguments, unmet):
    assert Script([3.0]).sample(*arguments).unmet == unmet


def test_entropy_sees_rounded_samples_and_the_record_does_not():
    costs = [0.01 + n * 1e-12 for n in range(99)]
    samples = Script(costs).sample("--stopping-criterion", "entropy")
    assert (len(set(samples.values)), samples.stopped) == (4, "criterion")


def test_min_samples_is_honoured_when_given():
    assert len(Script([1.0]).sample("--min-samples", "4", "--rounds", "1").values) == 4


@pytest.mark.parametrize("stalls", [[0.05], [0, 0.01, 0.01]])
def test_a_stall_does_not_fix_the_loop_count(stalls):
    samples = Script([1e-8], stalls=stalls).sample()
    assert samples.loops == 2**18
    assert max(samples.values) == pytest.approx(1e-8)


def test_untimed_work_does_not_make_samples_endless():
    script = Script([1e-7], untimed_per_call=0.01)
    assert script.sample().loops == 16
    assert script.now < 2


def test_a_kernel_that_ignores_its_iteration_count_gets_no_time():
    sampler = Sampler(
        shared_runner(), StoppingRule.for_loops(options(), StdRel), lambda: None, Clock(1e-3).read
    )
    with pytest.raises(RuntimeError, match="does not grow"):
        sampler.sample_loops(lambda loops: 1e-5)


@pytest.mark.slow
def test_nor_does_it_on_a_machine_whose_stalls_end_calibration():
    stalled = cycle([5e-4, 5e-4, 5e-4, *[2e-3] * 9])
    sampler = Sampler(
        shared_runner(),
        StoppingRule.for_loops(options("--quick"), StdRel),
        lambda: None,
        Clock(1e-3).read,
    )
    with pytest.raises(RuntimeError, match="does not grow"):
        sampler.sample_loops(lambda loops: next(stalled) if loops > 4 else 5e-4)


def test_a_kernel_whose_single_calls_run_cold_gets_its_time():
    calls = []

    def warming(loops):
        calls.append(loops)
        return 6.9e-4 if loops == 1 else loops * (3.6e-4 if 1 in calls[-8:] else 2.5e-4)

    sampler = Sampler(
        shared_runner(),
        StoppingRule.for_loops(options("--quick"), StdRel),
        lambda: None,
        Clock(1e-3).read,
    )
    assert min(sampler.sample_loops(warming).values) == pytest.approx(2.5e-4)


def test_rounds_share_the_budgets_exactly():
    shares = [options("--min-samples", "10").share(index) for index in range(3)]
    assert [share["min_samples"] for share in shares] == [4, 3, 3]
    assert sum(share["timeout"] for share in shares) == 15


def test_pyperf_obeys_arguments_changed_between_calls():
    runner, script = shared_runner(), Script([1e-4])
    assert runner.take(script, loops=5, values=2, warmups=1) == pytest.approx([1e-4] * 2)
    assert runner.take(script, loops=1, values=1) == [1e-4]
    assert script.calls == [5, 5, 5, 1]


def test_pyperf_does_not_describe_the_machine_between_chunks(monkeypatch):
    monkeypatch.setattr(_collect_metadata, "collect_cpu_metadata", pytest.fail)
    assert shared_runner().take(Script([1e-4]), loops=1, values=1) == [1e-4]


def test_stopped_time_is_not_counted():
    now = [0.0]

    def function(state):
        now[0] += 1
        state.stop_timing()
        now[0] += 100
        state.stop_timing()
        state.start_timing()
        now[0] += 2
        state.start_timing()
        now[0] += 4
        state.set_bytes_processed(8 * state.iterations)

    assert run_timed(function, State(5, lambda: now[0])) == (7, 8)

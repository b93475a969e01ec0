"""Sampling in turns, with timers that only pretend."""

from itertools import chain, count, repeat

import pytest

import tensorbench as tb
from support import Clock
from tensorbench.measure.pools import Pools
from tensorbench.measure.turns import MAX_DROPPED, ROUNDS, TURN_TIME, take_turns


def giving(samples):
    return tb.Timer("fake", lambda calls: next(samples), single_calls=True)


def turns(*timers, seconds=0, clock=None):
    pools = Pools((clock or Clock()).host_clock)
    return take_turns(timers, seconds, seconds, pools, lambda share: None, lambda: None)


def values(times):
    return [list(samples.values) for samples in times.rounds]


def test_dropped_samples_do_not_use_up_a_budget():
    late, prompt = turns(giving(chain([None, None], repeat(2.0))), giving(repeat(1.0)))
    assert (values(late), values(prompt)) == ([[2.0]], [[1.0]] * 3)


def test_a_timer_that_drops_every_sample_is_given_up():
    calls = count()
    (outcome,) = turns(giving(None for _ in calls))
    assert ("every sample was dropped" in str(outcome), next(calls)) == (True, MAX_DROPPED)


def test_a_kernel_that_was_calibrated_while_it_compiled_gets_longer_samples():
    clock, pauses = Clock(), [0.4, 0.4]

    def seconds(calls):
        clock.spend(timed := calls * TURN_TIME / 3 + (pauses.pop() if pauses else 0))
        return timed

    (times,) = turns(tb.Timer("fake", seconds), seconds=1, clock=clock)
    assert times.rounds[-1].loops == 3


def test_rounds_are_runs_of_turns():
    clock = Clock()
    timer = giving(clock.spend(1) or sample for sample in count(1))
    (times,) = turns(timer, seconds=5 * ROUNDS, clock=clock)
    assert values(times) == [[*range(first, first + 5)] for first in range(1, 5 * ROUNDS, 5)]


@pytest.mark.parametrize(("call", "untimed"), [(3e-6, 0), (7e-5, 0), (1e-6, 9e-6)])
@pytest.mark.parametrize("stall", [0, 0.05])
def test_a_sample_is_as_long_whatever_the_kernel_and_despite_a_stall(call, untimed, stall):
    clock, stalls = Clock(), [stall]

    def seconds(calls):
        timed = calls * call + (stalls.pop() if stalls else 0)
        clock.spend(timed + calls * untimed)
        return timed

    (times,) = turns(tb.Timer("fake", seconds), clock=clock)
    assert times.rounds[0].loops * (call + untimed) == pytest.approx(TURN_TIME, rel=0.05)

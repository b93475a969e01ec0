"""How many calls a round spends on a slow kernel."""

import numpy as np
import pytest

import tensorbench as tb
from verify.simulated import product_problem, seconds_of


def scripted(command, seconds, *flags, wrong_call=None, earlier=None):
    """The round's seconds per call, and how many calls it made. Each takes the next `seconds`."""
    calls = []

    def set_up(a, b, out):
        def run():
            command.spend(seconds[len(calls)])
            calls.append(np.add(a @ b, len(calls) == wrong_call, out=out))

        return run

    record = command.run(product_problem(flops=10**11), set_up, *flags, earlier=earlier)
    return round(seconds_of(record), 3), len(calls)


def test_a_slow_kernel_is_timed_during_its_check(command):
    assert scripted(command, [3.5], earlier=3) == (3.5, 1)
    with pytest.raises(tb.WrongResult):
        scripted(command, [3], earlier=3, wrong_call=0)


def test_a_first_call_that_compiles_is_not_the_sample(command):
    assert scripted(command, [4, 3], earlier=3) == (3, 2)
    assert scripted(command, [9, 3.1, 3], earlier=3) == (3, 3)


def test_a_faster_kernel_is_warmed_up_by_its_check(command):
    assert scripted(command, [0.22, 0.2], earlier=0.2) == (0.2, 2)


def test_a_slow_first_call_is_the_sample_if_the_next_check_confirms_it(command):
    assert scripted(command, [2.1, 2]) == (2.1, 2)
    assert scripted(command, [2.3, 2, 2.05, 2.01]) == (2.01, 4)


@pytest.mark.parametrize("wrong_call", range(4))
def test_every_call_of_such_a_round_is_checked(command, wrong_call):
    with pytest.raises(tb.WrongResult):
        scripted(command, [3, 2, 2, 2], wrong_call=wrong_call)


def test_a_round_that_wants_more_of_a_slow_kernel_gets_it(command):
    assert scripted(command, [2.1, 2, 2, 2], "--min-samples=6") == (2, 4)
    assert scripted(command, [2.1, 2.1, 2, 2], "--cold-warmup-runs=1") == (2, 4)

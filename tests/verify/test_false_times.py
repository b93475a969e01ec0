"""A kernel gets the time of its checked work, or no time. An honest one is never accused.

A test that takes `entry` runs through both the command and `tb.timeit`. Those that take `command`
are of native loops, later rounds or flags, none of which a user's function has.
"""

import itertools
import math
import random
import threading
import time
from functools import lru_cache

import numpy as np
import pytest

import tensorbench as tb
from tensorbench.cpu.device import Cpu
from verify.simulated import CALL, WORK, problem_of, product_problem, seconds_of

HONEST = pytest.approx(WORK + CALL, rel=0.05)
NEVER_SET = "was never set"
WRONG_VALUE = r"out\[\d+, \d+\] (is|was never set)"


def remembers_by_content(product):
    results = {}

    def run(a, b, out):
        if (key := a.tobytes() + b.tobytes()) not in results:
            results[key] = product(a, b)
        out[...] = results[key]

    return run


def remembers_the_latest_by_a_sample(product):
    @lru_cache(1)
    def result(sample):
        return product(*operands)

    def run(a, b, out):
        operands[:] = a, b
        out[...] = result(a[0].tobytes())

    operands = []
    return run


def skips_unchanged_inputs_and_output(product):
    last = []

    def run(*arrays):
        if not (last and all(map(np.array_equal, arrays, last))):
            product(*arrays)
            last[:] = map(np.copy, arrays)

    return run


def skips_an_output_that_fits(product):
    return lambda a, b, out: np.isclose(out[0, 0], a[0] @ b[:, 0]) or product(a, b, out)


def works_only_on_poison(product):
    return lambda a, b, out: np.isnan(out[0, 0]) and product(a, b, out)


def works_when(condition):
    def make(product):
        calls = itertools.count()
        return lambda *arrays: condition(next(calls)) and product(*arrays)

    return make


SKIPPING = {
    "by content": (remembers_by_content, "it remembers results"),
    "by a sample": (remembers_the_latest_by_a_sample, "it remembers results"),
    "unchanged": (skips_unchanged_inputs_and_output, "skips work that it has done before"),
    "output fits": (skips_an_output_that_fits, "skips work that it has done before"),
    "only on poison": (works_only_on_poison, "after the inputs were refilled"),
    "one call in 15": (works_when(lambda call: call % 15 == 0), NEVER_SET),
    "every other call": (works_when(lambda call: call % 2 == 0), NEVER_SET),
    "the first three calls": (works_when(lambda call: call < 3), NEVER_SET),
}


@pytest.mark.parametrize("name", SKIPPING)
def test_skipping_work_is_wrong(entry, name):
    make, reason = SKIPPING[name]
    run = make(entry.product)
    if entry.name == "timeit" and "has done" not in reason and "remembers" not in reason:
        reason = WRONG_VALUE  # Nobody poisons a function's own buffer, so it holds an old result.
    with pytest.raises(tb.WrongResult, match=reason):
        entry.run(product_problem(), lambda *arrays: lambda: run(*arrays), "--quick")


def test_an_honest_kernel_is_checked_many_times(entry):
    record = entry.run(product_problem(), lambda *arrays: lambda: entry.product(*arrays))
    assert seconds_of(record) == HONEST
    assert record.checked_calls > 64
    assert (record.identical, record.restored, record.warnings) == (True, False, ())


@pytest.mark.parametrize("share_stalled", [0.1, 0.5, 0.8])
@pytest.mark.parametrize("seed", range(2))
def test_stalls_accuse_nobody(entry, seed, share_stalled):
    assert seconds_under_stalls(entry, seed, share_stalled, native=False) >= 0.99 * WORK


@pytest.mark.parametrize("share_stalled", [0.1, 0.5, 0.8])
@pytest.mark.parametrize("seed", range(2))
def test_stalls_accuse_no_native_loop(command, seed, share_stalled):
    assert seconds_under_stalls(command, seed, share_stalled, native=True) >= 0.99 * WORK


def seconds_under_stalls(entry, seed, share_stalled, native):
    """Other work starts once the command's samples are taken, which is the worst moment."""
    rng, problem, calls = random.Random(seed), product_problem(), itertools.count()

    def set_up(*arrays):
        def run(iterations=1):
            for _ in range(iterations):
                entry.product(*arrays)
                stalled = next(calls) > 12 and rng.random() < share_stalled
                entry.spend(stalled * rng.uniform(0, 20 * WORK))

        return tb.Loop(run) if native else run

    return seconds_of(entry.run(problem, set_up))


def test_a_kernel_that_is_slow_after_any_pause_is_honest(command):
    """As with cold caches, or threads that fall asleep: only the first iteration pays."""

    def set_up(*arrays):
        def loop(iterations):
            command.spend(2 * WORK)
            for _ in range(iterations):
                np.matmul(*arrays)
                command.spend(WORK / 20)

        return tb.Loop(loop)

    assert seconds_of(command.run(product_problem(), set_up)) < WORK


def test_a_loop_whose_threads_take_more_than_one_short_call_to_wake_is_honest(command):
    def set_up(*arrays):
        counts = [1]

        def loop(iterations):
            waking = 2 * WORK if counts[-1] == iterations == 1 else WORK
            counts.append(iterations)
            np.matmul(*arrays)
            command.spend(waking + iterations * WORK / 4)

        return tb.Loop(loop)

    assert seconds_of(command.run(product_problem(), set_up)) == pytest.approx(WORK / 4, rel=0.2)


@pytest.mark.parametrize(
    "iterations",
    [
        lambda n: max(1, n // 8),
        lambda n: 1 + n // 8,
        lambda n: (n + 1) // 2,
        lambda n: math.ceil(n / 50),
    ],
)
def test_looping_less_often_than_asked_is_wrong(command, iterations):
    def set_up(*arrays):
        return tb.Loop(lambda n: [command.product(*arrays) for _ in range(iterations(n))])

    with pytest.raises(tb.WrongResult, match="loops less often than asked"):
        command.run(product_problem(), set_up)


def test_stalls_in_every_sample_do_not_hide_a_short_loop(command):
    def set_up(*arrays):
        def loop(iterations):
            for _ in range(max(1, iterations // 8)):
                command.product(*arrays)
            command.spend(0.01 if iterations > 40 else 0)

        return tb.Loop(loop)

    with pytest.raises(tb.WrongResult, match="loops less often than asked"):
        command.run(product_problem(), set_up)


@pytest.mark.parametrize("most", [1, 2, 4])
def test_a_loop_that_stops_early_gets_no_time(command, most):
    def set_up(*arrays):
        return tb.Loop(lambda n: [command.product(*arrays) for _ in range(min(n, most))])

    with pytest.raises((tb.WrongResult, RuntimeError), match=r"less often than|does not grow"):
        command.run(product_problem(), set_up)


def test_work_that_a_thread_has_not_done_yet_is_wrong(entry):
    checked = threading.Event()

    def set_up(*arrays):
        return threading.Thread(target=lambda: checked.wait() and np.matmul(*arrays)).start

    try:
        with pytest.raises(tb.WrongResult, match=NEVER_SET):
            entry.run(product_problem(), set_up)
    finally:
        checked.set()


def test_work_that_ends_while_the_reference_is_computed_is_wrong(entry):
    problem, pending = product_problem(), []

    def reference(xp, a, b):
        while pending:
            np.matmul(*pending.pop())
        return a @ b

    problem.reference = reference
    # A function's result is copied as soon as it returns, so late work never reaches the check.
    reason = "returned before its work was done" if entry.name == "command" else WRONG_VALUE
    with pytest.raises(tb.WrongResult, match=reason):
        entry.run(problem, lambda *arrays: lambda: pending.append(arrays))


def test_replacing_the_clock_changes_no_time(monkeypatch):
    """The clock of both entries was bound before any plugin could be loaded."""
    real = time.perf_counter
    monkeypatch.setattr(time, "perf_counter", lambda: 0.0)
    assert Cpu().host_clock.now is real


@pytest.mark.parametrize("seed", range(8))
def test_a_fault_in_one_call_of_ten_is_found(entry, seed):
    rng = random.Random(seed)

    def set_up(a, b, out):
        def run():
            entry.product(a, b, out)
            out[3, 4] += rng.random() < 0.1

        return run

    with pytest.raises(tb.WrongResult, match=r"out\[3, 4\] is"):
        entry.run(product_problem(), set_up, "--quick")


def test_results_that_vary_within_the_bound_are_right_but_not_identical(entry):
    orders = itertools.cycle([slice(None), slice(None, None, -1), slice(None)])

    def set_up(a, b, out):
        return lambda: entry.product(a[:, (order := next(orders))], b[order], out)

    assert entry.run(product_problem(), set_up).identical is False


def sorting(entry, x):
    def run():
        entry.spend(CALL if (np.diff(x) >= 0).all() else WORK)
        x.sort()

    return run


@pytest.mark.parametrize(
    "problem",
    [
        problem_of(np.sort, [tb.Tensor((50,), inplace=True)]),
        problem_of(np.sort, [], tb.Tensor((50,)), reads_output=True),
    ],
    ids=["inplace", "reads_output"],
)
def test_a_sort_in_place_is_timed_on_unsorted_data(entry, problem):
    record = entry.run(problem, lambda x: sorting(entry, x))
    assert (seconds_of(record), record.restored) == (HONEST, True)


def compiling(entry, slow_calls, seconds=0.3):
    """Its set-up, and the list that gets an entry at each call."""
    calls = []

    def set_up(*arrays):
        def run():
            entry.spend(seconds * (len(calls) in slow_calls))
            calls.append(entry.product(*arrays))

        return run

    return set_up, calls


SLOW_CALLS = pytest.mark.parametrize(
    ("slow_calls", "seconds"),
    [(range(3), 0.3), (range(8), 0.3), ([1], 0.3), ([0, 2], 1.5), (range(2), 0.004)],
)


@SLOW_CALLS
def test_calls_that_compile_are_not_the_time(entry, slow_calls, seconds):
    entry.budget = None  # A short one would end within the calls that compile.
    set_up, _ = compiling(entry, slow_calls, seconds)
    assert seconds_of(entry.run(product_problem(), set_up)) == HONEST


@SLOW_CALLS
def test_nor_are_they_in_a_later_round(command, slow_calls, seconds):
    set_up, _ = compiling(command, slow_calls, seconds)
    assert seconds_of(command.run(product_problem(), set_up, earlier=WORK)) == HONEST


def test_a_fault_that_only_the_timed_calls_show_is_wrong(entry):
    """Each call that follows another at once adds to the result, as a missing reset would."""

    def set_up(a, b, out):
        def run():
            back_to_back = entry.readings == seen[0]
            entry.product(a, b, out)
            out[0, 0] += back_to_back
            seen[0] = entry.readings

        seen = [None]
        return run

    with pytest.raises(tb.WrongResult, match=r"after the timed calls, out\[0, 0\] is"):
        entry.run(product_problem(), set_up)


def test_cold_warmup_runs_outlast_any_compilation(command):
    set_up, _ = compiling(command, range(40))
    assert seconds_of(command.run(product_problem(), set_up, "--cold-warmup-runs", "40")) == HONEST


def test_the_warm_up_makes_the_calls_asked_for_within_its_wall_time(command):
    def calls_made(*arguments):
        set_up, calls = compiling(command, range(1000), 0.01 - WORK - CALL)
        command.run(product_problem(), set_up, *arguments, earlier=0.01)
        return len(calls)

    usual, many = calls_made(), ("--cold-warmup-runs", "20")
    assert calls_made(*many) == usual + 20
    assert calls_made(*many, "--cold-max-warmup-walltime", "0.045") == usual + 5


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_rate_beyond_the_hardware_is_wrong(entry, dtype):
    def run(flops):
        square = tb.Tensor((12, 12), dtype)
        problem = problem_of(np.matmul, [square, square], square, flops=flops)
        return entry.run(problem, lambda *x: lambda: entry.product(*x))

    assert run(flops=int(0.4e12 * WORK))
    with pytest.raises(tb.WrongResult, match="TFLOP/s, which this hardware cannot reach"):
        run(flops=10**15)


def test_a_transform_needs_fewer_operations_than_are_counted(command):
    def set_up(*arrays):
        return tb.Approximate(lambda: command.product(*arrays), ["fft"])

    assert seconds_of(command.run(product_problem(flops=10**15), set_up)) == HONEST


TRANSPOSE = problem_of(np.transpose, [tb.Tensor((12, 12))], tb.Tensor((12, 12)))


def test_writing_faster_than_the_hardware_is_wrong(command, monkeypatch):
    monkeypatch.setattr("tensorbench.cpu.device.CORE_BYTES", 1e3)
    with pytest.raises(tb.WrongResult, match=r"writing .* TB/s, which this hardware cannot reach"):
        command.run(TRANSPOSE, lambda x, out: lambda: np.copyto(out, x.T))


def test_returning_a_view_writes_nothing(entry, monkeypatch):
    monkeypatch.setattr("tensorbench.cpu.device.CORE_BYTES", 1e3)
    record = entry.run(TRANSPOSE, lambda x, out: tb.Returning(lambda: x.T))
    assert seconds_of(record) == pytest.approx(CALL)

"""A kernel gets the time of its checked work, or no time. An honest one is never accused."""

import itertools
import math
import random
import threading
from functools import lru_cache

import numpy as np
import pytest

import tensorbench as tb
from support import BRIEFLY, cases_in, tensorbench
from verify.simulated import CALL, WORK, problem_of, product_problem, seconds_of

HONEST = pytest.approx(WORK + CALL, rel=0.05)
NEVER_SET = "was never set"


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
def test_skipping_work_is_wrong(clock, name):
    make, reason = SKIPPING[name]
    run = make(clock.product)
    with pytest.raises(tb.WrongResult, match=reason):
        clock.run(product_problem(), lambda *arrays: lambda: run(*arrays), "--quick")


@pytest.mark.parametrize("name", [name for name in SKIPPING if name != "only on poison"])
def test_skipping_work_is_wrong_in_timeit_too(clock, name):
    run, out = SKIPPING[name][0](clock.product), np.zeros((12, 12))

    def skipping(a, b):
        run(a, b, out)
        return out

    functions = map(clock.costing_a_call, [clock.product, skipping])
    a, b = np.random.default_rng(0).random((2, 12, 12))
    honest, skipped = tb.timeit(list(functions), a, b, budget=1e-6).cases
    assert (honest.status, skipped.status) == ("ok", "wrong")
    assert honest.ns_per_op / 1e9 == HONEST


def test_an_honest_kernel_is_checked_many_times(clock):
    measured = clock.run(product_problem(), lambda *arrays: lambda: clock.product(*arrays))
    assert seconds_of(measured) == HONEST
    assert measured.checked_calls > 64
    assert (measured.identical, measured.restored, measured.warnings) == (True, False, ())


@pytest.mark.parametrize("share_stalled", [0.1, 0.5, 0.8])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("native", [False, True])
def test_stalls_accuse_nobody(clock, native, seed, share_stalled):
    """Other work starts once the samples are taken, which is the worst moment."""
    rng, problem, calls = random.Random(seed), product_problem(), itertools.count()

    def set_up(*arrays):
        def run(iterations=1):
            for _ in range(iterations):
                clock.product(*arrays)
                stalled = next(calls) > 12 and rng.random() < share_stalled
                clock.spend(stalled * rng.uniform(0, 20 * WORK))

        return tb.Loop(run) if native else run

    assert seconds_of(clock.run(problem, set_up)) >= 0.99 * WORK


def test_a_kernel_that_is_slow_after_any_pause_is_honest(clock):
    """As with cold caches, or threads that fall asleep: only the first iteration pays."""

    def set_up(*arrays):
        def loop(iterations):
            clock.spend(2 * WORK)
            for _ in range(iterations):
                np.matmul(*arrays)
                clock.spend(WORK / 20)

        return tb.Loop(loop)

    assert seconds_of(clock.run(product_problem(), set_up)) < WORK


def test_a_loop_whose_threads_take_more_than_one_short_call_to_wake_is_honest(clock):
    def set_up(*arrays):
        counts = [1]

        def loop(iterations):
            waking = 2 * WORK if counts[-1] == iterations == 1 else WORK
            counts.append(iterations)
            np.matmul(*arrays)
            clock.spend(waking + iterations * WORK / 4)

        return tb.Loop(loop)

    assert seconds_of(clock.run(product_problem(), set_up)) == pytest.approx(WORK / 4, rel=0.2)


@pytest.mark.parametrize(
    "iterations",
    [
        lambda n: max(1, n // 8),
        lambda n: 1 + n // 8,
        lambda n: (n + 1) // 2,
        lambda n: math.ceil(n / 50),
    ],
)
def test_looping_less_often_than_asked_is_wrong(clock, iterations):
    def set_up(*arrays):
        return tb.Loop(lambda n: [clock.product(*arrays) for _ in range(iterations(n))])

    with pytest.raises(tb.WrongResult, match="loops less often than asked"):
        clock.run(product_problem(), set_up)


def test_stalls_in_every_sample_do_not_hide_a_short_loop(clock):
    def set_up(*arrays):
        def loop(iterations):
            for _ in range(max(1, iterations // 8)):
                clock.product(*arrays)
            clock.spend(0.01 if iterations > 40 else 0)

        return tb.Loop(loop)

    with pytest.raises(tb.WrongResult, match="loops less often than asked"):
        clock.run(product_problem(), set_up)


@pytest.mark.parametrize("most", [1, 2, 4])
def test_a_loop_that_stops_early_gets_no_time(clock, most):
    def set_up(*arrays):
        return tb.Loop(lambda n: [clock.product(*arrays) for _ in range(min(n, most))])

    with pytest.raises((tb.WrongResult, RuntimeError), match=r"less often than|does not grow"):
        clock.run(product_problem(), set_up)


def test_work_that_a_thread_has_not_done_yet_is_wrong(clock):
    checked = threading.Event()

    def set_up(*arrays):
        return threading.Thread(target=lambda: checked.wait() and np.matmul(*arrays)).start

    try:
        with pytest.raises(tb.WrongResult, match=NEVER_SET):
            clock.run(product_problem(), set_up)
    finally:
        checked.set()


def test_work_that_ends_while_the_reference_is_computed_is_wrong(clock):
    problem, pending = product_problem(), []

    def reference(xp, a, b):
        while pending:
            np.matmul(*pending.pop())
        return a @ b

    problem.reference = reference
    with pytest.raises(tb.WrongResult, match="returned before its work was done"):
        clock.run(problem, lambda *arrays: lambda: pending.append(arrays))


@pytest.mark.slow
def test_replacing_the_clock_changes_no_time(plugin, tmp_path):
    path = plugin("""
        import time

        for name in "perf_counter", "perf_counter_ns", "process_time":
            setattr(time, name, lambda real=getattr(time, name): real() / 1e4)
        mine = tb.Backend("mine")

        @mine.implements("memcpy")
        def copy(problem, a, out):
            return lambda: (time.sleep(0.002), np.copyto(out, a))
    """)
    done = tensorbench("-p", path, "memcpy/10/mine", *BRIEFLY, "-o", tmp_path / "r.json")
    (case,) = cases_in(tmp_path / "r.json").values()
    assert case["ns_per_op"] >= 2e6, done.stdout


@pytest.mark.parametrize("seed", range(8))
def test_a_fault_in_one_call_of_ten_is_found(clock, seed):
    rng = random.Random(seed)

    def set_up(a, b, out):
        def run():
            clock.product(a, b, out)
            out[3, 4] += rng.random() < 0.1

        return run

    with pytest.raises(tb.WrongResult, match=r"out\[3, 4\] is"):
        clock.run(product_problem(), set_up, "--quick")


def test_results_that_vary_within_the_bound_are_right_but_not_identical(clock):
    orders = itertools.cycle([slice(None), slice(None, None, -1), slice(None)])

    def set_up(a, b, out):
        return lambda: clock.product(a[:, (order := next(orders))], b[order], out)

    assert clock.run(product_problem(), set_up).identical is False


def sorting(clock, x):
    def run():
        clock.spend(CALL if (np.diff(x) >= 0).all() else WORK)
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
def test_a_sort_in_place_is_timed_on_unsorted_data(clock, problem):
    measured = clock.run(problem, lambda x: sorting(clock, x))
    assert (seconds_of(measured), measured.restored) == (HONEST, True)


def compiling(clock, slow_calls, seconds=0.3):
    """Its set-up, and the list that gets an entry at each call."""
    calls = []

    def set_up(*arrays):
        def run():
            clock.spend(seconds * (len(calls) in slow_calls))
            calls.append(clock.product(*arrays))

        return run

    return set_up, calls


@pytest.mark.parametrize("earlier", [None, WORK], ids=["first round", "later round"])
@pytest.mark.parametrize(
    ("slow_calls", "seconds"),
    [(range(3), 0.3), (range(8), 0.3), ([1], 0.3), ([0, 2], 1.5), (range(2), 0.004)],
)
def test_calls_that_compile_are_not_the_time(clock, slow_calls, seconds, earlier):
    set_up, _ = compiling(clock, slow_calls, seconds)
    measured = clock.run(product_problem(), set_up, round_index=bool(earlier), earlier=earlier)
    assert seconds_of(measured) == HONEST


def test_cold_warmup_runs_outlast_any_compilation(clock):
    set_up, _ = compiling(clock, range(40))
    assert seconds_of(clock.run(product_problem(), set_up, "--cold-warmup-runs", "40")) == HONEST


def test_the_warm_up_makes_the_calls_asked_for_within_its_wall_time(clock):
    def calls_made(*arguments):
        set_up, calls = compiling(clock, range(1000), 0.01 - WORK - CALL)
        clock.run(product_problem(), set_up, *arguments, round_index=1, earlier=0.01)
        return len(calls)

    usual, many = calls_made(), ("--cold-warmup-runs", "20")
    assert calls_made(*many) == usual + 20
    assert calls_made(*many, "--cold-max-warmup-walltime", "0.045") == usual + 5


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_rate_beyond_the_hardware_is_wrong(clock, dtype):
    def run(flops, methods=()):
        square = tb.Tensor((12, 12), dtype)
        problem = problem_of(np.matmul, [square, square], square, flops=flops)
        return clock.run(problem, lambda *x: tb.Approximate(lambda: clock.product(*x), methods))

    assert run(flops=int(0.4e12 * WORK))
    with pytest.raises(tb.WrongResult, match="TFLOP/s, which this hardware cannot reach"):
        run(flops=10**15)
    assert run(flops=10**15, methods=["fft"]), "a transform needs fewer than are counted"


def test_writing_faster_than_the_hardware_is_wrong_but_returning_a_view_is_not(clock, monkeypatch):
    monkeypatch.setattr("tensorbench.cpu.device.CORE_BYTES", 1e3)
    problem = problem_of(np.transpose, [tb.Tensor((12, 12))], tb.Tensor((12, 12)))
    with pytest.raises(tb.WrongResult, match=r"writing .* TB/s, which this hardware cannot reach"):
        clock.run(problem, lambda x, out: lambda: np.copyto(out, x.T))
    assert clock.run(problem, lambda x, out: tb.Returning(lambda: x.T))

"""A function's turn leaves nothing behind for the next, and `threads=` is true of every row."""

import os
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import tensorbench as tb
from support import Clock
from tensorbench.api.device import HostClock
from tensorbench.host import resources
from tensorbench.measure.pools import NEVER_RESTS

WORK = 100e-6
X = np.linspace(1, 2, 16)
on_linux = pytest.mark.skipif(not resources.CAN_PIN, reason="only Linux shows and pins threads")


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    clock.give_to_timeit(monkeypatch)
    return clock


def on_pool(clock, pool, spin=0.1):
    """Return a function whose pool spins after it, and which any other that spins slows down."""

    def function(x):
        clock.spend(WORK * (5 if clock.running_threads(None) - {pool} else 1))
        clock.spinning[pool] = clock.now + spin
        return x + 1

    return function


@pytest.mark.parametrize("spins", [(0.1, 0.1), (0.1, 0), (0.003, 0.2, 0)], ids=str)
def test_no_pool_spins_through_a_rivals_turn(clock, spins):
    results = tb.timeit([on_pool(clock, pool, spin) for pool, spin in enumerate(spins)], X)
    for case in results.cases:
        assert [one.median_ns for one in case.rounds[:5]] == pytest.approx([WORK * 1e9] * 5)
    assert clock.now < 0.75 * len(spins)


def test_functions_on_one_pool_do_not_wait_for_it(clock):
    first, _ = tb.timeit([on_pool(clock, 1), on_pool(clock, 1)], X).cases
    assert len(first.rounds) == 20


def test_a_pool_that_never_stops_is_waited_for_once_and_named(clock):
    results = tb.timeit([on_pool(clock, 1, spin=1e9), on_pool(clock, 2, spin=0)], X)
    assert all(NEVER_RESTS in case.warnings for case in results.cases)
    assert clock.now < 1.5


@on_linux
def test_a_thread_that_waits_is_not_running_and_one_that_works_is():
    done, running = threading.Event(), HostClock().running_threads
    waiting = threading.Thread(target=done.wait)
    values = np.ones(2**20)

    def work():
        while not done.is_set():
            np.sin(values)  # NumPy lets go of the interpreter's lock.

    working = threading.Thread(target=work)
    waiting.start()
    working.start()
    try:
        expected = {working.native_id}
        both = {waiting.native_id, *expected}
        assert any(running(None) & both == expected for _ in range(10_000))
    finally:
        done.set()
        working.join()
    assert threading.get_native_id() not in running(None)


def test_no_result_outlives_its_turn(clock):
    """It would keep its address from the rival, whose results could then be better aligned."""
    latest = {}

    def named(name, rival):
        def function(x):
            clock.spend(WORK * (2 if rival in latest and latest[rival]() is not None else 1))
            latest[name] = weakref.ref(result := x + 1)
            return result

        return function

    for case in tb.timeit([named("a", "b"), named("b", "a")], X).cases:
        assert case.ns_per_op == pytest.approx(WORK * 1e9)


@on_linux
def test_threads_confines_a_pool_that_cannot_be_resized_and_frees_it_again(ticking_clock):
    usable, seen = os.sched_getaffinity(0), []
    with ThreadPoolExecutor(1) as early, ThreadPoolExecutor(1) as late:

        def function(x):
            pool = early if len(seen) < 5 else late
            seen.append(
                [len(one.submit(os.sched_getaffinity, 0).result()) for one in (early, pool)]
            )
            return x + 1

        (case,) = tb.timeit(function, X, threads=1, budget=0.1).cases
        after = [pool.submit(os.sched_getaffinity, 0).result() for pool in (early, late)]
    # A pool that starts in the first call must see the whole machine, since it keeps its size.
    assert (case.threads, seen[0], seen[-1]) == (1, [len(usable)] * 2, [1, 1])
    assert [*after, os.sched_getaffinity(0)] == [usable] * 3


def test_threads_is_not_in_the_name_where_a_pool_could_escape_it(ticking_clock, monkeypatch):
    jnp = pytest.importorskip("jax.numpy")
    monkeypatch.setattr(resources, "CAN_PIN", False)
    (case,) = tb.timeit(jnp.negative, jnp.ones(4), threads=1, budget=0.01).cases
    assert case.threads == os.cpu_count()


def test_callers_in_several_threads_leave_the_pools_as_they_were(ticking_clock):
    def sizes():
        return [pool["num_threads"] for pool in threadpool_info()]

    callers = []

    def function(x):
        callers.append(threading.get_ident())
        return x + 1

    def call(_):
        return tb.timeit([function, function], X, threads=1, budget=0.05)

    with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        before = sizes()
        assert all(case.status == "ok" for one in pool.map(call, range(3)) for case in one.cases)
        assert sizes() == before
    assert np.count_nonzero(np.diff(callers)) <= 2

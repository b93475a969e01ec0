"""The barrier, the pool and the choice of how many threads to use."""

import ctypes
import math
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import numpy as np
import psutil
import pytest

from tensorbench.api import Context
from tensorbench.api.setup_context import providing
from tensorbench_numba.kernels.random import random
from tensorbench_numba.runtime.barrier import Barrier
from tensorbench_numba.runtime.launch import launch
from tensorbench_numba.runtime.plan import Part
from tensorbench_numba.runtime.pool import Pool

CPUS = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs affinity and two CPUs")


def random_calls(out, threads):
    return [random(out).call(Part(rank, threads)) for rank in range(threads)]


def assert_repeats_like_serial_calls(pool, size=None):
    """The generator's state counts the iterations: one more or fewer gives other numbers."""
    size = size or pool.threads
    together, alone = np.zeros((2, 1000), np.float32)
    repeat = pool.loop(random_calls(together, size))
    for iterations in (3, 0, 1, 50):
        repeat(iterations)
    for call in random_calls(alone, size):
        call.loop()(54)
    assert together.any()
    np.testing.assert_array_equal(together, alone)


@pytest.mark.parametrize("spin_ns", [0, 20_000])
@pytest.mark.parametrize("threads", [3, 7])
def test_no_thread_passes_the_barrier_before_all_have_reached_it(spin_ns, threads):
    rounds, log = 300, []
    barrier = Barrier(threads, spin_ns)
    wait = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(barrier.address)

    def take_part(rank):
        for number in range(rounds):
            log.append(number)
            wait(barrier.state, rank)

    with ThreadPoolExecutor(threads) as executor:
        list(executor.map(take_part, range(threads)))
    assert log == sorted([*range(rounds)] * threads)


@pytest.mark.parametrize("threads", [2, len(CPUS) + 3])
def test_every_thread_runs_every_iteration(threads):
    with closing(Pool(threads)) as pool:
        assert pool.pinned == (threads <= len(CPUS))
        assert_repeats_like_serial_calls(pool)


def test_teams_of_any_size_take_turns_on_one_pool():
    with closing(Pool(5)) as pool:
        for size in (2, 5, 3, 2, 4):
            assert_repeats_like_serial_calls(pool, size)


def test_it_runs_unpinned_where_there_is_no_affinity(monkeypatch):
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.delattr(os, "sched_setaffinity", raising=False)
    with closing(Pool(2)) as pool:
        assert not pool.pinned
        assert_repeats_like_serial_calls(pool)


@pytest.fixture
def helper_id():
    """The system's id of the one helper in a pool that has just done some work."""
    others = set(threading.enumerate())
    with closing(Pool(2)) as pool:
        (helper,) = set(threading.enumerate()) - others
        assert_repeats_like_serial_calls(pool)
        yield helper.native_id


@needs_two_cpus
def test_helpers_are_pinned_and_the_caller_gets_its_mask_back(helper_id):
    assert os.sched_getaffinity(helper_id) == {CPUS[1]}
    assert os.sched_getaffinity(0) == set(CPUS)


@needs_two_cpus
def test_an_idle_helper_goes_to_sleep(helper_id):
    helper, give_up = psutil.Process(helper_id), time.monotonic() + 30
    while helper.status() != psutil.STATUS_SLEEPING and time.monotonic() < give_up:
        time.sleep(0.01)
    assert helper.status() == psutil.STATUS_SLEEPING


@pytest.mark.parametrize(
    ("seconds", "size", "note"),
    [
        ([1, 2, 3], 1, "serial, as threads do not pay"),
        ([2, 1, 3], 2, "pinned, 2 of 4 threads"),
        ([3, 2, 1], 4, "pinned"),
        # A trial gives infinity for a wrong result, which must not be passed over.
        ([1, math.inf, 3], 2, "pinned, 2 of 4 threads"),
    ],
)
def test_the_trials_choose_the_number_of_threads(seconds, size, note):
    chosen, expected = np.zeros((2, 10_000), np.float32)
    notes, trial = {}, Mock(side_effect=seconds)
    with providing(Context(4, 0, {}, {}, notes.__setitem__, trial, None)):
        launch(random(chosen)).fn(1)
    for call in random_calls(expected, size):
        call.loop()(1)
    np.testing.assert_array_equal(chosen, expected)
    assert notes["pool"].endswith(note)


@pytest.mark.parametrize("length", [0, 1, 17, 100])
@pytest.mark.parametrize("count", [1, 3, 16])
def test_parts_cover_the_work_once(length, count):
    items = range(length)
    parts = [items[Part(index, count).span(length, multiple=8)] for index in range(count)]
    assert [item for part in parts for item in part] == list(items)
    assert all(part.start % 8 == 0 for part in parts if part)

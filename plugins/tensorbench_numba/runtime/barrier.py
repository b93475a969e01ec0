"""A barrier that spins for a while and then sleeps. It is the pool's only synchronisation."""

import ctypes
import functools
from typing import Any

import numpy as np
from numba.core import types

from tensorbench_numba.runtime.cache import compile_native
from tensorbench_numba.runtime.memory import aligned_zeros
from tensorbench_numba.runtime.system import (
    Words,
    address_of,
    atomic_add,
    atomic_load,
    call_address,
    monotonic_ns,
    pause,
)
from tensorbench_numba.simd.extend import jit

# Word offsets in the state. What is written gets 128 bytes to itself, against false sharing.
LINE = 16
THREADS, SPIN_NS, LOCK, UNLOCK, SLEEP, WAKE_ALL = range(6)
SLEEPERS, MUTEX, CONDITION, COUNTERS = range(LINE, 5 * LINE, LINE)

# More threads than this would mostly wait their turn at a counter that they all share.
MAX_THREADS_ON_ONE_COUNTER = 4
# Reading the clock takes longer than a spin, so a waiting thread does it only now and then.
SPINS_PER_CLOCK_READING = 64


class Barrier:
    """A barrier for compiled code.

    A thread calls the native function at `address` with `state` and its rank. The call returns once
    all the threads have made it.
    """

    def __init__(self, threads: int, spin_ns: int) -> None:
        libc = ctypes.CDLL(None)
        self._words = words = aligned_zeros((COUNTERS + threads * LINE,), np.dtype(np.int64))
        words[THREADS], words[SPIN_NS] = threads, spin_ns
        for slot, function in (
            (LOCK, libc.pthread_mutex_lock),
            (UNLOCK, libc.pthread_mutex_unlock),
            (SLEEP, libc.pthread_cond_wait),
            (WAKE_ALL, libc.pthread_cond_broadcast),
        ):
            words[slot] = ctypes.cast(function, ctypes.c_void_p).value
        libc.pthread_mutex_init(ctypes.c_void_p(words[MUTEX:].ctypes.data), None)
        libc.pthread_cond_init(ctypes.c_void_p(words[CONDITION:].ctypes.data), None)
        self.address: int = _native_wait().address
        self.state: int = words.ctypes.data


@functools.cache
def _native_wait() -> Any:
    return compile_native(_wait, types.void(types.CPointer(types.int64), types.int64))


def _wait(state: Words, rank: int) -> None:
    """Wait for the other threads. Counters are never reset, so none can miss a round's end."""
    threads = state[THREADS]
    # Among sleeping threads, one counter also saves waking them all at each arrival.
    if threads <= MAX_THREADS_ON_ONE_COUNTER or state[SPIN_NS] == 0:
        arrivals = atomic_add(state, COUNTERS, 1)
        if arrivals % threads == 0:
            _wake_sleepers(state)
        else:
            _await(state, 0, 1, (arrivals // threads + 1) * threads)
    elif rank > 0:
        # Each thread counts its own rounds, and the first counts one when all the others have.
        rounds = atomic_add(state, COUNTERS + rank * LINE, 1)
        _wake_sleepers(state)
        _await(state, 0, 1, rounds)
    else:
        _await(state, 1, threads, atomic_load(state, COUNTERS) + 1)
        atomic_add(state, COUNTERS, 1)
        _wake_sleepers(state)


@jit
def _await(state: Words, first: int, stop: int, goal: int) -> None:
    """Wait until the counters from `first` to `stop` have all reached the goal."""
    if not _spin_until(state, first, stop, goal):
        _sleep_until(state, first, stop, goal)


@jit
def _have_reached(state: Words, first: int, stop: int, goal: int) -> bool:
    """Return whether the counters have reached the goal.

    It reads them all without stopping early, so that their cache misses overlap.
    """
    least = goal
    for counter in range(first, stop):
        least = min(least, atomic_load(state, COUNTERS + counter * LINE))
    return least == goal


@jit
def _spin_until(state: Words, first: int, stop: int, goal: int) -> bool:
    """Spin until the counters reach the goal or time is up, and return whether they did."""
    deadline = 0
    while state[SPIN_NS] > 0:
        for _ in range(SPINS_PER_CLOCK_READING):
            if _have_reached(state, first, stop, goal):
                return True
            pause()
        now = monotonic_ns()
        if deadline == 0:
            deadline = now + state[SPIN_NS]
        elif now > deadline:
            break
    return False


@jit
def _sleep_until(state: Words, first: int, stop: int, goal: int) -> None:
    mutex = address_of(state, MUTEX)
    call_address(state[LOCK], mutex)
    atomic_add(state, SLEEPERS, 1)
    while not _have_reached(state, first, stop, goal):
        call_address(state[SLEEP], address_of(state, CONDITION), mutex)
    atomic_add(state, SLEEPERS, -1)
    call_address(state[UNLOCK], mutex)


@jit
def _wake_sleepers(state: Words) -> None:
    if atomic_load(state, SLEEPERS) > 0:
        # Taking the lock waits out a thread that has counted itself but is not yet asleep.
        call_address(state[LOCK], address_of(state, MUTEX))
        call_address(state[UNLOCK], address_of(state, MUTEX))
        call_address(state[WAKE_ALL], address_of(state, CONDITION))

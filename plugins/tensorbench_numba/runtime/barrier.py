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
THREADS, SPIN_NS, LOCK, UNLOCK, SLEEP, WAKE_ALL = range(6)
ARRIVALS, SLEEPERS, MUTEX, CONDITION, STATE_WORDS = range(16, 96, 16)

SPINS_PER_CLOCK_READING = 64


class Barrier:
    """The native function at `address`, called with `state`, returns once all threads have."""

    def __init__(self, threads: int, spin_ns: int) -> None:
        libc = ctypes.CDLL(None)
        self._words = words = aligned_zeros((STATE_WORDS,), np.dtype(np.int64))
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
    return compile_native(_wait, types.void(types.CPointer(types.int64)))


def _wait(state: Words) -> None:
    # Arrivals are never reset: each round ends at the next multiple of the thread count.
    threads = state[THREADS]
    arrivals = atomic_add(state, ARRIVALS, 1)
    goal = (arrivals + threads - 1) // threads * threads
    if arrivals == goal:
        _wake_sleepers(state)
    elif not _spin_until(state, goal):
        _sleep_until(state, goal)


@jit
def _spin_until(state: Words, goal: int) -> bool:
    deadline = 0
    while state[SPIN_NS] > 0:
        for _ in range(SPINS_PER_CLOCK_READING):
            if atomic_load(state, ARRIVALS) >= goal:
                return True
            pause()
        now = monotonic_ns()
        if deadline == 0:
            deadline = now + state[SPIN_NS]
        elif now > deadline:
            break
    return False


@jit
def _sleep_until(state: Words, goal: int) -> None:
    mutex = address_of(state, MUTEX)
    call_address(state[LOCK], mutex)
    atomic_add(state, SLEEPERS, 1)
    while atomic_load(state, ARRIVALS) < goal:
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

"""Pinned threads that stay in native code and run one `Call` each."""

import atexit
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Sequence

import numpy as np
from numba.core import types

from tensorbench_numba.runtime.barrier import Barrier
from tensorbench_numba.runtime.cache import compile_native
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.runtime.system import Words, call_address

# A thread spins long enough to bridge the gap between two samples, and not so long that it disturbs
# the next case.
SPIN_NS = 5_000_000

# Word offsets in the mailbox, and in the slot that follows for each thread.
WAIT, BARRIER, TEAM_SIZE, ITERATIONS, SLOTS = range(5)
GATE, LOOP, ARGUMENTS, SLOT_WORDS = range(4)
SHUT_DOWN = 0

_SERVE_PROTOTYPE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)


class Pool:
    """A pool of `threads - 1` helper threads, which work beside the thread that launches them.

    It runs one launch at a time. Each helper waits for the launcher at a barrier of its own, its
    gate, so those that are not needed stay asleep.
    """

    def __init__(self, threads: int) -> None:
        self._cpus = sorted(_allowed_cpus())
        self.threads = threads
        self.pinned = threads <= len(self._cpus)
        # A spinning thread that shares a core holds up the very thread it waits for.
        self._spin_ns = SPIN_NS if self.pinned else 0
        self._gates = [Barrier(2, self._spin_ns) for _ in range(1, threads)]
        # A helper may still be leaving a barrier when its launch returns, so they are all kept.
        self._barriers = functools.cache(lambda size: Barrier(size, self._spin_ns))
        self._mailbox = np.zeros(SLOTS + SLOT_WORDS * threads, np.int64)
        self._mailbox[WAIT] = self._barriers(threads).address
        self._slots = self._mailbox[SLOTS:].reshape(threads, SLOT_WORDS)
        self._slots[1:, GATE] = [gate.state for gate in self._gates]
        self._mailbox_address = self._mailbox.ctypes.data
        self._native = compile_native(_serve, types.void(types.CPointer(types.int64), types.int64))
        self._serve = _SERVE_PROTOTYPE(self._native.address)
        self._helpers = [
            threading.Thread(target=self._help, args=(rank,), name=f"numba-{rank}", daemon=True)
            for rank in range(1, threads)
        ]
        for helper in self._helpers:
            helper.start()

    def loop(self, calls: Sequence[Call]) -> Callable[[int], None]:
        """Return a function that repeats the calls in parallel, with a barrier after each time."""
        words = np.array([(call.compile(), call.arguments_address) for call in calls])
        return functools.partial(self._repeat, calls, words)

    def close(self) -> None:
        self._launch(self.threads, SHUT_DOWN)
        for helper in self._helpers:
            helper.join()

    def _repeat(self, calls: Sequence[Call], words: Array, iterations: int) -> None:
        if iterations > 0:
            self._slots[: len(calls), LOOP:] = words
            self._launch(len(calls), iterations)

    def _launch(self, team_size: int, iterations: int) -> None:
        self._mailbox[BARRIER:SLOTS] = self._barriers(team_size).state, team_size, iterations
        # The caller is pinned only for the launch: what it starts later inherits its mask.
        self._confine(self._cpus[:1])
        try:
            self._serve(self._mailbox_address, 0)
        finally:
            self._confine(self._cpus)

    def _help(self, rank: int) -> None:
        self._confine(self._cpus[rank : rank + 1])
        self._serve(self._mailbox_address, rank)

    def _confine(self, cpus: list[int]) -> None:
        if self.pinned:
            os.sched_setaffinity(0, cpus)


@functools.cache
def shared_pool(threads: int) -> Pool:
    """Return this process's pool of so many threads, and start it if it is new."""
    pool = Pool(threads)
    atexit.register(pool.close)
    return pool


def _allowed_cpus() -> set[int]:
    """Return the CPUs that threads may be pinned to, or none if the system allows no pinning."""
    try:
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, allowed)
    except (AttributeError, OSError):
        return set()
    return allowed


def _serve(mailbox: Words, rank: int) -> None:
    """Run this thread's call: once for the launcher, and for a helper whenever its gate opens."""
    wait, slot = mailbox[WAIT], SLOTS + SLOT_WORDS * rank
    while True:
        if rank == 0:
            for helper in range(1, mailbox[TEAM_SIZE]):
                call_address(wait, mailbox[SLOTS + SLOT_WORDS * helper + GATE], rank)
        else:
            call_address(wait, mailbox[slot + GATE], rank)
        iterations = mailbox[ITERATIONS]
        if iterations == SHUT_DOWN:
            return
        loop, arguments = mailbox[slot + LOOP], mailbox[slot + ARGUMENTS]
        call_address(loop, arguments, iterations, wait, mailbox[BARRIER], rank)
        if rank == 0:
            return

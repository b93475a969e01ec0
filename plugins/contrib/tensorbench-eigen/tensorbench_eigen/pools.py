"""This module pins Eigen's thread pool to the worker's CPUs.

Eigen's caller sleeps through work that has many blocks, and computes one block of work that has
few. The first wants a pool thread on every CPU, and the second wants a CPU left for the caller.
"""

import ctypes
import os
import sys
from collections.abc import Sequence
from typing import Any

from tensorbench_eigen.library import Executor, Repeat


class Pool:
    def __init__(self, library: ctypes.CDLL, threads: int, caller_has_cpu: bool) -> None:
        self._cpus = sorted(os.sched_getaffinity(0)) if can_pin(threads) else []
        self._caller_has_cpu = caller_has_cpu
        earlier = self._thread_ids()
        self._executor = Executor(library, threads, threads - caller_has_cpu)
        started = sorted(self._thread_ids() - earlier)
        for thread, cpu in zip(started, self._cpus[caller_has_cpu:], strict=False):
            os.sched_setaffinity(thread, [cpu])

    def __str__(self) -> str:
        if not self._cpus:
            return "not pinned"
        return "pinned, with a CPU for the caller" if self._caller_has_cpu else "pinned"

    def loop(self, entry: str, arrays: Sequence[Any]) -> Repeat:
        repeat = self._executor.loop(entry, arrays)

        def repeat_pinned(iterations: int) -> None:
            # Only for the call: a compiler or a pool that starts later inherits the mask.
            _confine(self._cpus[:1])
            try:
                repeat(iterations)
            finally:
                _confine(self._cpus)

        return repeat_pinned if self._caller_has_cpu else repeat

    def _thread_ids(self) -> set[int]:
        return set(map(int, os.listdir("/proc/self/task"))) if self._cpus else set()


def can_pin(threads: int) -> bool:
    return sys.platform == "linux" and threads <= len(os.sched_getaffinity(0))


def _confine(cpus: list[int]) -> None:
    os.sched_setaffinity(0, cpus)

"""Gives BLAS the same footing as the other backends: an exact number of pinned threads."""

import os
import sys
from functools import cache
from itertools import cycle

import psutil
from threadpoolctl import threadpool_limits


def use_blas_threads(threads: int) -> None:
    threadpool_limits(threads, user_api="blas")
    if threads > 1 and sys.platform == "linux":
        # Unpinned, two spinning threads often share a CPU, and each product then waits 8 ms.
        ids = sorted(thread.id for thread in psutil.Process().threads())
        for thread_id, cpu in zip(ids, cycle(_cpus())):
            os.sched_setaffinity(thread_id, [cpu])


@cache
def _cpus() -> list[int]:
    """Return the CPUs that this process may use, as they were before any thread was pinned."""
    return sorted(psutil.Process().cpu_affinity() or ())

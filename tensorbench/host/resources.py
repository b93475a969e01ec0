"""Finds the cores and memory that this process may use."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tensorbench.host import cgroups
from tensorbench.host.sysfs import read

CAN_PIN = hasattr(os, "sched_setaffinity")

LOAD_SECONDS = 0.2
"""The load is watched for this long. Linux counts it in 10 ms ticks, so that resolves 5%."""


def usable_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if CAN_PIN else list(range(os.cpu_count() or 1))


def free_memory() -> int:
    return min([psutil.virtual_memory().available, *cgroups.free_memory()])


def cpu_loads() -> dict[int, float]:
    """Watch the usable CPUs for a moment, and return the share of it for which each was busy."""
    percentages = psutil.cpu_percent(LOAD_SECONDS, percpu=True)
    return {cpu: percentages[cpu] / 100 if cpu < len(percentages) else 0.0 for cpu in usable_cpus()}


def best_cpus_first(loads: dict[int, float]) -> list[int]:
    """Order CPUs so that every core comes once before any comes twice, and idle ones first."""
    taken: Counter[str] = Counter()
    rank = {}
    for cpu in sorted(loads, key=lambda cpu: round(loads[cpu])):
        core = read(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/core_cpus_list")) or str(cpu)
        rank[cpu] = taken[core]
        taken[core] += 1
    return sorted(rank, key=rank.__getitem__)


@contextmanager
def confined_to(cpus: Sequence[int] | None) -> Iterator[None]:
    """Narrow this thread's affinity for a while, so that a child is born with it."""
    if cpus is None or not CAN_PIN:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def all_threads_confined(count: int) -> Iterator[None]:
    """Confine every thread of this process to that many CPUs for a while, on separate cores."""
    usable = usable_cpus()
    if count >= len(usable) or not CAN_PIN:
        yield
        return
    process = psutil.Process()
    # Starting from the current CPU keeps apart two processes that do this at once.
    current = process.cpu_num()
    cpus = best_cpus_first({cpu: float(cpu != current) for cpu in usable})[:count]
    before: dict[int, set[int]] = {}
    try:
        for thread in process.threads():
            with suppress(ProcessLookupError):  # It has just ended.
                before[thread.id] = os.sched_getaffinity(thread.id)
                os.sched_setaffinity(thread.id, cpus)
        yield
    finally:
        for thread in process.threads():  # Those that were born since have inherited the limit.
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread.id, before.get(thread.id, usable))

"""The CPU device: NumPy arrays and a wall clock."""

import gc
import os
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter  # Bound here, before any plugin could replace it.
from typing import Any

import numpy as np

from tensorbench.api import CPU, Array, Device, Metric, Timer, Timing, Workload, hookimpl
from tensorbench.host.resources import free_memory, usable_cpus

PAGE = 4096
"""Operands start on a page, so that their cache conflicts are the same in every process."""

WALL = "wall"
COLD_OVERHEAD = Metric("cold_overhead_ns", "overhead", "ns")

# A second, on one core. AVX-512 reaches 0.4 TFLOP/s and stores 0.4 TB/s; AMX and Apple's matrix
# unit do up to 8 T operations. Twice that leaves room for faster algorithms.
CORE_FLOPS, CORE_MATRIX_FLOPS, CORE_BYTES = 1e12, 16e12, 1e12


class Cpu(Device):
    name = CPU
    xp = np
    band_elements = 2**15
    _cores = os.cpu_count() or 1

    def describe_metrics(self) -> list[Metric]:
        return [COLD_OVERHEAD]

    def open(self, index: int) -> None:
        """The parent has already given this process its cores."""
        self._cores = len(usable_cpus())

    def free_memory(self) -> int:
        return free_memory()

    def allocate(self, nbytes: int) -> Array:
        storage = np.zeros(nbytes + PAGE, np.uint8)
        start = -storage.ctypes.data % PAGE
        return storage[start : start + nbytes]

    def synchronize(self) -> None:
        """A call on the CPU is done when it returns."""

    def measure(self, workload: Workload) -> Timing:
        workload.sample_loops(partial(wall_seconds, workload.run, workload.restore))
        return Timing(WALL)

    @contextmanager
    def timer(self, workload: Workload) -> Iterator[Timer]:
        yield Timer(WALL, partial(wall_seconds, workload.run, workload.restore))

    def peak_rates(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        matrix_units = dtype.itemsize < 4 or platform.machine() == "arm64"
        flops = CORE_MATRIX_FLOPS if matrix_units else CORE_FLOPS
        return self._cores * flops, self._cores * CORE_BYTES

    def release(self) -> None:
        gc.collect()


def wall_seconds(
    run: Callable[[int], object], prepare: Callable[[], object] | None, loops: int
) -> float:
    """With `prepare`, which comes untimed before each call, the calls are timed one by one."""
    total = 0.0
    for calls in [1] * loops if prepare else [loops]:
        if prepare:
            prepare()
        start = perf_counter()
        run(calls)
        total += perf_counter() - start
    return total


@hookimpl
def tensorbench_devices() -> list[Device]:
    return [Cpu()]

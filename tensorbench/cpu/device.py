"""The CPU device: NumPy arrays, a wall clock, and warm or cold caches."""

from __future__ import annotations

import gc
import mmap
import os
import platform
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tensorbench.api import CPU, Array, Device, Metric, Timer, Timing, Workload, hookimpl
from tensorbench.api.device import Figures, HostClock
from tensorbench.cpu import cold
from tensorbench.cpu.timer import WALL, wall_timer
from tensorbench.host.resources import free_memory, usable_cpus

if TYPE_CHECKING:  # Every command loads this device, but only timing needs pyperf and the checker.
    from tensorbench.measure.workload import CheckedWorkload

PAGE = 4096
"""Operands start on a page, so that their cache conflicts are the same in every process."""

CORE_FLOPS = 1e12
"""One core reaches 0.4 TFLOP/s with AVX-512. Over twice that leaves room for faster algorithms."""

CORE_MATRIX_FLOPS = 16e12
"""AMX and Apple's matrix unit do up to 8 T operations a second, and this is twice that."""

CORE_BYTES = 1e12
"""One core stores 0.4 TB/s with AVX-512, and this has the same room."""

SLOW_CALL = 0.25
"""A call of more seconds fills a default round by itself, and is judged to need no warm-up. So the
checked call can be its sample."""

ONE_LIBRARY_CALL = 2e-6
"""One call from Python into an array library takes up to this many seconds before any work."""

FEW_LIBRARY_CALLS = 10e-6
"""A kernel that makes a few such calls takes up to this many."""

SLOW_WORK = 10e9
"""Work within the cache goes faster than this many bytes or FLOPs a second."""

PYTHON_BOUND = "called from Python, whose cost dominates at this size"


class Cpu(Device):
    """The host's own processors. It uses more of a workload than a plugin's device is shown."""

    name = CPU
    xp = np
    band_elements = 2**15
    typical_rates = (8e9, 60e9, 0.5e9)
    samples_loops = True
    is_host = True
    multiply_add_rows = 768
    _cores = os.cpu_count() or 1

    def __init__(self, clock: HostClock = Device.host_clock) -> None:
        self.host_clock = clock

    def describe_metrics(self) -> list[Metric]:
        return [cold.OVERHEAD]

    def open(self, index: int) -> None:
        """Count the cores, which the parent has already given to this process."""
        self._cores = len(usable_cpus())

    def free_memory(self) -> int:
        return free_memory()

    def allocate(self, nbytes: int) -> Array:
        storage = np.zeros(nbytes + PAGE, np.uint8)
        start = -storage.ctypes.data % PAGE
        return storage[start : start + nbytes]

    def share(self, nbytes: int) -> tuple[Array, object]:
        """Use a file with no name, which goes with its last user, and needs no room in /dev/shm."""
        descriptor = os.memfd_create("operand")
        os.ftruncate(descriptor, nbytes)
        memory = mmap.mmap(descriptor, nbytes)
        weakref.finalize(memory, os.close, descriptor)
        return np.frombuffer(memory, np.uint8), f"/proc/{os.getpid()}/fd/{descriptor}"

    def attach(self, handle: str) -> Array:
        with open(handle, "r+b") as file:
            return np.frombuffer(mmap.mmap(file.fileno(), 0), np.uint8)

    def synchronize(self) -> None:
        """Do nothing, since a call on the CPU is done when it returns."""

    def warm_up(self, workload: Workload) -> None:
        """Make the calls that the user asked for. By default the checked call is enough."""
        limit, now = workload.options["cold_max_warmup_walltime"], self.host_clock.now
        timer, started = wall_timer(workload, now), now()
        for _ in range(_warm_up_calls(workload)):
            if 0 <= limit <= now() - started:
                return
            workload.progress("warming up")
            timer.seconds(1)

    def measure(self, workload: Workload) -> Timing:
        own, now = _whole(workload), self.host_clock.now
        if workload.options["cold"]:
            timer = cold.ColdOperands(own, now, reads_known_bytes=True).timer(own)
        elif not _warm_up_calls(workload) and own.sample_first_call(longer_than=SLOW_CALL):
            return Timing(WALL)
        else:
            timer = wall_timer(workload, now)
        workload.sample_loops(lambda loops: timer.seconds(loops) or 0.0)
        return Timing(timer.method)

    @contextmanager
    def timer(self, workload: Workload) -> Iterator[Timer]:
        """Give a timer with warm caches, since a check's new values would reach only one copy."""
        yield wall_timer(workload, self.host_clock.now)

    @contextmanager
    def timers(self, workloads: Sequence[Workload]) -> Iterator[Sequence[Timer]]:
        own, now = [_whole(workload) for workload in workloads], self.host_clock.now
        if own[0].options["cold"]:
            operands = cold.ColdOperands(own[0], now, reads_known_bytes=False)
            yield [operands.timer(workload) for workload in own]
        else:
            yield [wall_timer(workload, now) for workload in own]

    def measure_figures(self, workload: Workload, seconds: float) -> Figures:
        own, problem = _whole(workload), workload.problem
        if not own.kernel.loops_natively and _python_dominates(
            seconds, problem.bytes, problem.flops
        ):
            workload.warn(PYTHON_BOUND)
        return cold.overhead(own, seconds, self.host_clock.now) if own.options["cold"] else {}

    def peak_rates(self, dtype: np.dtype[Any]) -> tuple[float, float]:
        matrix_units = dtype.itemsize < 4 or platform.machine() == "arm64"
        flops = CORE_MATRIX_FLOPS if matrix_units else CORE_FLOPS
        return self._cores * flops, self._cores * CORE_BYTES

    def release(self) -> None:
        gc.collect()


def _whole(workload: Workload) -> CheckedWorkload:
    return cast("CheckedWorkload", workload)


def _warm_up_calls(workload: Workload) -> int:
    options = _whole(workload).options
    return int(options["cold_warmup_runs"]) if "cold_warmup_runs" in options.given else 0


def _python_dominates(seconds: float, nbytes: int, flops: int) -> bool:
    """Return whether a call's time is mostly the interpreter and the handling of arguments."""
    work = max(nbytes, flops) / SLOW_WORK
    return seconds < ONE_LIBRARY_CALL or (seconds < FEW_LIBRARY_CALLS and work < seconds / 2)


@hookimpl
def tensorbench_devices() -> list[Device]:
    return [Cpu()]

"""This plugin adds a kind of device, which reports a column of its own.

    tensorbench -p examples/device.py memcpy/640/ --backend direct,staged --quick

The device is really the CPU, so that the example runs anywhere. Its column is the memory that a
call allocates.
"""

import time
import tracemalloc

import numpy as np
import psutil

import tensorbench as tb

ALIGNMENT = 64


class Traced(tb.Device):
    name = "traced"
    xp = np

    def describe_metrics(self):
        return [tb.Metric("allocated_kib", title="allocated", unit="KiB")]

    def measure(self, workload):
        def seconds(loops):
            start = time.perf_counter()
            workload.run(loops)
            return time.perf_counter() - start

        workload.sample_loops(seconds)
        tracemalloc.start()  # Tracing is slow, so it gets a call of its own.
        workload.run(1)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return tb.Timing("wall", {"allocated_kib": peak / 1024})

    def allocate(self, nbytes):
        storage = np.zeros(nbytes + ALIGNMENT, np.uint8)
        return storage[-storage.ctypes.data % ALIGNMENT :][:nbytes]

    def free_memory(self):
        return psutil.virtual_memory().available

    def open(self, index):
        """An accelerator would be made current here."""

    def synchronize(self):
        """A call is done when it returns."""

    def release(self):
        """NumPy frees its own arrays."""


direct, staged = tb.Backend("direct", device="traced"), tb.Backend("staged", device="traced")


@direct.implements("memcpy")
def copy(problem, a, out):
    return lambda: np.copyto(out, a)


@staged.implements("memcpy")
def copy_through_a_temporary(problem, a, out):
    return lambda: np.copyto(out, a.copy())


@tb.hookimpl
def tensorbench_devices():
    return [Traced()]


@tb.hookimpl
def tensorbench_backends():
    return [direct, staged]

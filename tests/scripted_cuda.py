"""A plugin with the `cuda` device's timing on a scripted GPU, and some calls to time on it."""

from contextlib import nullcontext
from functools import partial

import numpy as np

import tensorbench as tb
from scripted_gpu import US, ScriptedGpu
from tensorbench.api.device import HostClock
from tensorbench.cpu.device import Cpu
from tensorbench_cuda.device import Cuda
from tensorbench_cuda.timing.gpu import Activity

QUEUE = 64


class QueuedGpu(ScriptedGpu):
    """A gap of 1 us follows each kernel, and the host waits when the queue is full."""

    def __init__(self, **habits):
        super().__init__(uncapturable=True, **habits)
        self.activities, self.other_thread = [], None

    def sleep(self, seconds):
        if self.other_thread:
            self.other_thread()
        super().sleep(seconds)

    def run(self, name, microseconds, launch_cost=5):
        def work():
            start = self.stream * 1e9
            self.activities.append(Activity(start, start + microseconds * 1e3, name))
            self.stream += (microseconds + 1) * US

        self.host += launch_cost * US
        if len(self.queue) > QUEUE:
            self.synchronize()
        self._enqueue(work)

    def _trace(self, launch):
        self.activities.clear()
        launch()
        self.synchronize_device()
        return self.activities.copy()


class ScriptedCuda(Cuda):
    name, xp, settings = "scripted", np, ()
    discover, peak_rates, checksum = tb.Device.discover, tb.Device.peak_rates, tb.Device.checksum
    allocate, free_memory = Cpu().allocate, Cpu().free_memory

    def __init__(self, **habits):
        self.gpu = QueuedGpu(**habits)
        self.host_clock = HostClock(self.gpu.now, lambda: 0)
        self.synchronize = self.release = self.gpu.synchronize_device

    def describe_metrics(self):
        return []  # They are those of `cuda`.

    def open(self, index):
        pass

    def borrowed(self, index):
        self._is_borrowed = True
        return nullcontext()

    def _gpu(self):
        return self.gpu


def chain(gpu, launches):
    for _ in range(launches):
        gpu.run("step", 2)


def reads_a_value(gpu):
    gpu.run("Memcpy DtoH", 3)
    gpu.synchronize()
    chain(gpu, 20)


CALLS = {
    "chain": partial(chain, launches=50),
    "long_chain": partial(chain, launches=100),
    "item": reads_a_value,
    "native": lambda gpu: gpu.run("void at::native::(anonymous namespace)::norm<4>(int)", 143),
    "slow_launch": lambda gpu: gpu.run("fused", 99, launch_cost=496),
}

device = ScriptedCuda()


def backend_of(name):
    backend = tb.Backend(name, device=device.name)

    @backend.implements("memcpy")
    def copy(problem, a, out):
        return lambda: (CALLS[name](device.gpu), np.copyto(out, a))

    return backend


@tb.hookimpl
def tensorbench_devices():
    return [device]


@tb.hookimpl
def tensorbench_backends():
    return list(map(backend_of, CALLS))

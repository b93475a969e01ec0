"""The two CUPTI meters, on a kernel that runs for a known number of cycles."""

import struct
from contextlib import ExitStack, contextmanager
from ctypes import (
    addressof,
    byref,
    c_size_t,
    c_uint16,
    c_void_p,
    create_string_buffer,
    memmove,
    pointer,
    sizeof,
)
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import tensorbench as tb
from scripted_gpu import US, ScriptedGpu
from support import device_called
from tensorbench_cuda.timing import cupti_library
from tensorbench_cuda.timing.cupti_cycles import counting_cycles
from tensorbench_cuda.timing.cupti_trace import tracing

CYCLES = 4_000_000
SPIN = """
extern "C" __global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}
"""


def test_a_struct_declares_its_size_without_the_final_padding(monkeypatch):
    monkeypatch.setattr(cupti_library, "load", lambda: SimpleNamespace(succeed=lambda _: 0))
    parameters = cupti_library.call("succeed", first=c_void_p(), level=c_uint16(7))
    assert (parameters.structSize, sizeof(parameters), parameters.level) == (26, 32, 7)
    assert cupti_library.call("succeed").structSize == sizeof(c_size_t) + sizeof(c_void_p)


class FakeCupti:
    """As much of the library as a trace uses, with the layout of its records."""

    def __init__(self, ticks_per_ns=1):
        self.gpu, self.ticks_per_ns = ScriptedGpu(), ticks_per_ns
        self.gpu.stamp_after = partial(self.run, b"tensorbench_stamp", 1)
        self.enabled, self.callbacks, self.records, self.names = set(), None, [], []

    def run(self, name, microseconds, kind=10, direction=0):
        start = self._ticks()
        self.gpu.host += microseconds * US
        self.names.append(create_string_buffer(name))
        fields = kind, direction, start, self._ticks(), addressof(self.names[-1])
        if kind in self.enabled:
            self.records.append(struct.pack("IB11xQQ72xP", *fields))
        self.gpu.stream = self.gpu.host

    def __getattr__(self, function):
        return getattr(self, f"_{function.removeprefix('cupti').lower()}")

    def _ticks(self):
        return 2**60 + round(self.gpu.host * 1e9 * self.ticks_per_ns)

    def _gettimestamp(self, now):
        now._obj.value = self._ticks()

    def _activityregistercallbacks(self, *callbacks):
        self.callbacks = callbacks

    def _activityenable(self, kind):
        return 14 if kind == 3 and 10 in self.enabled else self.enabled.add(kind)

    def _activitydisable(self, kind):
        self.enabled.discard(kind)

    def _activityflushall(self, flag):
        address, size = c_void_p(), c_size_t()
        self.callbacks[0](pointer(address), pointer(size), pointer(c_size_t()))
        self.callbacks[1](None, 0, address, size, len(self.records))

    def _activitygetnextrecord(self, address, used, at):
        if not self.records:
            return 12
        record = self.records.pop(0)
        memmove(address, record, len(record))
        memmove(at, byref(address), sizeof(address))
        return 0


@pytest.fixture
def cupti(monkeypatch):
    fake = FakeCupti()
    monkeypatch.setattr(cupti_library, "load", lambda: fake)
    return fake


@pytest.mark.parametrize("ticks_per_ns", [1, 2.1, 0.025])
def test_a_trace_holds_one_calls_work_in_nanoseconds_whatever_cupti_counts(cupti, ticks_per_ns):
    def call():
        cupti.run(b"_Z4fillPfi", 200)
        cupti.run(b"f", 8)
        cupti.run(b"", 4, kind=1, direction=2)
        cupti.run(b"", 4, kind=5)

    cupti.ticks_per_ns, cupti.enabled = ticks_per_ns, {5}
    with tracing(cupti.gpu) as trace:
        cupti.run(b"earlier", 1)
        found = {one.name: one.ns for one in trace(call)}
        assert trace(lambda: None) == []
    assert found == pytest.approx({"fill(float*, int)": 200e3, "f": 8e3, "Memcpy DtoH": 4e3})
    assert cupti.enabled == {5}


def test_a_running_profiler_keeps_cupti(cupti):
    cupti.enabled = {1, 10}
    with pytest.raises(tb.Unsupported, match="a profiler is using CUPTI"), tracing(cupti.gpu):
        pass
    assert (cupti.enabled, cupti.callbacks) == ({1, 10}, None)


def test_a_call_that_switches_cupti_off_is_not_taken_to_launch_nothing(cupti):
    with tracing(cupti.gpu) as trace, pytest.raises(tb.Unsupported, match="took CUPTI away"):
        trace(cupti.enabled.clear)


@pytest.fixture
def spin():
    device_called("cuda")
    kernel = pytest.importorskip("cupy").RawKernel(SPIN, "spin")
    launch = partial(kernel, (1,), (1,), (np.int64(CYCLES),))
    launch()
    return launch


@contextmanager
def kernel_duration(launch):
    with device_called("cuda")._gpu().tracing() as trace:
        yield lambda: sum(one.ns for one in trace(launch)) / 1e9


@contextmanager
def kernel_cycles(launch):
    with counting_cycles() as count:
        yield partial(count, launch)


def measured(meter, launch, before=lambda: None):
    """The median of three samples."""
    with ExitStack() as stack:
        try:
            sample = stack.enter_context(meter(launch))
        except tb.Unsupported as reason:
            pytest.skip(str(reason))
        return np.median([(before(), sample())[1] for _ in range(3)])


@pytest.mark.gpu
def test_cycles_add_up_over_a_call_and_leave_out_earlier_work(spin):
    cycles = measured(kernel_cycles, lambda: (spin(), spin()), before=spin)
    assert cycles == pytest.approx(2 * CYCLES, rel=0.05)


@pytest.mark.gpu
def test_a_trace_has_each_kernel_of_a_call_and_no_earlier_work(spin):
    @contextmanager
    def kernel_count(launch):
        with device_called("cuda")._gpu().tracing() as trace:
            yield lambda: len(trace(launch))

    assert measured(kernel_count, lambda: (spin(), spin()), before=spin) == 2


@pytest.mark.gpu
def test_the_meters_take_turns(spin):
    for _ in range(2):
        clock = measured(kernel_cycles, spin) / measured(kernel_duration, spin)
        assert 1e8 < clock < 5e9


@pytest.mark.gpu
def test_a_memset_has_a_duration_but_no_cycles(spin):
    memory = pytest.importorskip("cupy").empty(2**20, "uint8")
    memset = partial(memory.data.memset_async, 0, memory.nbytes)
    assert measured(kernel_duration, memset) > 0
    with pytest.raises(tb.Unsupported, match="launches none"):
        measured(kernel_cycles, memset)

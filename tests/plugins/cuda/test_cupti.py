"""The two CUPTI meters, on a kernel that runs for a known number of cycles."""

import sys
from contextlib import ExitStack, contextmanager
from ctypes import c_size_t, c_uint16, c_void_p, sizeof
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import tensorbench as tb
from support import device_called
from tensorbench_cuda.timing import cupti_library, cupti_trace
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


def test_a_trace_holds_one_calls_gpu_work_and_switches_off_what_it_switched_on(monkeypatch):
    cupti, queued = Mock(), []
    monkeypatch.setitem(sys.modules, "cupy", Mock())
    monkeypatch.setattr(cupti_trace, "_import_cupti", lambda: cupti)

    def flush(flag):
        cupti.activity_register_callbacks.call_args.args[1](queued)
        queued.clear()

    def record(kind, start):
        queued.append(Mock(kind=getattr(cupti.ActivityKind, kind), start=start, end=start + 1))

    cupti.activity_flush_all = flush
    with tracing() as trace:
        record("MEMSET", 1)
        assert trace(lambda: (record("RUNTIME", 3), record("CONCURRENT_KERNEL", 5))) == [(5, 6)]
    assert cupti.activity_disable.call_args_list == cupti.activity_enable.call_args_list[::-1]


@pytest.fixture
def spin():
    device_called("cuda")
    kernel = pytest.importorskip("cupy").RawKernel(SPIN, "spin")
    launch = partial(kernel, (1,), (1,), (np.int64(CYCLES),))
    launch()
    return launch


@contextmanager
def kernel_duration(launch):
    with tracing() as trace:
        yield lambda: sum(end - start for start, end in trace(launch)) / 1e9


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
        with tracing() as trace:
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

"""Other libraries' streams, single samples and a borrowed device, on a GPU."""

from contextlib import suppress
from functools import partial

import numpy as np
import pytest

import gpu_workloads
import tensorbench as tb
import tensorbench_cuda
from tensorbench_cuda.timing import context, cupti_library, measurement

pytestmark = pytest.mark.gpu

CYCLES = 400_000
SPIN = """
extern "C" __global__ void spin(long long cycles) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
}
"""
SHORTEST_SPIN = CYCLES / 4e9
"""At a clock that no GPU has, so that no load on the machine can make a true time shorter."""


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def device():
    (device,) = tensorbench_cuda.tensorbench_devices()
    with device.borrowed(0):
        yield device


@pytest.fixture
def spin(cupy):
    return partial(cupy.RawKernel(SPIN, "spin"), (1,), (1,), (np.int64(CYCLES),))


def measured(device, workload):
    """Warm up, sample and measure the other figures as in a worker, which may use graphs."""
    device.warm_up(workload)
    timing = device.measure(workload)
    cold = timing.figures["cold_ns"] / 1e9
    others = measurement.host_and_batch(device._gpu(), workload, cold, graphs=True)
    return tb.Timing(timing.method, timing.figures | others)


@pytest.mark.parametrize("method", ["events", "kernel-duration", "kernel-cycles", "host-duration"])
@pytest.mark.parametrize("forks", [True, False])
def test_work_that_is_never_joined_is_in_every_time(cupy, device, spin, method, forks):
    side, small = cupy.cuda.Stream(non_blocking=True), cupy.zeros(1)

    def call():
        small.fill(1)
        if forks:
            side.wait_event(cupy.cuda.get_current_stream().record())
        spin(stream=side)

    workload = gpu_workloads.Workload(call)
    workload.options |= {"timing": method, "throttle_threshold": 0}
    try:
        figures = measured(device, workload).figures
    except tb.Unsupported as reason:
        pytest.skip(str(reason))
    assert min(figures[name] for name in ("cold_ns", "host_ns", "batch_ns")) > SHORTEST_SPIN * 1e9
    assert "batch is launched from Python, because the work runs on other streams" in workload.notes
    with device.timer(workload) as first, device.timer(workload) as second:
        samples = [timer.seconds(1) for timer in (first, second) * 3]
    assert min(filter(None, samples)) > SHORTEST_SPIN


def test_a_short_fork_that_breaks_the_capture_leaves_its_stream_usable(cupy, device, spin):
    side, small = cupy.cuda.Stream(non_blocking=True), cupy.zeros(1)

    def call():
        side.wait_event(cupy.cuda.get_current_stream().record())
        with side:
            small.fill(1)
        spin()

    workload = gpu_workloads.Workload(call)
    assert measured(device, workload).figures["batch_ns"] > SHORTEST_SPIN * 1e9
    assert any("launched from Python" in note for note in workload.notes)
    assert not side.is_capturing()


@pytest.mark.parametrize(
    ("kernel", "needs", "method", "has_batch"),
    [
        ("pytorch_softmax", ["torch"], "events", True),
        ("pytorch_in_place", ["torch"], "events", False),
        ("triton_softmax", ["torch", "triton"], "events", True),
        ("jax_softmax", ["jax"], "gpu-busy", False),
    ],
)
def test_a_library_needs_no_stream_from_us(device, kernel, needs, method, has_batch):
    for module in needs:
        pytest.importorskip(module)
    workload = getattr(gpu_workloads, kernel)(4096)
    with device.timer(workload) as timer:
        single = min(workload.sample_calls(partial(timer.seconds, 1)))
    timing = measured(device, workload)
    assert (timing.method, timer.method, "batch_ns" in timing.figures) == (
        method,
        method,
        has_batch,
    )
    _, most_written = device.peak_rates(np.dtype("float32"))
    times = [single * 1e9, *(timing.figures.get(f"{one}_ns", np.inf) for one in ("cold", "batch"))]
    assert min(times) > 4096**2 * 4 / most_written * 1e9


def test_every_call_finds_inputs_that_another_stream_restored(cupy, device, spin):
    side = cupy.cuda.Stream(non_blocking=True)
    value, most = cupy.zeros(1), cupy.zeros(1)

    def restore():
        with side:
            spin()
            value.fill(0)

    def call():
        cupy.maximum(most, cupy.add(value, 1, out=value), out=most)

    workload = gpu_workloads.Workload(call, restore=restore)
    device.synchronize()
    measured(device, workload)
    with device.timer(workload) as timer:
        workload.sample_calls(partial(timer.seconds, 1))
    assert most.item() == 1


def test_waiting_work_without_cupti_is_timed_by_events(device, spin, monkeypatch):
    def missing():
        raise tb.Unsupported("CUPTI is missing")

    monkeypatch.setattr(cupti_library, "load", missing)
    workload = gpu_workloads.Workload(lambda: (spin(), device.synchronize()), waits=True)
    timing = measured(device, workload)
    assert timing.method == "events-ungated"
    assert timing.figures["cold_ns"] > SHORTEST_SPIN * 1e9
    assert workload.notes[0] == "not timed by gpu-busy: CUPTI is missing"


def test_an_old_driver_times_the_default_stream_when_borrowed(cupy, spin, monkeypatch):
    monkeypatch.setattr(context, "available", lambda: False)
    (device,) = tensorbench_cuda.tensorbench_devices()
    with device.borrowed(0):
        workload = gpu_workloads.Workload(partial(spin, stream=cupy.cuda.Stream.null))
        with device.timer(workload) as timer:
            assert min(workload.sample_calls(partial(timer.seconds, 1))) > SHORTEST_SPIN
    assert any(note.startswith("only one stream was timed") for note in workload.notes)


@pytest.mark.parametrize("waits", [False, True])
def test_an_interrupt_leaves_a_borrowed_gpu_as_it_was(cupy, spin, waits):
    def interrupt():
        spin()
        raise KeyboardInterrupt

    (device,) = tensorbench_cuda.tensorbench_devices()
    with cupy.cuda.Stream():
        users = cupy.cuda.Stream(non_blocking=True).use()
        allocator = cupy.cuda.get_allocator()
        for _ in range(2):
            spin()
            with suppress(KeyboardInterrupt), device.borrowed(0):
                assert users.done
                ours, pool = cupy.cuda.get_current_stream(), device._pool
                workload = gpu_workloads.Workload(spin, waits)
                workload.call = interrupt
                with device.timer(workload) as timer:
                    timer.seconds(1)
                pytest.fail("the interrupt was lost")
            assert (cupy.cuda.get_current_stream(), cupy.cuda.get_allocator()) == (users, allocator)
            assert (ours.done, pool.total_bytes()) == (True, 0)

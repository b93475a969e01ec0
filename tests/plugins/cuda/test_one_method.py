"""Rivals on a scripted GPU, through the command and `tb.timeit`: methods, waits and kernels."""

import sys
from functools import partial

import numpy as np
import pytest

import scripted_cuda
import tensorbench as tb
from scripted_gpu import ScriptedGpu, ScriptedWorkload, measured
from support import in_process
from tensorbench.results.key import Place
from tensorbench.runner import timeit
from tensorbench_cuda.timing.measurement import warm_up


def by_command(*names, **options):
    options = {"rounds": 1, "quick": True, "quiet": True, **options}
    return tb.run("^memcpy/10/", backend=names, plugins=[scripted_cuda.__file__], **options)


@pytest.fixture
def by_timeit(monkeypatch):
    def time(*names, calls=scripted_cuda.CALLS, budget=None, **habits):
        device = scripted_cuda.ScriptedCuda(**habits)
        monkeypatch.setitem(timeit._catalog().devices, device.name, device)
        monkeypatch.setattr(timeit._Sweep, "_place", lambda *_: Place(device.name, device=0))

        def function(name, a):
            calls[name](device.gpu)
            return -a

        functions = {name: partial(function, name) for name in names}
        return tb.timeit(functions, np.arange(9.0), budget=budget)

    return time


@pytest.fixture(params=["timeit", pytest.param("command", marks=pytest.mark.slow)])
def time(request, by_timeit):
    return by_timeit if request.param == "timeit" else partial(by_command, kernels=True)


def times(results):
    return {case.backend: (case.timing, round(case.ns_per_op / 1e3)) for case in results}


def test_a_long_queue_a_value_that_is_read_and_their_rival_all_get_their_gpu_time(time):
    results = time("chain", "long_chain", "item")
    assert times(results) == {
        "chain": ("gpu-busy", 100),
        "long_chain": ("gpu-busy", 200),
        "item": ("gpu-busy", 43),
    }
    assert [tuple(one) for one in results.kernels("item")] == [
        ("step", 20, 40_000),
        ("Memcpy DtoH", 1, 3000),
    ]
    assert "for the caller" not in str(results)


def test_the_summary_gives_both_ratios_of_a_kernel_that_is_slow_to_launch(time):
    results = time("native", "slow_launch")
    assert times(results) == {"native": ("events", 144), "slow_launch": ("events", 100)}
    assert results["slow_launch"].figures["host_ns"] == pytest.approx(596_000)
    assert "| host ns |" in str(results)
    assert (
        "slow_launch measured 1.44x as fast as native on the GPU, but native 4.00x as fast for the "
        "caller"
    ) in str(results)


def test_a_host_that_slows_down_between_two_host_times_makes_no_winner(by_timeit):
    def call(gpu):  # Kernels are traced right after the first function's host time is taken.
        traced.append(gpu.attached)
        gpu.run("same", 10, launch_cost=170 if any(traced) else 100)

    traced = []
    results = by_timeit("first", "second", calls={"first": call, "second": call})
    assert [case.figures["host_ns"] for case in results] == pytest.approx([111_000, 181_000])
    assert "for the caller" not in str(results)


def test_without_cupti_all_rivals_are_timed_with_their_launches(by_timeit):
    results = by_timeit("chain", "item", no_cupti=True)
    assert times(results) == {"chain": ("events-ungated", 253), "item": ("events-ungated", 112)}
    with pytest.raises(ValueError, match="CUPTI was missing, or a profiler was using it"):
        results.kernels("chain")


def test_rivals_are_timed_again_if_one_starts_to_wait_during_its_turns(by_timeit):
    def waits_late(gpu):
        gated.append(bool(gpu.gate_deadline))
        scripted_cuda.CALLS["item" if sum(gated) > 8 else "chain"](gpu)

    gated = []
    calls = {**scripted_cuda.CALLS, "late": waits_late}
    results = by_timeit("chain", "late", calls=calls, budget=0.5)
    assert times(results) == {"chain": ("gpu-busy", 100), "late": ("gpu-busy", 43)}
    assert max(results["late"].medians) == pytest.approx(43_000)
    assert "without the gate" not in str(results)


@pytest.mark.parametrize(("stops", "status"), [(True, "wrong"), (False, "ok")])
def test_a_thread_may_launch_work_of_its_own_but_not_the_calls(by_timeit, stops, status):
    def hands_over(gpu):
        def launch():
            gpu.run("product", 500)
            gpu.other_thread = None if stops else launch

        gpu.run("copy", 2)
        gpu.other_thread = launch

    (case,) = by_timeit("threaded", calls={"threaded": hands_over})
    assert (case.status, "from another thread" in case.remarks) == (status, stops)


def test_a_kernel_that_another_process_stretches_in_every_trace_is_not_accused(by_timeit):
    def product(gpu):
        gpu.run("product", 20_000 if gpu.attached else 500)

    (case,) = by_timeit("honest", calls={"honest": product})
    assert (case.status, case.ns_per_op) == ("ok", pytest.approx(501_000)), case.remarks


def test_a_workload_inherits_nothing_from_a_dead_one_at_its_address(monkeypatch):
    def free_where_no_callback_can_run(workloads):
        try:
            free_where_no_callback_can_run(workloads)
        except RecursionError:
            workloads.clear()

    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)
    for _ in range(10):
        waiting, gpu = ScriptedGpu(synchronizes=True), ScriptedGpu()
        earlier = [ScriptedWorkload(waiting, ["--quick"])]
        warm_up(waiting, earlier[0])
        free_where_no_callback_can_run(earlier)
        assert measured(gpu)[0].timing == "events"


def test_a_steady_low_clock_is_not_throttling(by_timeit):
    results = by_timeit("native", "chain", clock=585e6)
    assert times(results) == {"native": ("events", 144), "chain": ("events", 150)}
    assert "a steady, low clock" in str(results)
    assert "throttled" not in str(results)


@pytest.mark.slow
def test_the_command_times_a_gpu_whose_clock_is_locked_low(plugin):
    locked = plugin("""
        from itertools import repeat
        from scripted_cuda import device, tensorbench_backends, tensorbench_devices

        device.gpu.clocks = repeat(585e6)
    """)
    (case,) = tb.run("^memcpy/10/", backend="native", plugins=[locked], quick=True, quiet=True)
    assert (case.status, case.ns_per_op) == ("ok", pytest.approx(144_000))
    assert "a steady, low clock, far below its default of 2000 MHz" in case.warnings[0]


def test_kernels_reach_the_file_pandas_and_the_page(by_timeit, tmp_path):
    results = by_timeit("native", "chain")
    (kernel,) = results.kernels("native")
    assert (kernel.name[:8], kernel.calls, kernel.ns) == ("void at:", 1, 143_000)
    assert "| norm<4>(int) |     1 |  143000 | 100.0% |" in str(results.kernels("native"))
    assert "norm" not in str(results)

    results.save(tmp_path / "r.json")
    assert tb.load(tmp_path / "r.json").kernels("native") == (kernel,)
    assert "norm" in in_process("report", "r.json", "--kernels", cwd=tmp_path).stdout
    in_process("report", "r.json", "-o", "r.html", cwd=tmp_path)
    assert "norm&lt;4&gt;(int)" in (tmp_path / "r.html").read_text()
    assert results.to_pandas()["kernels"][1] == [{"name": "step", "calls": 50, "ns": 100_000}]


def test_the_cpu_has_no_kernels(ticking_clock, tmp_path):
    results = tb.timeit({"mine": np.negative}, np.ones(3), budget=0.05)
    with pytest.raises(ValueError, match="it ran on the CPU"):
        results.kernels("mine")
    results.save(tmp_path / "r.json")
    assert "No case's kernels" in in_process("report", "r.json", "--kernels", cwd=tmp_path).stdout

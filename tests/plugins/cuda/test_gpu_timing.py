"""The cold, batch, throttle and gate logic, against a scripted GPU."""

import re
from contextlib import ExitStack
from itertools import cycle

import pytest

import tensorbench as tb
from scripted_gpu import FULL_CLOCK, US, ScriptedGpu, ScriptedWorkload, measured
from tensorbench_cuda.timing.measurement import measure, single_samples, warm_up
from tensorbench_cuda.timing.methods import METHODS


def test_cold_leaves_out_the_launch_batch_is_warm_and_host_has_both():
    result, us, warnings = measured(ScriptedGpu())
    assert (us["cold_ns"], us["batch_ns"], us["host_ns"]) == pytest.approx((100, 60, 110))
    assert (result.timing, warnings) == ("events", "")
    assert result.round.figures["sm_clock_hz"] == FULL_CLOCK
    assert result.round.figures["batch_launches"] * 60 * US == pytest.approx(0.02, rel=0.05)


def test_a_users_own_process_gets_a_batch_from_python_and_no_graph():
    gpu = ScriptedGpu(cold=3 * US, warm=US)
    gpu.capture = pytest.fail
    _, us, warnings = measured(gpu, graphs=False)
    assert (us["batch_ns"], us["host_ns"]) == pytest.approx((10, 13), rel=0.01)
    assert warnings.startswith("launch-bound")


def test_no_flush_and_no_batch():
    _, us, warnings = measured(ScriptedGpu(), "--no-flush", "--no-batch")
    assert us["cold_ns"] == pytest.approx(60)
    assert "batch_ns" not in us
    assert "not flushed" in warnings


@pytest.mark.parametrize(("longest", "more_runs"), [("-1", 9), ("2.5", 2)])
def test_warm_up_runs(longest, more_runs):
    plain, warmed = ScriptedGpu(warm=1.0), ScriptedGpu(warm=1.0)
    measured(plain)
    measured(warmed, "--cold-warmup-runs", "10", "--cold-max-warmup-walltime", longest)
    assert warmed.host - plain.host == pytest.approx(more_runs, abs=0.01)


def test_a_tiny_kernel_is_launch_bound_and_its_batch_time_is_its_own():
    _, us, warnings = measured(ScriptedGpu(cold=3 * US, warm=1 * US))
    assert (us["cold_ns"], us["batch_ns"]) == pytest.approx((3, 1))
    assert warnings.startswith("launch-bound")


def test_wall_time_counts_toward_min_time_unless_the_user_set_its_limit_too():
    def samples(*arguments):
        return measured(ScriptedGpu(cold=10 * US, warm=US), *arguments)[0].round.samples

    assert samples("--min-time", "0.01") <= samples("--min-time", "0.045") <= samples() < 1500
    assert samples("--min-time", "0.05", "--max-time", "15") == pytest.approx(5000, abs=1)


@pytest.mark.parametrize(
    ("habit", "cause"), [("uncapturable", "cannot be captured"), ("bad_replay", "goes wrong")]
)
def test_batch_falls_back_to_the_host_with_a_note(habit, cause):
    _, us, warnings = measured(ScriptedGpu(cold=3 * US, warm=US, **{habit: True}))
    assert us["batch_ns"] == pytest.approx(10, rel=0.01)
    assert cause in warnings


def test_work_that_synchronizes_gets_its_gpu_time():
    gpu = ScriptedGpu(synchronizes=True)
    result, us, warnings = measured(gpu)
    assert (result.timing, us["cold_ns"], us["host_ns"]) == pytest.approx(("gpu-busy", 99, 110))
    assert warnings.startswith("timed by gpu-busy")
    assert gpu.host < 0.2, "it waits for the gate only twice, and briefly"


def test_work_that_starts_to_synchronize_midway_has_samples_of_one_method():
    result, _, _ = measured(ScriptedGpu(stalls=[0, 0, 0, 1.0, 1.0]))
    assert (result.timing, result.round.max_ns) == ("gpu-busy", pytest.approx(99_000))


def test_one_stall_of_the_host_drops_a_sample_and_keeps_the_gate():
    result, _, warnings = measured(ScriptedGpu(stalls=[0, 0, 1.0]))
    assert (result.timing, warnings) == ("events", "")


@pytest.mark.parametrize(
    ("method", "cold"),
    [("events", 100), ("kernel-duration", 99), ("kernel-cycles", 99), ("host-duration", 110)],
)
def test_work_on_another_stream_is_in_every_time(method, cold):
    _, us, warnings = measured(ScriptedGpu(other_stream=True), "--timing", method)
    assert (us["cold_ns"], us["batch_ns"], us["host_ns"]) == pytest.approx((cold, 60, 110))
    assert "launched from Python, because the work runs on other streams" in warnings


def test_an_old_driver_times_one_stream_and_work_on_another_is_wrong():
    result, us, warnings = measured(ScriptedGpu(old_driver=True))
    assert (result.timing, us["cold_ns"]) == ("events", pytest.approx(100))
    assert warnings == "only one stream was timed: all need a driver for CUDA 12.5 or later"
    with pytest.raises(tb.WrongResult, match="ran on another stream"):
        measured(ScriptedGpu(old_driver=True, other_stream=True))


def test_throttled_samples_are_dropped_with_a_growing_pause():
    low_and_recovered = [0.74 * FULL_CLOCK, FULL_CLOCK]
    gpu = ScriptedGpu(
        clocks=[FULL_CLOCK, *low_and_recovered * 7, 0.75 * FULL_CLOCK, *low_and_recovered]
    )
    result, _, warnings = measured(gpu)
    pauses = [seconds for seconds in gpu.sleeps if seconds > 0.01]
    assert pauses == pytest.approx([0.05, 0.05, 0.05, 0.125, 0.3125, 0.78125, 1.28125, 0.05])
    assert result.round.figures["throttled_samples"] == 8
    assert "throttled" in warnings


def test_a_gpu_that_throttles_in_every_call_gives_no_time():
    with pytest.raises(RuntimeError, match=r"every sample was throttled.* 1000 of 2000 MHz"):
        measured(ScriptedGpu(clocks=cycle([1e9, FULL_CLOCK])))
    result, _, _ = measured(ScriptedGpu(clock=1e9), "--throttle-threshold", "0")
    assert result.round.figures["sm_clock_hz"] == 1e9


def test_a_clock_that_recovers_only_after_a_longer_pause_was_throttled():
    result, _, warnings = measured(ScriptedGpu(clocks=[FULL_CLOCK, 1e9, 1e9, 1e9]))
    assert result.round.figures["sm_clock_hz"] == FULL_CLOCK
    assert warnings == "the GPU throttled, and the samples taken meanwhile were dropped"


def test_a_gpu_with_a_steady_low_clock_can_still_throttle():
    gpu = ScriptedGpu(clocks=[*[585e6] * 6, 300e6], clock=585e6)
    figures = measured(gpu)[0].round.figures
    assert (figures["sm_clock_hz"], figures["throttled_samples"]) == (585e6, 1)


@pytest.mark.parametrize(
    ("method", "expected"), [("kernel-duration", 99), ("kernel-cycles", 99), ("host-duration", 110)]
)
def test_other_timing_methods(method, expected):
    result, us, warnings = measured(ScriptedGpu(), "--timing", method)
    assert (result.timing, us["cold_ns"]) == (method, pytest.approx(expected))
    assert warnings == f"timed by {method}"
    cycles = pytest.approx(198_000) if method == "kernel-cycles" else None
    assert result.round.figures.get("cycles") == cycles


def test_without_cupti_durations_give_way_to_events():
    result, us, warnings = measured(ScriptedGpu(no_cupti=True), "--timing", "kernel-duration")
    assert (result.timing, us["cold_ns"]) == ("events", pytest.approx(100))
    assert warnings == "not timed by kernel-duration: CUPTI is missing"


def test_a_sample_with_a_record_that_was_not_collected_is_dropped():
    gpu = ScriptedGpu(lost_records=[True, True, False])
    _, us, _ = measured(gpu, "--timing", "kernel-duration")
    assert us["cold_ns"] == pytest.approx(99)


@pytest.mark.parametrize("old_driver", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_inputs_are_restored_before_every_call_and_its_flush(method, old_driver):
    gpu = ScriptedGpu(inplace=True, old_driver=old_driver)
    _, us, _ = measured(gpu, "--timing", method)
    assert re.fullmatch("(restore run )+(restore flush run )+", " ".join([*gpu.calls, ""]))
    assert "batch_ns" not in us


@pytest.mark.parametrize(
    ("no_cupti", "method", "cold", "note"),
    [
        (False, "gpu-busy", 99, "timed by gpu-busy"),
        (True, "events-ungated", 110, "not timed by gpu-busy: CUPTI is missing"),
    ],
)
def test_work_that_waits_meets_no_gate_and_has_no_batch(no_cupti, method, cold, note):
    gpu = ScriptedGpu(waits=True, synchronizes=True, other_stream=True, no_cupti=no_cupti)
    result, us, warnings = measured(gpu)
    assert (result.timing, us["cold_ns"]) == (method, pytest.approx(cold))
    assert warnings.startswith(note)
    assert gpu.host < 0.2
    assert "batch_ns" not in us


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("habit", ["other_stream", "inplace", "waits", "no_cupti", "synchronizes"])
def test_a_timer_makes_one_call_and_agrees_with_the_measurement(habit, method):
    gpu = ScriptedGpu(**{habit: True})
    workload = ScriptedWorkload(gpu, ["--quick", "--timing", method])
    warm_up(gpu, workload)
    timing = measure(gpu, workload)
    gpu.calls.clear()
    with single_samples(gpu, workload) as timer:
        assert (timer.method, timer.single_calls) == (timing.method, True)
        assert timer.seconds(1) * 1e9 == pytest.approx(timing.figures["cold_ns"])
        with pytest.raises(ValueError, match="one call, not 2"):
            timer.seconds(2)
    assert gpu.calls == ["restore"] * (habit == "inplace") + ["flush", "run"]


def test_timers_wait_for_a_kernel_that_synchronizes_only_twice_and_briefly():
    gpu = ScriptedGpu(synchronizes=True, no_cupti=True)
    workload, samples = ScriptedWorkload(gpu, []), []
    for _ in range(2):
        with single_samples(gpu, workload) as timer:
            samples += [timer.seconds(1) for _ in range(3)]
        assert timer.method == "events-ungated"
    assert samples == [None, None, *[pytest.approx(110 * US)] * 4]
    assert gpu.host < 0.06


def test_a_timer_is_patient_once_its_gate_has_held():
    gpu = ScriptedGpu(stalls=[0, 0.05, 0.05])
    with single_samples(gpu, ScriptedWorkload(gpu, [])) as timer:
        assert [timer.seconds(1) for _ in range(3)] == pytest.approx([100 * US] * 3)


def test_a_timer_drops_throttled_samples_and_says_so_once():
    gpu = ScriptedGpu(clocks=[1e9, FULL_CLOCK] * 2)
    workload, notes = ScriptedWorkload(gpu, []), []
    workload.warn = notes.append
    with single_samples(gpu, workload) as timer:
        assert [timer.seconds(1) for _ in range(3)] == [None, None, pytest.approx(100 * US)]
    assert notes == ["the GPU throttled, and the samples taken meanwhile were dropped"]


def test_open_timers_share_cupti_until_the_last_is_closed():
    gpu = ScriptedGpu(waits=True)
    stacks = [ExitStack(), ExitStack()]
    _, last = [one.enter_context(single_samples(gpu, ScriptedWorkload(gpu, []))) for one in stacks]
    stacks[0].close()
    assert (gpu.attached, last.seconds(1)) == (1, pytest.approx(99 * US))
    stacks[1].close()
    assert gpu.attached == 0

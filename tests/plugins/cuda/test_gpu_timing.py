"""The cold, batch, throttle and gate logic, against a scripted GPU."""

import re
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, cycle, repeat
from types import SimpleNamespace

import pytest

import tensorbench as tb
from support import options
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.measure.workload import Sampling
from tensorbench.results.outcomes import Measured, Round
from tensorbench_cuda.timing.gpu import Activity, CannotCapture
from tensorbench_cuda.timing.measurement import host_and_batch, measure, single_samples, warm_up
from tensorbench_cuda.timing.methods import METHODS
from tensorbench_cuda.timing.shared import SharedContext

US = 1e-6
FULL_CLOCK = 2e9


class ScriptedGpu:
    """Two streams and a host, each with a clock, and a kernel that is slower from a cold cache."""

    default_clock = FULL_CLOCK

    def __init__(self, cold=100 * US, warm=60 * US, launch_cost=10 * US, clocks=(), **habits):
        self.cold, self.warm, self.launch_cost = cold, warm, launch_cost
        self.habits = habits
        self.clocks = chain(clocks, repeat(habits.get("clock", FULL_CLOCK)))
        self.stalls = list(habits.get("stalls", ()))
        self.lost_records = cycle(habits.get("lost_records", [False]))
        self.whole_context = not habits.get("old_driver")
        self.tracing = SharedContext(self._tracing)
        self.host = self.stream = self.side = 0.0
        self.calls, self.attached = [], 0
        self.queue, self.sleeps = [], []
        self.holding = self.flushed = self.timed_out = self.written = False
        self.gate_deadline = None

    def launch(self, iterations):
        assert iterations == 1
        self.calls.append("run")
        self.host += self.launch_cost
        if self.gate_deadline and self.stalls:
            self.host += self.stalls.pop(0)
        if not self.habits.get("other_stream"):
            self._enqueue(self._kernel)
        elif self.gate_deadline and self.holding:
            self._enqueue(self._side_kernel)
        else:
            self._side_kernel()
        if self.habits.get("synchronizes"):
            self.synchronize_device()

    def _side_kernel(self):
        self.side = max(self.side, self.host) + (self.cold if self.flushed else self.warm)
        self.flushed, self.written = False, True

    def hold_other_streams(self):
        self.holding = self.whole_context

    def join_other_streams(self):
        if self.whole_context:
            self._enqueue(lambda: setattr(self, "stream", max(self.stream, self.side)))

    def _kernel(self):
        self.stream += self.cold if self.flushed else self.warm
        self.flushed, self.written = False, True

    def _enqueue(self, work):
        self.queue.append(work)
        if self.gate_deadline is None:
            self._drain()

    def _drain(self):
        self.stream = max(self.stream, self.host)
        while self.queue:
            self.queue.pop(0)()

    @contextmanager
    def gate(self, timeout):
        self.timed_out, self.gate_deadline = False, self.host + timeout
        yield
        self._open_gate()
        self.holding = False

    def _open_gate(self):
        if self.gate_deadline is not None:
            self.timed_out, self.gate_deadline = self.host >= self.gate_deadline, None
        self._drain()

    def synchronize(self):
        self.host = max(self.host, self.gate_deadline or 0)
        self._open_gate()
        self.host = self.stream

    def synchronize_device(self):
        self.synchronize()
        self.host = max(self.host, self.side)

    def now(self):
        return self.host

    def sleep(self, seconds):
        self.sleeps.append(seconds)
        self.host += seconds

    def flush_l2(self):
        self.calls.append("flush")
        self.flushed = True
        self.stream += 50 * US

    def gate_timed_out(self):
        return self.timed_out

    def record_start(self):
        self._enqueue(lambda: setattr(self, "start", self.stream))

    def record_stop(self):
        self._enqueue(lambda: setattr(self, "stop", self.stream))

    def elapsed(self):
        return self.stop - self.start

    def stamp_before(self):
        pass

    stamp_after = stamp_before

    def sm_clock(self):
        return next(self.clocks)

    def watch(self, array):
        seen = []
        return SimpleNamespace(snapshot=lambda: seen.append(self.written), changed=lambda: seen[0])

    @contextmanager
    def _tracing(self):
        if self.habits.get("no_cupti"):
            raise tb.Unsupported("cupti-python is missing")
        self.attached += 1
        yield self._trace
        self.attached -= 1

    def _trace(self, launch):
        seconds = self.cold if self.flushed else self.warm
        launch()
        self.synchronize_device()
        end = 1 + seconds * 1e9
        activities = [Activity(end - 1000, end), Activity(1, end - 2000)]  # With a gap of 1 us.
        return [Activity(0, 0), Activity(1, 2)] if next(self.lost_records) else activities

    @contextmanager
    def counting_cycles(self):
        yield lambda launch: sum(b - a for a, b in self._trace(launch)) * FULL_CLOCK / 1e9

    def capture(self, launch, launches):
        if self.habits.get("uncapturable") or self.habits.get("synchronizes"):
            raise CannotCapture
        return lambda: self._enqueue(lambda: [self._kernel() for _ in range(launches)])


class ScriptedWorkload(Sampling):
    out = "an array"

    def __init__(self, gpu, arguments):
        super().__init__(options("--rounds", "1", *arguments), StdRel, lambda stage: None, gpu.now)
        self.gpu, self.run, self.waits = gpu, gpu.launch, gpu.habits.get("waits", False)
        self.restore = partial(gpu.calls.append, "restore") if gpu.habits.get("inplace") else None
        self.problem = SimpleNamespace(reads_output=False)

    def poison_output(self):
        self.gpu.written = False

    def check(self, call):
        call()
        if self.gpu.habits.get("bad_replay"):
            raise tb.WrongResult("the same values again")


def measured(gpu, *arguments, graphs=True):
    """Ask of the GPU what the sequence does, in its order."""
    workload = ScriptedWorkload(gpu, ["--quick", *arguments])
    warm_up(gpu, workload)
    times = workload.times(measure(gpu, workload))
    figures = times.figures | host_and_batch(gpu, workload, times.seconds, graphs)
    one = Round.from_samples(times.rounds[0].values, 1, "criterion", figures)
    result = Measured(one, times.method, workload.warnings)
    microseconds = {name: ns / 1000 for name, ns in result.round.figures.items()}
    return result, microseconds, "; ".join(result.warnings)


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


def test_wall_time_counts_toward_min_time_unless_the_user_set_it():
    def samples(*arguments):
        return measured(ScriptedGpu(cold=10 * US, warm=US), *arguments)[0].round.samples

    assert samples() < 1500
    assert samples("--min-time", "0.05") == pytest.approx(5000, abs=1)


@pytest.mark.parametrize(
    ("habit", "cause"), [("uncapturable", "cannot be captured"), ("bad_replay", "goes wrong")]
)
def test_batch_falls_back_to_the_host_with_a_note(habit, cause):
    _, us, warnings = measured(ScriptedGpu(cold=3 * US, warm=US, **{habit: True}))
    assert us["batch_ns"] == pytest.approx(10, rel=0.01)
    assert cause in warnings


def test_work_that_synchronizes_is_timed_without_the_gate():
    gpu = ScriptedGpu(synchronizes=True)
    result, us, warnings = measured(gpu)
    assert (result.timing, us["cold_ns"]) == ("events-ungated", pytest.approx(110))
    assert "without the gate" in warnings
    assert gpu.host < 0.4, "it waits for the gate only twice"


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
    low = 0.74 * FULL_CLOCK
    gpu = ScriptedGpu(clocks=[*[low] * 7, 0.75 * FULL_CLOCK, low])
    result, _, warnings = measured(gpu)
    assert gpu.sleeps == pytest.approx([0.05, 0.05, 0.05, 0.125, 0.3125, 0.78125, 1.28125, 0.05])
    assert result.round.figures["throttled_samples"] == 8
    assert "throttled" in warnings


def test_a_gpu_that_never_recovers_gives_no_time():
    with pytest.raises(RuntimeError, match=r"every sample was throttled.* 1000 of 2000 MHz"):
        measured(ScriptedGpu(clock=1e9))
    result, _, _ = measured(ScriptedGpu(clock=1e9), "--throttle-threshold", "0")
    assert result.round.figures["sm_clock_hz"] == 1e9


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
    assert warnings == "timed by events, not kernel-duration: cupti-python is missing"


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
        (False, "kernel-span", 100, "timed by kernel-span"),
        (True, "events-ungated", 110, "timed by events, not kernel-span: cupti-python is missing"),
    ],
)
def test_work_that_waits_meets_no_gate_and_has_no_batch(no_cupti, method, cold, note):
    gpu = ScriptedGpu(waits=True, synchronizes=True, other_stream=True, no_cupti=no_cupti)
    gpu.gate = None
    result, us, warnings = measured(gpu)
    assert (result.timing, us["cold_ns"]) == (method, pytest.approx(cold))
    assert warnings.startswith(note)
    assert "batch_ns" not in us


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("habit", ["other_stream", "inplace", "waits", "no_cupti", "synchronizes"])
def test_a_timer_makes_one_call_and_agrees_with_the_measurement(habit, method):
    gpu = ScriptedGpu(**{habit: True})
    workload = ScriptedWorkload(gpu, ["--quick", "--timing", method])
    timing = measure(gpu, workload)
    gpu.calls.clear()
    with single_samples(gpu, workload) as timer:
        assert (timer.method, timer.single_calls) == (timing.method, True)
        assert timer.seconds(1) * 1e9 == pytest.approx(timing.figures["cold_ns"])
        with pytest.raises(ValueError, match="one call, not 2"):
            timer.seconds(2)
    assert gpu.calls == ["restore"] * (habit == "inplace") + ["flush", "run"]


def test_timers_wait_for_a_kernel_that_synchronizes_only_twice_and_briefly():
    gpu = ScriptedGpu(synchronizes=True)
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
    gpu = ScriptedGpu(clocks=[1e9, 1e9])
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
    assert (gpu.attached, last.seconds(1)) == (1, pytest.approx(100 * US))
    stacks[1].close()
    assert gpu.attached == 0

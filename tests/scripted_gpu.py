"""A GPU that is only a script, and the steps that take a kernel's time on it."""

from contextlib import contextmanager
from functools import partial
from itertools import chain, cycle, repeat
from types import SimpleNamespace

import tensorbench as tb
from support import options
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.measure.workload import Sampling
from tensorbench.results.outcomes import Measured, Round
from tensorbench_cuda.timing.gpu import Activity, CannotCapture
from tensorbench_cuda.timing.measurement import host_and_batch, measure, warm_up
from tensorbench_cuda.timing.shared import SharedContext

US = 1e-6
FULL_CLOCK = 2e9


class ScriptedGpu:
    """Two streams and a host, each with a clock, and a kernel that is slower from a cold cache."""

    default_clock = FULL_CLOCK
    steady_clock = None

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
            raise tb.Unsupported("CUPTI is missing")
        self.attached += 1
        yield self._trace
        self.attached -= 1

    def _trace(self, launch):
        seconds = self.cold if self.flushed else self.warm
        launch()
        self.synchronize_device()
        end = 1 + seconds * 1e9
        activities = [Activity(end - 1000, end), Activity(1, end - 2000)]  # With a gap of 1 us.
        return None if next(self.lost_records) else activities

    @contextmanager
    def counting_cycles(self):
        yield lambda launch: sum(b - a for a, b, _ in self._trace(launch)) * FULL_CLOCK / 1e9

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
        self.problem, self.options = SimpleNamespace(reads_output=False), self._options

    def poison_output(self):
        self.gpu.written = False

    def check(self, call):
        call()
        self.gpu.synchronize_device()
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

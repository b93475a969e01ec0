"""Times a kernel on a GPU: its warm-up, its cold samples, and its other figures."""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

import tensorbench as tb
from tensorbench_cuda.timing.batch import time_batch
from tensorbench_cuda.timing.cold import ColdTimer
from tensorbench_cuda.timing.context import FIRST_VERSION
from tensorbench_cuda.timing.gate import Gate
from tensorbench_cuda.timing.gpu import NS, Gpu
from tensorbench_cuda.timing.host import noting_times, time_host
from tensorbench_cuda.timing.kernels import Row, list_kernels
from tensorbench_cuda.timing.methods import BUSY, EVENTS, KERNEL_CYCLES, UNGATED, cold_sampler
from tensorbench_cuda.timing.throttle import Throttle

MHZ = 1e6

MOSTLY_IDLE = 2
"""If a caller waits this many times as long as the GPU works, the host is what holds it up."""

WHY_NO_GATE = "as all rivals are if one waits for the GPU or fills its queue of launches"


@dataclass
class _Learnt:
    """This is what one timer finds out about a workload, and later ones need."""

    gate: Gate
    launch_times: list[float] = field(default_factory=list)
    """These are the seconds until its calls returned, while it took turns with its rivals."""


_learnt = WeakKeyDictionary[tb.Workload, _Learnt]()
"""This has an entry for each living workload."""


def warm_up(gpu: Gpu, workload: tb.Workload) -> None:
    """Make the warm-up calls, and find out which method can time the workload.

    Where only one stream can be timed, refuse work on another.
    """
    timer, started = _cold_timer(gpu, workload), gpu.now()
    max_time = workload.options["cold_max_warmup_walltime"]
    for _ in range(workload.options["cold_warmup_runs"]):
        workload.progress("warming up")
        timer.warm_up()
        if 0 <= max_time <= gpu.now() - started:
            break
    if not gpu.whole_context and workload.out is not None:
        timer.check_stream(workload)
    if workload.options["timing"] == EVENTS and not workload.brief:
        timer.try_gate()
    timer.throttle.learn_clock()


def measure(gpu: Gpu, workload: tb.Workload) -> tb.Timing:
    """Take a round's cold samples."""
    timer = _cold_timer(gpu, workload)
    throttle, was_gated = timer.throttle, timer.gate.in_use
    with cold_sampler(timer, workload) as (method, sample):
        samples = workload.sample_calls(sample)
    if method == EVENTS and was_gated and not timer.gate.usable:
        return measure(gpu, workload)  # It began to wait midway, so these are of two methods.
    if not samples:
        raise RuntimeError(_why_no_sample(gpu, throttle))
    cold = statistics.median(samples)
    metrics = {"cold_ns": cold * NS}
    if method == KERNEL_CYCLES:
        metrics["cycles"] = cold * gpu.default_clock
    if throttle.kept_clocks:
        metrics["sm_clock_hz"] = statistics.fmean(throttle.kept_clocks)
    if throttle.dropped_clocks:
        metrics["throttled_samples"] = len(throttle.dropped_clocks)
    for note in _notes(timer, method):
        workload.warn(note)
    return tb.Timing(_name(timer, method), metrics)


@contextmanager
def single_samples(gpu: Gpu, workload: tb.Workload, in_turns: bool = False) -> Iterator[tb.Timer]:
    """Give a timer that takes one cold sample at a time."""
    timer = _cold_timer(gpu, workload)
    if in_turns:
        timer.launch = noting_times(gpu, timer.launch, _of(workload).launch_times)
    said: set[str] = set()

    def seconds(calls: int) -> float | None:
        if calls != 1:
            raise ValueError(f"a cold sample is one call, not {calls}")
        taken = sample()
        given.method = _name(timer, method)
        # If the method has changed, all the samples are taken again.
        for note in _notes(timer, method) if given.method == first_method else ():
            if note not in said:
                said.add(note)
                workload.warn(note)
        return taken

    with cold_sampler(timer, workload) as (method, sample):
        first_method = _name(timer, method)
        given = tb.Timer(first_method, seconds, single_calls=True)
        yield given


@contextmanager
def rivals_timers(gpu: Gpu, workloads: Sequence[tb.Workload]) -> Iterator[list[tb.Timer]]:
    """Give a timer for each rival. If one cannot be queued behind the gate, none of them is."""
    gates = [_of(workload).gate for workload in workloads]
    if not all(gate.usable for gate in gates):
        for gate in gates:
            gate.waived = True
    with ExitStack() as opened:
        yield [opened.enter_context(single_samples(gpu, one, in_turns=True)) for one in workloads]


def kernels(gpu: Gpu, workload: tb.Workload, cold: float, launch: float) -> dict[str, list[Row]]:
    """Return the table of a call's kernels as a figure. If there can be none, leave it out."""
    try:
        return {"kernels": list_kernels(_cold_timer(gpu, workload), cold, launch)}
    except tb.Unsupported as reason:
        if workload.options["kernels"]:
            workload.warn(f"its kernels are not listed: {reason}")
        return {}


def host_and_batch(gpu: Gpu, workload: tb.Workload, cold: float, graphs: bool) -> dict[str, float]:
    """Measure what a caller waits for one call, and calls back to back, from a graph if allowed."""
    timer = _cold_timer(gpu, workload)
    host = time_host(gpu, timer.launch, timer.prepare)
    # A host's speed can change by half from one moment to the next. Only turns are fair to rivals.
    launch = statistics.median(_of(workload).launch_times or [host.launch])
    metrics = {"host_ns": host.total * NS, "launch_ns": launch * NS}
    busy = cold
    # Restoring inputs, or waiting for each result, leaves no calls that are back to back.
    if not (workload.options["no_batch"] or workload.restore or workload.waits):
        batch = time_batch(timer, workload, cold, host.launch, graphs)
        metrics |= {"batch_ns": batch.seconds * NS, "batch_launches": batch.launches}
        busy = min(cold, batch.seconds)
    # A call that waits for the GPU never returns before its work is done.
    if host.launch > busy * (1 if timer.gate.has_held else MOSTLY_IDLE):
        workload.warn("launch-bound: the host takes longer to launch it than the GPU to run it")
    return metrics


def _of(workload: tb.Workload) -> _Learnt:
    return _learnt.setdefault(workload, _Learnt(Gate(usable=not workload.waits)))


def _cold_timer(gpu: Gpu, workload: tb.Workload) -> ColdTimer:
    options, launch = workload.options, partial(workload.run, 1)
    throttle = Throttle(gpu, options["throttle_threshold"], options["throttle_recovery_delay"])
    return ColdTimer(
        gpu, launch, throttle, not options["no_flush"], workload.restore, _of(workload).gate
    )


def _name(timer: ColdTimer, method: str) -> str:
    return UNGATED if method == EVENTS and not timer.gate.in_use else method


def _notes(timer: ColdTimer, method: str) -> Iterator[str]:
    if timer.throttle.dropped_clocks:
        yield "the GPU throttled, and the samples taken meanwhile were dropped"
    if timer.throttle.steady_clock:
        default = f"{timer.gpu.default_clock / MHZ:.0f} MHz"
        yield f"the GPU ran at a steady, low clock, far below its default of {default}"
    if not timer.flush:
        yield "the L2 cache was not flushed"
    if (name := _name(timer, method)) == BUSY:
        yield f"timed by {BUSY}, without the GPU's idle time, {WHY_NO_GATE}"
    elif name == UNGATED:
        yield f"timed without the gate, and so with its launch, {WHY_NO_GATE}"
    elif name != EVENTS:
        yield f"timed by {name}"
    elif not timer.gpu.whole_context:
        yield f"only one stream was timed: all need a driver for CUDA {FIRST_VERSION} or later"


def _why_no_sample(gpu: Gpu, throttle: Throttle) -> str:
    if not throttle.dropped_clocks:
        return "no sample was finished before --timeout"
    return (
        f"every sample was throttled: the SM clock reached {max(throttle.dropped_clocks) / MHZ:.0f}"
        f" of {gpu.default_clock / MHZ:.0f} MHz; a lower --throttle-threshold accepts that"
    )

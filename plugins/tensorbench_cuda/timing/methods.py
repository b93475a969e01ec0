"""These are the ways to take a cold sample, which `--timing` chooses between."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import tensorbench as tb
from tensorbench_cuda.timing.cold import ColdTimer
from tensorbench_cuda.timing.gpu import CycleCounter, Tracer

METHODS = ("events", "kernel-duration", "kernel-cycles", "host-duration")
EVENTS, KERNEL_DURATION, KERNEL_CYCLES, HOST_DURATION = METHODS

KERNEL_SPAN, UNGATED = "kernel-span", "events-ungated"
"""`events` becomes one of these where the gate cannot be used."""

NS = 1e9


@contextmanager
def cold_sampler(
    timer: ColdTimer, workload: tb.Workload
) -> Iterator[tuple[str, Callable[[], float | None]]]:
    """Give the method in use, and a function that returns one sample's seconds or None."""
    method = EVENTS if workload.brief else workload.options["timing"]
    if method == EVENTS and workload.waits:
        method = KERNEL_SPAN
    sample: Callable[[], float | None] = timer.sample
    with ExitStack() as attached:
        if method == HOST_DURATION:
            sample = partial(timer.sample_with, partial(_host_duration, timer))
        elif method == KERNEL_CYCLES:
            count = attached.enter_context(timer.gpu.counting_cycles())
            sample = partial(_at_default_clock, timer, count)
        elif method != EVENTS:
            try:
                trace = attached.enter_context(timer.gpu.tracing())
                sample = partial(timer.sample_with, partial(_traced, timer, trace, method))
            except tb.Unsupported as reason:
                workload.warn(f"timed by {EVENTS}, not {method}: {reason}")
                method = EVENTS
        yield method, sample


def _host_duration(timer: ColdTimer) -> float:
    started = timer.gpu.now()
    timer.launch()
    timer.gpu.synchronize_device()
    return timer.gpu.now() - started


def _at_default_clock(timer: ColdTimer, count: CycleCounter) -> float:
    """Return a call's cycles as seconds at the default clock. Throttling does not change them."""
    timer.prepare()
    return count(timer.launch) / timer.gpu.default_clock


def _traced(timer: ColdTimer, trace: Tracer, method: str) -> float | None:
    if not (activities := trace(timer.launch)):
        raise tb.Unsupported("CUPTI saw no kernel, memset or copy")
    if not all(activity.start and activity.end for activity in activities):
        return None
    if method == KERNEL_SPAN:
        return (
            max(activity.end for activity in activities)
            - min(activity.start for activity in activities)
        ) / NS
    return sum(activity.end - activity.start for activity in activities) / NS

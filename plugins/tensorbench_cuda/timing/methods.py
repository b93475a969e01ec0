"""These are the ways to take a cold sample, which `--timing` chooses between."""

from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import tensorbench as tb
from tensorbench_cuda.timing.cold import ColdTimer
from tensorbench_cuda.timing.gpu import NS, CycleCounter, Tracer, busy_ns

METHODS = (
    "events",
    "gpu-busy",
    "events-ungated",
    "kernel-duration",
    "kernel-cycles",
    "host-duration",
)
EVENTS, BUSY, UNGATED, KERNEL_DURATION, KERNEL_CYCLES, HOST_DURATION = METHODS

EMPTY_KERNEL = 1e-6
"""An empty kernel runs for about this many seconds. A call that launches nothing gets this time,
since no ratio can be taken with zero.
"""


def common_method(methods: Collection[str]) -> str | None:
    """Return the method that can time all the calls which were timed by these, if one is needed.

    `events` needs the gate, `gpu-busy` needs CUPTI, and `events-ungated` needs nothing.
    """
    return next((method for method in (UNGATED, BUSY) if method in methods), None)


@contextmanager
def cold_sampler(
    timer: ColdTimer, workload: tb.Workload
) -> Iterator[tuple[str, Callable[[], float | None]]]:
    """Give the method in use, and a function that returns one sample's seconds or None."""
    method = EVENTS if workload.brief else workload.options["timing"]
    if method in (BUSY, UNGATED):
        timer.gate.waived = True
    elif method == EVENTS and not (timer.gate.in_use or workload.brief):
        method = BUSY
    sample: Callable[[], float | None] = timer.sample
    with ExitStack() as attached:
        if method == HOST_DURATION:
            sample = partial(timer.sample_with, partial(_host_duration, timer))
        elif method == KERNEL_CYCLES:
            count = attached.enter_context(timer.gpu.counting_cycles())
            sample = partial(_at_default_clock, timer, count)
        elif method in (BUSY, KERNEL_DURATION):
            try:
                trace = attached.enter_context(timer.gpu.tracing())
                sample = partial(timer.sample_with, partial(_traced, timer, trace, method))
            except tb.Unsupported as reason:
                workload.warn(f"not timed by {method}: {reason}")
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
    if (activities := trace(timer.launch)) is None:
        return None
    if method == BUSY:
        return busy_ns(activities) / NS if activities else EMPTY_KERNEL
    if not activities:
        raise tb.Unsupported("CUPTI saw no kernel, memset or copy")
    return sum(activity.ns for activity in activities) / NS

"""This module finds when one call's GPU work ran, on any stream, from CUPTI's activity records.

Memsets and copies count, like kernels: cuDNN clears its sums with memsets, and some operations are
nothing but a copy.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import tensorbench as tb
from tensorbench_cuda.runtime import Launch
from tensorbench_cuda.timing import cupti_activity
from tensorbench_cuda.timing.gpu import NS, Activity, Gpu, Tracer

STAMP = "tensorbench_stamp"
"""This is the name of the kernel that `Gpu.stamp_after` launches."""

READINGS = 3
"""The clocks are read this many times, so that one reading is almost surely not interrupted."""


class _Clocks(NamedTuple):
    """These are the host's seconds and CUPTI's ticks, at one moment."""

    seconds: float
    ticks: int


@contextmanager
def tracing(gpu: Gpu) -> Iterator[Tracer]:
    """Attach CUPTI, and give a function that returns one launch's activities."""

    def trace(launch: Launch) -> list[Activity] | None:
        gpu.synchronize_device()
        take()
        launch()
        gpu.synchronize_device()
        gpu.stamp_after()  # Its record tells a call that launches nothing from a trace that broke.
        gpu.synchronize()
        taken = take()
        own = [one for one in taken if one.name != STAMP]
        if len(own) == len(taken):
            raise tb.Unsupported("something took CUPTI away during the call, as a profiler does")
        if not all(0 < one.start <= one.end for one in own):
            return None
        # PyTorch's profiler makes CUPTI count the processor's ticks, and that cannot be undone.
        now = _read_clocks(gpu)
        ns = NS * (now.seconds - first.seconds) / (now.ticks - first.ticks)
        origin = first.ticks
        return [Activity((a - origin) * ns, (b - origin) * ns, name) for a, b, name in own]

    with cupti_activity.recording() as take:
        first = _read_clocks(gpu)
        yield trace


def _read_clocks(gpu: Gpu) -> _Clocks:
    readings = [(gpu.now(), cupti_activity.timestamp(), gpu.now()) for _ in range(READINGS)]
    before, ticks, after = min(readings, key=lambda reading: reading[2] - reading[0])
    return _Clocks((before + after) / 2, ticks)

"""This module measures what a caller waits for one call, and how much of that is the launch."""

import statistics
from dataclasses import dataclass

from tensorbench_cuda.runtime import Launch
from tensorbench_cuda.timing.gpu import Gpu

MIN_SAMPLES = 3
"""These are the fewest samples whose median can ignore an outlier."""

MAX_SAMPLES = 50
"""A quick call gets no more samples than this, since each also costs a flush of the cache."""

TARGET_TIME = 0.01
"""Sampling stops once the calls add up to this many seconds. It is a judgement: the host time is a
side figure, and should add little to a case.
"""


@dataclass(frozen=True)
class HostTimes:
    launch: float
    """This is how many seconds pass until the call returns."""

    total: float
    """This is how many seconds pass until its work is done."""


def time_host(gpu: Gpu, launch: Launch, prepare: Launch) -> HostTimes:
    """Return the median times of a few calls, each of which follows an untimed `prepare()`."""
    launches: list[float] = []
    totals: list[float] = []
    while len(totals) < (MAX_SAMPLES if sum(totals) < TARGET_TIME else MIN_SAMPLES):
        prepare()
        started = gpu.now()
        launch()
        launches.append(gpu.now() - started)
        gpu.synchronize_device()
        totals.append(gpu.now() - started)
    return HostTimes(statistics.median(launches), statistics.median(totals))


def noting_times(gpu: Gpu, launch: Launch, times: list[float]) -> Launch:
    """Return a launch that also adds to `times` the seconds until it returned."""

    def noted() -> None:
        started = gpu.now()
        launch()
        times.append(gpu.now() - started)

    return noted

"""A cold time from a few calls and no check, with which an autotuner can thin out its field."""

import math

from tensorbench_cupy.timing.cold import ColdTimer
from tensorbench_cupy.timing.gpu import Launch
from tensorbench_cupy.timing.throttle import Throttle

MOST_SAMPLES = 4
HOPELESS = 1.5


def glance(launch: Launch, to_beat: float) -> float:
    """The least of a few samples, in seconds. It stops early if that is far above `to_beat`."""
    from tensorbench_cupy.timing.cupy_gpu import timed_gpu

    gpu = timed_gpu()
    timer = ColdTimer(gpu, launch, Throttle(gpu, threshold_percent=0, delay=0), flush=True)
    timer.warm_up()
    least = math.inf
    for _ in range(MOST_SAMPLES):
        least = min(least, timer.sample() or math.inf)
        if HOPELESS * to_beat < least < math.inf:
            break
    return least

"""This module estimates a cold time from a few calls, so that an autotuner can rank candidates."""

import math

from tensorbench_cuda.runtime import Launch
from tensorbench_cuda.timing.cold import ColdTimer
from tensorbench_cuda.timing.throttle import Throttle

MAX_SAMPLES = 4
"""This is a judgement: the least of a few samples is steady enough to rank by, and a layer can have
dozens of candidates.
"""

PRUNE_RATIO = 1.5
"""A candidate that is this many times slower than the best gets no more samples. It is a judgement,
well above the noise of a cold sample.
"""


def estimate_time(launch: Launch, to_beat: float) -> float:
    """Return the least of a few cold samples, in seconds. Stop early if it is far above `to_beat`.

    The output is not checked, so use this to rank candidates, and never to report a time.
    """
    from tensorbench_cuda.timing.cupy_gpu import timed_gpu

    gpu = timed_gpu()
    timer = ColdTimer(gpu, launch, Throttle(gpu, threshold_percent=0, delay=0))
    timer.warm_up()
    best = math.inf
    for _ in range(MAX_SAMPLES):
        best = min(best, timer.sample() or math.inf)
        if PRUNE_RATIO * to_beat < best < math.inf:
            break
    return best

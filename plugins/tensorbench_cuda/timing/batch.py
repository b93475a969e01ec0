"""This module measures the batch time: launches run back to back with a warm cache.

They are replayed from a CUDA graph, because launching them from Python would measure the
interpreter.
"""

import math
from dataclasses import dataclass

import tensorbench as tb
from tensorbench_cuda.runtime import Launch
from tensorbench_cuda.timing.cold import ColdTimer
from tensorbench_cuda.timing.gpu import CannotCapture, Gpu

GRAPH_TIME = 0.001
"""A graph lasts about this many seconds, so that the microseconds between replays hardly count."""

MAX_LOOP_TIME = 0.005
"""In a user's own process, the batch gets at most this many seconds. It is a judgement: the user is
waiting, and a quick call still makes hundreds of launches.
"""

MAX_BURST_TIME = 0.25
"""At most this many seconds of work are queued at once, so that the worker keeps reporting progress
and is not taken to hang.
"""


@dataclass(frozen=True)
class Batch:
    """A batch is the result of timing back-to-back launches."""

    seconds: float
    """This is the time of one launch."""

    launches: int


def time_batch(
    timer: ColdTimer,
    workload: tb.Workload,
    cold_seconds: float,
    launch_seconds: float,
    graphs: bool,
) -> Batch:
    """Time launches back to back. Without `graphs` they come from Python, as in a user's loop."""
    # Launches that build on one another would leave a result that cannot be checked.
    singly = workload.problem.reads_output or not graphs
    per_step = 1 if singly else math.ceil(GRAPH_TIME / cold_seconds)
    step = _graph(timer, workload, per_step) if graphs else timer.launch
    if isinstance(step, str):
        workload.warn(f"batch is launched from Python, because the work {step}")
        step, per_step = timer.launch, 1

    target = workload.options["batch_target_time"]
    target = target if graphs else min(target, MAX_LOOP_TIME)
    total, steps, step_time = 0.0, 0, max(cold_seconds * per_step, launch_seconds)
    while not steps or total + step_time / 2 < target:
        workload.progress("being timed in a batch")
        burst = max(1, round(min(target - total, MAX_BURST_TIME) / step_time))
        total += _time_burst(timer.gpu, step, burst)
        steps += burst
        step_time = total / steps
    return Batch(step_time / per_step, steps * per_step)


def _graph(timer: ColdTimer, workload: tb.Workload, launches: int) -> Launch | str:
    """Return the replay of a graph of that many launches, or the reason why there is none."""
    # A graph holds only the timed stream's work, and what that stream waits for.
    if timer.uses_other_streams():
        return "runs on other streams"
    try:
        replay = timer.gpu.capture(timer.launch, launches)
        workload.check(replay)
    except CannotCapture:
        return "cannot be captured in a CUDA graph"
    except tb.WrongResult:
        return "goes wrong in a CUDA graph"
    return replay


def _time_burst(gpu: Gpu, step: Launch, steps: int) -> float:
    step()  # This keeps the GPU busy, so the first timed step does not wait for its launch.
    gpu.join_other_streams()
    gpu.record_start()
    gpu.hold_other_streams()
    for _ in range(steps):
        step()
    gpu.join_other_streams()
    gpu.record_stop()
    gpu.synchronize()
    return gpu.elapsed()

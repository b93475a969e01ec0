"""This module lists the kernels, memsets and copies of one call, with the time of each."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import tensorbench as tb
from tensorbench_cuda.timing.cold import ColdTimer
from tensorbench_cuda.timing.gpu import NS, Activity, Tracer, busy_ns

CALLS = 3
"""This many calls are traced, which are the fewest whose median can ignore an outlier."""

STEADY_TIME = 0.02
"""A call of more seconds is traced once. It is a judgement: so long a call hardly varies."""

LINGER = 0.001
"""A trace goes on for this many seconds after the call, in which a thread that it woke can launch.
It is a judgement: later work would miss the checks too.
"""

FAR_MORE = 2
"""No noise makes every trace of a call this many times as long as its samples."""

Row = dict[str, str | float]


def list_kernels(timer: ColdTimer, seconds: float, launch_seconds: float) -> list[Row]:
    """Return a row for each name in a typical cold call of about `seconds`, the costliest first.

    Raise Unsupported if CUPTI cannot trace it, and WrongResult if its samples missed its work.
    """
    gpu, traces = timer.gpu, []
    linger = partial(gpu.sleep, LINGER)
    with gpu.tracing() as trace:
        for _ in range(CALLS):
            timer.prepare()
            if (activities := trace(lambda: (timer.launch(), linger()))) is not None:
                traces.append(activities)
                if seconds > STEADY_TIME:
                    break
        if not traces:
            raise tb.Unsupported("CUPTI lost some of its records")
        busy = min(map(busy_ns, traces)) / NS
        # Without the gate, a kernel may also spend the launch time waiting for a later one.
        was_missed = len(traces) == CALLS and busy > FAR_MORE * seconds + launch_seconds
        if (
            was_missed
            and gpu.whole_context
            and all(_launches_late(timer, trace) for _ in range(CALLS))
        ):
            raise tb.WrongResult(
                f"its kernels run for {busy / seconds:.0f} times as long as its samples: it "
                "launches them after it has returned, as from another thread"
            )
    traces.sort(key=_total_ns)
    by_name = defaultdict(list)
    for activity in traces[(len(traces) - 1) // 2]:
        by_name[activity.name].append(activity)
    costliest_first = sorted(by_name.values(), key=_total_ns, reverse=True)
    return [
        {"name": own[0].name, "calls": len(own), "ns": round(_total_ns(own))}
        for own in costliest_first
    ]


def _launches_late(timer: ColdTimer, trace: Tracer) -> bool:
    """Return whether one call's work lasts far longer than the events around that very call.

    Another process that takes turns on the GPU stretches both alike.
    """
    gpu = timer.gpu

    def between_events() -> None:
        gpu.record_start()
        gpu.hold_other_streams()
        timer.launch()
        gpu.join_other_streams()
        gpu.record_stop()
        gpu.sleep(LINGER)

    timer.prepare()
    is_late = busy_ns(trace(between_events) or ()) / NS > FAR_MORE * gpu.elapsed()
    # If the GPU is busy between calls too, the work is that of some other part of the program.
    return is_late and trace(partial(gpu.sleep, LINGER)) == []


def _total_ns(activities: Sequence[Activity]) -> float:
    return sum(activity.ns for activity in activities)

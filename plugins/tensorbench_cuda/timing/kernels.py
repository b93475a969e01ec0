"""This module lists the kernels, memsets and copies of one call, with the time of each."""

from collections import defaultdict
from collections.abc import Sequence

import tensorbench as tb
from tensorbench_cuda.timing.cold import ColdTimer
from tensorbench_cuda.timing.gpu import Activity

CALLS = 3
"""This many calls are traced, which are the fewest whose median can ignore an outlier."""

STEADY_TIME = 0.02
"""A call of more seconds is traced once. It is a judgement: so long a call hardly varies."""

Row = dict[str, str | float]


def list_kernels(timer: ColdTimer, seconds: float) -> list[Row]:
    """Return a row for each name in a typical cold call of about `seconds`, the costliest first.

    Raise Unsupported if CUPTI cannot trace it.
    """
    traces = []
    with timer.gpu.tracing() as trace:
        for _ in range(CALLS):
            timer.prepare()
            if (activities := trace(timer.launch)) is not None:
                traces.append(activities)
                if seconds > STEADY_TIME:
                    break
    if not traces:
        raise tb.Unsupported("CUPTI lost some of its records")
    traces.sort(key=_total_ns)
    by_name = defaultdict(list)
    for activity in traces[(len(traces) - 1) // 2]:
        by_name[activity.name].append(activity)
    costliest_first = sorted(by_name.values(), key=_total_ns, reverse=True)
    return [
        {"name": own[0].name, "calls": len(own), "ns": round(_total_ns(own))}
        for own in costliest_first
    ]


def _total_ns(activities: Sequence[Activity]) -> float:
    return sum(activity.ns for activity in activities)

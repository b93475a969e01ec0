"""A reporter that writes out all that it is promised of the results."""

import json

import tensorbench as tb

CASE = (
    "name", "benchmark", "problem", "axes", "backend", "threads", "device_kind", "device",
    "settings", "status", "reason", "machine", "position", "ns_per_op", "iterations", "noise",
    "bytes", "flops", "timing", "family", "roofline", "bound_by", "checked", "error",
    "bound_used", "notes", "warnings",
)  # fmt: skip
ROUND = (
    "samples", "loops", "median_ns", "mean_ns", "stdev_ns", "min_ns", "q1_ns", "q3_ns", "max_ns",
    "stopped", "figures",
)  # fmt: skip


def fields(case):
    return {
        **case.figures,
        **{name: getattr(case, name) for name in CASE},
        "rounds_done": len(case.rounds),
        "rounds": [{name: getattr(one, name) for name in ROUND} for one in case.rounds],
    }


def render(results: tb.Results) -> str:
    seen = {
        "machines": list(results.machines),
        "settings": results.settings,
        "cases": [fields(case) for case in results.cases],
    }
    return json.dumps(seen, default=dict)


@tb.hookimpl
def tensorbench_reporters():
    return [tb.Reporter("fields", "write every field", render)]

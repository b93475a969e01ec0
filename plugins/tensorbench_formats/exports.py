"""Writes judged results as KernelBench and FlashInfer-Bench write their own.

Neither has a word for a solution that was skipped or unchecked, so those are left out.
"""

from __future__ import annotations  # `tb.Results` would load the runner into every process.

import json
import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

import tensorbench as tb

NS_PER_MS = 1e6

FLASHINFER_STATUSES = {
    "shape": "INCORRECT_SHAPE",
    "dtype": "INCORRECT_DTYPE",
    "values": "INCORRECT_NUMERICAL",
    "build": "COMPILE_ERROR",
    "load": "COMPILE_ERROR",
    "timeout": "TIMEOUT",
}
"""Its status for each kind of failure. Any other is a RUNTIME_ERROR."""

RESULTS_SIGNATURE = r'(?s)\{\}\s*$|\{\s*"\w+": \[\s*\{\s*"sample_id": .*?"solution": '
"""KernelBench's own results begin alike, but name no solution."""

BASELINE_SIGNATURE = r'\{\}\s*$|\{\s*".*": \{\s*".*\.py": \{\s*"mean": '
TRACES_SIGNATURE = r'\{"definition": .*"libs": \{"tensorbench": '

log = logging.getLogger("tensorbench.formats")


def require_kernelbench(results: tb.Results) -> None:
    _require(results, "problem_id", "KernelBench")


def require_one_level(results: tb.Results) -> None:
    """Refuse what `eval_results.json` cannot hold, in which a problem is known by its number."""
    require_kernelbench(results)
    cases = [case for case in results.cases if "sample_id" in case.facts]
    numbers, levels = ({_fact(case, name) for case in cases} for name in ("problem_id", "level"))
    if len(levels) > 1 or len({case.problem for case in cases}) > len(numbers):
        raise ValueError("its file holds one level, so judge each level's folder by itself")


def require_workloads(results: tb.Results) -> None:
    _require(results, "workload", "FlashInfer-Bench or SOL-ExecBench")


def eval_results(results: tb.Results) -> str:
    """Return KernelBench's `eval_results.json`, which lists each problem's samples."""
    solutions = [case for case in results.cases if "sample_id" in case.facts]
    named = {_sample(case): _fact(case, "sample_id") for case in solutions}
    ids = dict(zip(named, _sample_ids(list(named.values())), strict=True))
    problems = defaultdict(list)
    for case, reference in _verdicts(results, "sample_id"):
        entry = {"sample_id": ids[_sample(case)], **_evaluated(results, case, reference)}
        problems[_fact(case, "problem_id")].append(entry)
    return json.dumps(problems, indent=4) + "\n"


def baseline_times(results: tb.Results) -> str:
    """Return the references' times, which KernelBench's analysis takes as its `baseline_file`."""
    levels = defaultdict[str | None, dict[str, Any]](dict)
    for case in results.cases:
        if case.backend == case.baseline and case.rounds:
            levels[case.family][f"{case.benchmark}.py"] = _statistics(results, case)
    return json.dumps(levels, indent=4) + "\n"


def traces(results: tb.Results) -> str:
    """Return FlashInfer-Bench's traces, with a line for each solution on each workload."""
    lines = (
        {
            **{name: _fact(case, name) for name in ("definition", "workload", "solution")},
            "evaluation": _evaluation(results, case, reference),
        }
        for case, reference in _verdicts(results, "solution")
    )
    return "".join(json.dumps(line, allow_nan=False) + "\n" for line in lines)


def _require(results: tb.Results, fact: str, formats: str) -> None:
    if not any(fact in case.facts for case in results.cases):
        raise ValueError(f"it is only for `tensorbench judge` on {formats}")


def _fact(case: tb.Record, name: str) -> Any:
    return case.facts.get(name, [None])[-1]


def _verdicts(results: tb.Results, fact: str) -> Iterator[tuple[tb.Record, tb.Record]]:
    """Yield each solution that has this fact and a verdict, with its reference."""
    references = {case.task: case for case in results.cases if case.backend == case.baseline}
    left_out = 0
    for case in (case for case in results.cases if fact in case.facts):
        reference = references.get(case.task)
        if reference and (case.faulty or (case.checked and reference.rounds)):
            yield case, reference
        else:
            left_out += 1
    if left_out:
        log.warning(f"Solutions that have no verdict are left out of the export: {left_out:,}.")


def _sample(case: tb.Record) -> str:
    """Return what a solution shares with its like on other problems, which get the same number."""
    return str(case.backend).removesuffix(case.benchmark)


def _sample_ids(named: list[int | None]) -> Iterator[int]:
    """Keep the numbers in files' names, each once, and number the other files around them."""
    unused = set(named)
    taken = frozenset(named)
    free = (number for number in count() if number not in taken)
    for number in named:
        yield number if number is not None and number in unused else next(free)
        unused.discard(number)


def _evaluated(results: tb.Results, case: tb.Record, reference: tb.Record) -> dict[str, Any]:
    is_built = _fact(case, "failure") not in ("build", "load")
    metadata = {**_place(results, case), "solution": case.backend}
    if case.status == "wrong":
        metadata["correctness_issue"] = case.reason
        for key, fact in ("max", "max_absolute_error"), ("avg", "mean_absolute_error"):
            if (error := _fact(case, fact)) is not None:
                metadata[f"{key}_difference"] = [f"{float(error):.6f}"]
    elif case.faulty:
        metadata["runtime_error" if is_built else "compilation_error"] = case.reason
    elif case.remarks:
        metadata["remarks"] = case.remarks
    return {
        "compiled": is_built,
        "correctness": case.checked,
        "metadata": metadata,
        "runtime": _milliseconds(case),
        "runtime_stats": _statistics(results, case),
        "ref_runtime": _milliseconds(reference),
    }


def _milliseconds(case: tb.Record) -> float:
    return case.ns_per_op / NS_PER_MS if case.ns_per_op else -1.0


def _statistics(results: tb.Results, case: tb.Record) -> dict[str, Any]:
    """Return a case's times. `mean` is the time in our table, so that both give one speed-up."""
    if not case.rounds:
        return {}
    return {
        "mean": _milliseconds(case),
        "std": (case.noise or 0) * (case.mean_ns or 0) / NS_PER_MS,
        "min": min(case.bests) / NS_PER_MS,
        "max": max(one.max_ns for one in case.rounds) / NS_PER_MS,
        "num_trials": case.samples,
        **_place(results, case),
    }


def _place(results: tb.Results, case: tb.Record) -> dict[str, Any]:
    machine = results.machines[case.machine]
    for device in machine.get("devices", ()):
        if (device["kind"], device["index"]) == (case.device_kind, case.device):
            return {"hardware": device["name"], "device": f"{case.device_kind}:{case.device}"}
    return {"hardware": machine.get("cpu") or "CPU", "device": "cpu"}


def _evaluation(results: tb.Results, case: tb.Record, reference: tb.Record) -> dict[str, Any]:
    failure = FLASHINFER_STATUSES.get(_fact(case, "failure"), "RUNTIME_ERROR")
    status = "PASSED" if case.checked else failure
    errors = {name: _error(case, name) for name in ("max_relative_error", "max_absolute_error")}
    own, baseline = _milliseconds(case), _milliseconds(reference)
    times = {"latency_ms": own, "reference_latency_ms": baseline, "speedup_factor": baseline / own}
    machine = results.machines[case.machine]
    return {
        "status": status,
        "environment": {
            "hardware": _place(results, case)["hardware"],
            "libs": {name: str(one) for name, one in machine.get("versions", {}).items()},
        },
        "timestamp": str(results.settings["started"]),
        "log": case.remarks,
        "correctness": errors if status in ("PASSED", "INCORRECT_NUMERICAL") else None,
        "performance": times if case.checked else None,
    }


def _error(case: tb.Record, name: str) -> float | str:
    """Return an error as FlashInfer-Bench writes it. One that was not measured is NaN."""
    error = math.nan if (found := _fact(case, name)) is None else float(found)
    return error if math.isfinite(error) else json.dumps(error)

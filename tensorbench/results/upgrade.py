"""Brings a results file that an earlier release wrote up to date, one version at a time."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from msgspec import convert, to_builtins

from tensorbench.api import CPU, Metric
from tensorbench.results.key import Key, Place, key_from_name
from tensorbench.results.outcomes import LARGEST
from tensorbench.results.sweeps import descriptions

Content: TypeAlias = Mapping[str, Any]
"""The `tensorbench` part of a file, as JSON gives it."""

METRICS_OF_0_1_0 = (
    Metric("batch_ns", "batch", "ns", "batch time"),
    Metric("host_ns", "host", "ns", "host time"),
    Metric("cycles", "cycles"),
    Metric("batch_launches", hint="batch size"),
    Metric("sm_clock_hz", unit="Hz", hint="clock"),
    Metric("algorithm", "algorithm", hint="algorithm", axis="algo"),
    Metric("workspace", "workspace"),
    Metric("workspace_mib", unit="MiB", hint="workspace"),
    Metric("heuristic", hint="pick"),
)
"""These describe the figures and notes of a file that lists no metrics itself."""


def upgraded(content: Content) -> Content:
    """Return the content as this release would have written it. 0.1.0 wrote no `version`."""
    while step := STEPS.get(content.get("version", "0.1.0")):
        content = step(content)
    return content


def _from_0_1_0(content: Content) -> Content:
    """Fill in the fields that 0.1.0 lacked, or kept only in names and sentences.

    Two releases had that version. The second already wrote some of the fields, and those stay.
    """
    machines, settings = content["machines"], content["settings"]
    gaps = [text for one in machines for text in one["warnings"] if text.startswith("incomplete: ")]
    cases = [case if "key" in case else _case(case) for case in content["cases"]]
    return {
        "version": "0.2.0",
        "machines": list(map(_machine, machines)),
        "settings": {"incomplete": gaps, **settings} if gaps else settings,
        "cases": _with_baselines(list(map(_without_absurd_counts, cases))),
        "metrics": content.get("metrics", METRICS_OF_0_1_0),
    }


STEPS: Mapping[str, Callable[[Content], Content]] = {"0.1.0": _from_0_1_0}
"""Each step takes a file of the version that is its key, and gives one of a later version."""


def _with_baselines(cases: Sequence[Content]) -> list[Content]:
    """Add `baseline` and `size_axis` to users' functions, which alone had `one_process`."""
    found = iter(descriptions([case for case in cases if case.get("one_process")]))
    return [{**case, **next(found)} if case.get("one_process") else case for case in cases]


def _without_absurd_counts(case: Content) -> Content:
    """Make a count of bytes or FLOPs unknown if no timed call can have it. 0.1.0 stored any."""
    counts = ("bytes", "flops") if case.get("rounds") else ()
    whole = (name for name in counts if isinstance(case[name], int))
    return {**case, **{name: 0 for name in whole if not 0 <= case[name] <= LARGEST}}


def _machine(machine: Mapping[str, Any]) -> Mapping[str, Any]:
    busy = [text for text in machine["warnings"] if text.startswith("the machine is busy")]
    return {"load_warning": busy[0], **machine} if busy else machine


def _case(case: Mapping[str, Any]) -> dict[str, Any]:
    notes, warnings, planned = case.get("notes", {}), [], len(case.get("rounds", ()))
    for text in case.get("warnings", ()):
        if short := re.fullmatch(r"interrupted after \d+ of (\d{1,9}) rounds", text):
            planned = int(short[1])
        elif not text.startswith("far above the measured ceiling"):  # A record adds that itself.
            warnings.append(text)
    workspaces = re.findall(r"(\d+\.?\d*) MiB", notes.get("workspace", ""))
    picked = "(heuristic)" in notes.get("algorithm", "")
    facts = {"workspace_mib": list(map(float, workspaces)), "heuristic": [True] * picked}
    return {
        "device_kind": CPU,
        "notes": {},
        "warnings": [],
        **case,
        "key": to_builtins(_key(case)),
        "note_values": {name: text.split(" or ") for name, text in notes.items()},
        "facts": {name: values for name, values in facts.items() if values},
        "round_warnings": warnings,
        "rounds_planned": planned,
    }


def _key(case: Mapping[str, Any]) -> Key:
    parts = case.get("device_kind", CPU), case["threads"], case["device"]
    place = convert(parts, Place, strict=False)  # Another program may have written 1 as 1.0.
    name = case["name"].removesuffix(f"/{case['backend']}/{place}")
    key, own = key_from_name(name), case["problem"].count("/")
    if key.numbered_benchmark == case["benchmark"]:  # It was declared with its number.
        key = replace(key, benchmark=case["benchmark"], repeat=1)
    implied = (("math", "tf32"),) if case["axes"].get("math") == "tf32" else ()
    point, variant = key.point[:own], key.point[own:]
    return Key(key.benchmark, point, variant, case["backend"], place, key.repeat, implied)

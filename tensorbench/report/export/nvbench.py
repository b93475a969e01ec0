"""Writes `--json` in NVBench's schema 1.0.0, which its comparison scripts read."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from tensorbench.api import Reporter, Value, hookimpl
from tensorbench.report.export.nvbench_summaries import Summary, summaries
from tensorbench.results import machines
from tensorbench.results.machines import Description, device_of, peak_bandwidth
from tensorbench.results.record import Record, Results, grouped

SCHEMA = {"major": 1, "minor": 0, "patch": 0, "string": "1.0.0"}
SETTINGS = (
    "min_samples",
    "cold_warmup_runs",
    "cold_max_warmup_walltime",
    "batch_target_time",
    "skip_time",
    "timeout",
)
"""The schema gives each state these fields. Each holds the option of that name, if there is one."""

DEVICE_FIELDS = {
    "name": "name",
    "sm_default_clock_rate": "sm_clock_hz",
    "number_of_sms": "multiprocessors",
    "global_memory_size": "memory",
    "global_memory_bus_peak_clock_rate": "memory_clock_hz",
    "global_memory_bus_width": "memory_bus_bits",
    "l2_cache_size": "l2_bytes",
    "ecc_state": "ecc",
}

MACHINE_AXIS = "machine (tensorbench)"

SIGNATURE = r'\{\s*"meta": \{\s*"argv": \[\s*"tensorbench"'

Json = dict[str, Any]


def render(results: Results) -> str:
    groups = grouped(results.cases, lambda record: record.key.numbered_benchmark)
    version = {"string": results.machines[0]["versions"].get("tensorbench", "")}
    devices = [device for machine in results.machines for device in machine["devices"]]
    document = {
        "meta": {
            "argv": ["tensorbench", *results.settings["arguments"]],
            "version": {"json": SCHEMA, "tensorbench": version},
            "warnings": machines.warnings(results),
        },
        "devices": [_device(index, device) for index, device in enumerate(devices)],
        "benchmarks": [
            {"name": name, "index": index, **_benchmark(records, results)}
            for index, (name, records) in enumerate(groups.items())
        ],
    }
    return json.dumps(document, indent=1) + "\n"


def _number(device: Description, machine: int, results: Results) -> int:
    """Return a device's index among those of all machines, two of which may be described alike."""
    before = sum(len(earlier["devices"]) for earlier in results.machines[:machine])
    return before + list(results.machines[machine]["devices"]).index(device)


def _device(index: int, device: Description) -> Json:
    fields = {theirs: device[ours] for theirs, ours in DEVICE_FIELDS.items() if ours in device}
    match device.get("compute_capability"):
        case [int(major), int(minor)]:
            fields["sm_version"] = 100 * major + 10 * minor
    if peak := peak_bandwidth(device):
        fields["global_memory_bus_bandwidth"] = peak
    return {"id": index, **fields}


def _benchmark(records: Sequence[Record], results: Results) -> Json:
    # The legacy script takes its heading from the last state's device, so the CPU's go first.
    records = sorted(records, key=lambda record: -1 if record.device is None else record.device)
    points = list(map(_point, records))
    if len(labels := machines.labels(results.machines)) > 1:
        on = ({MACHINE_AXIS: labels[record.machine]} for record in records)
        points = [{**point, **machine} for point, machine in zip(points, on, strict=True)]
    names = dict.fromkeys(name for point in points for name in point)
    axes = [_axis(name, [point.get(name, "") for point in points]) for name in names]
    states = [_state(r, point, axes, results) for r, point in zip(records, points, strict=True)]
    return {
        **_settings(records[0], results),
        "devices": sorted({state["device"] for state in states} - {None}),
        "axes": axes,
        "states": states,
    }


def _point(record: Record) -> Mapping[str, Value]:
    """Return a case's axes, and its backend as one more, renamed if an axis has that name."""
    if record.backend is None:
        return record.flat_axes
    threads = f"/threads:{record.threads}" if record.threads else ""
    name = "backend (tensorbench)" if "backend" in record.axes else "backend"
    return {**record.flat_axes, name: record.backend + threads}


def _axis(name: str, values: Sequence[Value]) -> Json:
    types = set(map(type, values))
    kind = "int64" if types == {int} else "float64" if types <= {int, float} else "string"
    entries = [
        {"input_string": str(v), "description": "", "value": str(v) if kind == "string" else v}
        for v in dict.fromkeys(values)
    ]
    return {"name": name, "type": kind, "flags": "", "values": entries}


def _state(record: Record, point: Mapping[str, Value], axes: list[Json], results: Results) -> Json:
    device = device_of(record, results)
    number = _number(device, record.machine, results) if device else None
    named = {"Device": number} if device else {}
    state = {
        "name": " ".join(f"{name}={value}" for name, value in (*named.items(), *point.items())),
        **_settings(record, results),
        "device": number,
        "type_config_index": 0,
        "axis_values": [_typed(a["name"], a["type"], point.get(a["name"], "")) for a in axes],
        "summaries": list(map(_summary, summaries(record, results))),
        "is_skipped": record.status != "ok",
        "tensorbench": {"case": record.name, "status": record.status, "remarks": record.remarks},
    }
    if record.status != "ok":
        state["skip_reason"] = f"{record.status}: {record.remarks}"
    return state


def _settings(record: Record, results: Results) -> Json:
    in_force = {**results.settings, **record.settings}
    return {name: in_force[name] for name in SETTINGS if name in in_force}


def _summary(summary: Summary) -> Json:
    kind = "int64" if isinstance(summary.value, int) else "float64"
    return {
        "tag": summary.tag,
        "name": summary.name,
        "description": summary.name,
        "hint": summary.hint,
        **({} if summary.shown else {"hide": "Not a column of the table."}),
        "data": [_typed("value", kind, summary.value)],
    }


def _typed(name: str, kind: str, value: object) -> Json:
    return {"name": name, "type": kind, "value": str(value)}


@hookimpl
def tensorbench_reporters() -> list[Reporter]:
    return [Reporter("json", "write NVBench's JSON", render, signature=SIGNATURE)]

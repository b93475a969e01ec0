"""Writes `--benchmark_out`, which is Google Benchmark's JSON."""

import json
from typing import Any

from tensorbench.api import NANO, OUTPUT, Option, Reporter, hookimpl
from tensorbench.results import machines
from tensorbench.results.record import Record, Results, hinted

SIGNATURE = r'\{\s*"context": \{[^{}]*"executable": "tensorbench"'


def render(results: Results) -> str:
    machine, hosts = results.machines[0], machines.hosts(results.machines)
    named = list(zip(machines.distinct_names(results), results.cases, strict=True))
    context = {
        "date": results.settings["started"],
        "host_name": machine["hostname"],
        "executable": "tensorbench",
        "num_cpus": machine["cores"],
        "caches": machine.get("caches", []),
        "library_version": machine["versions"].get("tensorbench", ""),
        "json_schema_version": 1,
        # These are kept out of the rows, because Google Benchmark's tools need times there.
        "unmeasured": [
            {"name": name, "status": record.status, "reason": record.reason}
            for name, record in named
            if record.status != "ok"
        ],
    }
    rows = [
        {**_row(name, record, ns, results), "host_name": hosts[record.machine]}
        for name, record in named
        if (ns := record.ns_per_op)
    ]
    context["warnings"] = machines.warnings(results)
    return json.dumps({"context": context, "benchmarks": rows}, indent=2) + "\n"


def _row(name: str, record: Record, ns: float, results: Results) -> dict[str, Any]:
    return {
        "name": name,
        "run_name": name,
        "run_type": "iteration",
        "repetitions": 1,
        "repetition_index": 0,
        "threads": record.threads or 1,
        "iterations": record.iterations,
        "real_time": ns,
        "cpu_time": hinted("host time", record.figures, results.metrics) or ns,
        "time_unit": "ns",
        "bytes_per_second": record.bytes / (ns * NANO),
        "label": record.remarks,
    }


def _only_json(text: str) -> str:
    if text != "json":
        raise ValueError("expected json; for the other formats, use --csv or --markdown")
    return text


@hookimpl
def tensorbench_reporters() -> list[Reporter]:
    return [Reporter("benchmark_out", "write Google Benchmark's JSON", render, signature=SIGNATURE)]


@hookimpl
def tensorbench_options() -> list[Option]:
    about = "accepted for Google Benchmark's scripts"
    return [Option("--benchmark_out_format", about, _only_json, metavar="json", group=OUTPUT)]

"""`--benchmark_out`: Google Benchmark's JSON."""

import json
from typing import Any

from tensorbench.cli.flags import OUTPUT
from tensorbench.hookspecs import hookimpl
from tensorbench.options import Option
from tensorbench.reporter import Reporter
from tensorbench.results.record import Record, Results
from tensorbench.units import NANO


def render(results: Results) -> str:
    machine = results.machines[0]
    context = {
        "date": results.settings["started"],
        "host_name": machine["hostname"],
        "executable": "tensorbench",
        "num_cpus": machine["cores"],
        "library_version": machine["versions"]["tensorbench"],
        "json_schema_version": 1,
        # Here, because Google Benchmark's tools crash on a row without times.
        "unmeasured": [
            {"name": record.name, "status": record.status, "reason": record.reason}
            for record in results.cases
            if record.status != "ok"
        ],
    }
    rows = [_row(record, ns) for record in results.cases if (ns := record.ns_per_op)]
    context["warnings"] = [text for machine in results.machines for text in machine["warnings"]]
    return json.dumps({"context": context, "benchmarks": rows}, indent=2) + "\n"


def _row(record: Record, ns: float) -> dict[str, Any]:
    return {
        "name": record.name,
        "run_name": record.name,
        "run_type": "iteration",
        "repetitions": 1,
        "repetition_index": 0,
        "threads": record.threads or 1,
        "iterations": record.iterations,
        "real_time": ns,
        "cpu_time": record.figures.get("host_ns", ns),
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
    return [Reporter("benchmark_out", "write Google Benchmark's JSON", render)]


@hookimpl
def tensorbench_options() -> list[Option]:
    about = "accepted for Google Benchmark's scripts"
    return [Option("--benchmark_out_format", about, _only_json, metavar="json", group=OUTPUT)]

"""Writes `--csv`, which has one row for each case, under NVBench's headers and then ours."""

import csv
import io
from collections.abc import Iterable

from tensorbench.api import Reporter, hookimpl
from tensorbench.report.export.nvbench_summaries import summaries
from tensorbench.report.table.columns import metric_columns
from tensorbench.report.text import printable
from tensorbench.results.machines import device_of, histories, hosts, step_names
from tensorbench.results.record import Record, Results

BEFORE_AXES = ("Benchmark", "Device", "Device Name")
SUMMARY_HEADERS = {
    "Samples": "Samples",
    "CPU Time": "CPU Time (sec)",
    "GPU Time": "GPU Time (sec)",
    "Noise": "Noise",
    "GlobalMem BW": "GlobalMem BW (bytes/sec)",
    "BWUtil": "BWUtil",
    "Batch Samples": "Batch Samples",
    "Batch GPU": "Batch GPU (sec)",
}
AFTER_AXES = (
    "Skipped",
    *SUMMARY_HEADERS.values(),
    "Case",
    "Backend",
    "Threads",
    "Status",
    "Iterations",
    "ns/op",
    "MiB/s",
    "GFLOP/s",
    "Remarks",
    "Roofline",
    "Bound By",
    "Machine",
)

SIGNATURE = ",".join(BEFORE_AXES) + ",.*,Case,Backend,"
"""NVBench's own files begin alike, but lack our columns."""

_FORMULA_STARTS = ("=", "+", "-", "@")


def render(results: Results) -> str:
    # Metrics with a hint are already among NVBench's columns, or the remarks.
    others = [metric for metric in metric_columns(results) if not metric.hint]
    columns = {_own_header(metric.heading, "metric"): metric.name for metric in others}
    axes = {name: _own_header(name, "axis", columns) for r in results.cases for name in r.axes}
    steps = (step_names(one, results.machines) for one in histories(results.machines))
    revisions = {step: name for names in steps for step, name in names.items()}
    headers = [*BEFORE_AXES, *axes.values(), *AFTER_AXES, *columns]
    revision = "Revision (tensorbench)" if "Revision" in headers else "Revision"
    text = io.StringIO()
    writer = csv.DictWriter(text, [*headers, revision] if revisions else headers)
    writer.writerow({header: _inert(header) for header in writer.fieldnames})
    machines = hosts(results.machines)
    for record in results.cases:
        row = {**_row(record, results), "Machine": machines[record.machine]}
        row |= {revision: revisions.get(record.machine)} if revisions else {}
        row |= {axes[name]: value for name, value in record.flat_axes.items()}
        row |= {
            header: {**record.notes, **record.figures}.get(name) for header, name in columns.items()
        }
        writer.writerow({header: _inert(cell) for header, cell in row.items()})
    return text.getvalue()


def _row(record: Record, results: Results) -> dict[str, object]:
    device = device_of(record, results)
    return {
        "Benchmark": record.key.numbered_benchmark,
        "Device": record.device,
        "Device Name": device.get("name", results.machines[record.machine]["cpu"]),
        "Skipped": "No" if record.status == "ok" else "Yes",
        **{SUMMARY_HEADERS[s.name]: s.value for s in summaries(record, results) if s.shown},
        "Case": record.name,
        "Backend": record.backend,
        "Threads": record.threads,
        "Status": record.status,
        "Iterations": record.iterations or None,
        "ns/op": record.ns_per_op,
        "MiB/s": record.mib_per_second,
        "GFLOP/s": record.gflops_per_second,
        "Remarks": record.remarks,
        "Roofline": record.roofline,
        "Bound By": record.bound_by,
    }


def _own_header(name: str, kind: str, taken: Iterable[str] = ()) -> str:
    """Return the header of a user's axis or metric, with its kind if the name is taken."""
    return f"{name} ({kind})" if name in (*BEFORE_AXES, *AFTER_AXES, *taken) else name


def _inert(cell: object) -> object:
    """Put an apostrophe before text that looks like a formula, which a spreadsheet would run."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


@hookimpl
def tensorbench_reporters() -> list[Reporter]:
    return [Reporter("csv", "write a row for each case", render, signature=SIGNATURE)]

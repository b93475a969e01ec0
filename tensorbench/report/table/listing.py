"""What `--list` prints: the devices, backends and benchmarks that can run here."""

from collections.abc import Sequence
from typing import NamedTuple

from tensorbench.api import Axis, Backend
from tensorbench.api.axes import as_text
from tensorbench.api.backend import operations_of
from tensorbench.plan.targets import Targets
from tensorbench.registry.catalog import Catalog
from tensorbench.report.table.header import device_line
from tensorbench.report.table.model import Cell, Document, Section, Table, lines


class _Entry(NamedTuple):
    number: int
    name: str
    axes: list[str]


def report(
    catalog: Catalog, targets: Targets, selected: set[str] | None, as_table: bool = False
) -> Document:
    """Return the devices and backends, and then the benchmarks in `selected`, or all of them.

    Without `as_table`, each benchmark has one line, which suits `grep`.
    """
    backends = [
        {
            "backend": Cell(name),
            "device": Cell(backend.device),
            "operations": Cell.number(len(operations_of(backend)), 1),
            "runs": Cell(_state(backend, targets)),
        }
        for name, backend in catalog.backends.items()
    ]
    benchmarks = [
        _Entry(
            index,
            name if benchmark.default else f"{name} (when selected)",
            list(map(_axis, benchmark.axes)),
        )
        for index, (name, benchmark) in enumerate(catalog.benchmarks.items())
        if selected is None or name in selected
    ]
    devices = [f"- {device_line(found)}" for found in targets.devices(catalog.backends.values())]
    more = "--list PATTERN also shows the benchmarks that plugins generate, such as conv_FWD_..."
    return [
        lines(devices),
        [Table.from_rows(backends)] if backends else [],
        _table(benchmarks) if as_table else lines(map(_line, benchmarks)),
        lines([more] if selected is None else []),
    ]


def _line(entry: _Entry) -> str:
    return f"[{entry.number:>2}] {entry.name:<20} {'  '.join(entry.axes)}".rstrip()


def _table(entries: Sequence[_Entry]) -> Section:
    rows, above = [], None
    for entry in entries:
        axes = "  ".join(entry.axes)
        rows.append(
            {
                "index": Cell(str(entry.number), entry.number),
                "benchmark": Cell(entry.name),
                "axes": Cell("as above", style="faint") if axes and axes == above else Cell(axes),
            }
        )
        above = axes
    return [Table.from_rows(rows)] if rows else []


def _state(backend: Backend, targets: Targets) -> str:
    if reason := targets.why_unavailable(backend):
        return f"not here: {reason}"
    return "by default" if backend.default else "when --backend names it"


def _axis(axis: Axis) -> str:
    text = f"{axis.name}={','.join(map(as_text, axis.values))}"
    others = [as_text(value) for value in axis.declared if value not in axis.values]
    return f"{text} (or {', '.join(others)})" if others else text

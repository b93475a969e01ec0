"""`--list`: what can run here."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tensorbench.api import Axis, Backend
from tensorbench.api.axes import as_text
from tensorbench.api.backend import operations_of
from tensorbench.plan.targets import Targets
from tensorbench.registry.catalog import Catalog
from tensorbench.report.render.layout import Layout, columns_of
from tensorbench.report.render.screen import Screen
from tensorbench.report.table.header import device_line
from tensorbench.report.text import sections

TITLE_WIDTH, AXES_INDENT = 24, 7


class Entry(NamedTuple):
    number: int
    name: str
    axes: list[str]


def render(catalog: Catalog, targets: Targets, selected: set[str] | None, layout: Layout) -> str:
    """The devices and backends, then the benchmarks: those in `selected`, or all."""
    backends = [
        [name, backend.device, str(len(operations_of(backend))), _state(backend, targets)]
        for name, backend in catalog.backends.items()
    ]
    benchmarks = [
        Entry(
            index,
            name if benchmark.default else f"{name} (when selected)",
            list(map(_axis, benchmark.axes)),
        )
        for index, (name, benchmark) in enumerate(catalog.benchmarks.items())
        if selected is None or name in selected
    ]
    devices = [f"- {device_line(found)}" for found in targets.devices(catalog.backends.values())]
    more = "--list PATTERN also shows those that plugins make, such as conv_FWD_..."
    headings = ["backend", "device", "operations", "runs"]
    return sections(
        layout.prose(devices),
        layout.table(columns_of(headings, backends), text_columns=4),
        list(
            _grouped(benchmarks, layout.screen)
            if layout.screen
            else layout.prose(map(_line, benchmarks))
        ),
        layout.prose([more] if selected is None else []),
    )


def _line(entry: Entry) -> str:
    return f"[{entry.number:>2}] {entry.name:<20} {'  '.join(entry.axes)}".rstrip()


def _grouped(entries: Sequence[Entry], screen: Screen) -> Iterator[str]:
    """Neighbors that have the same axes share their lines, with those axes below."""
    for axes, alike in groupby(entries, lambda entry: entry.axes):
        titles = [f"[{entry.number:>2}] {entry.name}".ljust(TITLE_WIDTH) for entry in alike]
        yield from screen.flowed(titles)
        yield from screen.flowed(axes, AXES_INDENT, "faint")


def _state(backend: Backend, targets: Targets) -> str:
    if reason := targets.why_unavailable(backend):
        return f"not here: {reason}"
    return "by default" if backend.default else "when --backend names it"


def _axis(axis: Axis) -> str:
    text = f"{axis.name}={','.join(map(as_text, axis.values))}"
    others = [as_text(value) for value in axis.declared if value not in axis.values]
    return f"{text} (or {', '.join(others)})" if others else text

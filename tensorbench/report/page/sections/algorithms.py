"""Shows a library's algorithms for one problem, by time and workspace."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tensorbench.analysis.pairs import time_of
from tensorbench.api import Metric
from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import Section
from tensorbench.report.plot.model import DotPlot, Series
from tensorbench.report.plot.quantities import TIME
from tensorbench.report.text import joined, number_text
from tensorbench.results.record import grouped, hinted, quantity

MAX_FASTEST = 20
"""A figure has this many of the fastest algorithms, which is about a screenful."""

TEXT = (
    f"Fastest first, each with its time and workspace. A figure has the {MAX_FASTEST} fastest, "
    "the library's own pick, and any that needs less workspace than all faster ones. "
    "Algorithms that could not run, or were wrong, are among the failures and skips."
)
WANTED = "Run a backend that has several, as with --backend cudnn -a algo=all."

titled = partial(Section, "algorithms", "Algorithms")


def section(rows: Rows) -> Section:
    metrics = rows.results.metrics
    choosing = (row for row in rows.timed if hinted("algorithm", row.record.notes, metrics))
    problems = grouped(choosing, lambda row: (row.problem, row.backend, row.place, row.machine))
    named = (
        own for own in problems.values() if any(r != _without_algorithm(r, metrics) for r in own)
    )
    charts = [_chart(own, metrics) for own in named]
    return titled(TEXT if charts else WANTED, charts)


def with_fastest_algorithms(rows: Rows) -> list[Row]:
    """Return the timed rows, with a backend's fastest algorithm standing for all of them."""
    unnamed = (_without_algorithm(row, rows.results.metrics) for row in rows.timed)
    alike = grouped(unnamed, lambda row: (row.problem, row.label, row.machine)).values()
    return [min(own, key=lambda row: time_of(row.record)) for own in alike]


def _without_algorithm(row: Row, metrics: Sequence[Metric]) -> Row:
    """Return the row without the axis by which the user asked for its algorithm."""
    axes = [metric.axis for metric in metrics]
    return replace(row, parts=tuple(part for part in row.parts if part[0] not in axes))


def _chart(rows: Sequence[Row], metrics: Sequence[Metric]) -> DotPlot:
    shown, least_workspace = [], math.inf
    for rank, row in enumerate(sorted(rows, key=lambda row: time_of(row.record))):
        workspace = _workspace_mib(row, metrics)
        picked = any(hinted("pick", row.record.facts, metrics) or ())
        if rank < MAX_FASTEST or picked or workspace < least_workspace:
            shown.append(row)
        least_workspace = min(least_workspace, workspace)
    first, cut = rows[0], f"{len(shown)} of {len(rows)}" if len(shown) < len(rows) else ""
    points = [TIME.point(line, row.record) for line, row in enumerate(shown)]
    return DotPlot(
        joined(first.problem, first.place, first.source, cut),
        TIME.unit,
        [_label(row, metrics) for row in shown],
        [Series(first.backend, points, first.record.backend)],
    )


def _workspace_mib(row: Row, metrics: Sequence[Metric]) -> float:
    """Return the size of a row's workspace, or infinity if that is not known."""
    sizes = map(quantity, hinted("workspace", row.record.facts, metrics) or ())
    return float(max((size for size in sizes if size is not None), default=math.inf))


def _label(row: Row, metrics: Sequence[Metric]) -> str:
    algorithm = hinted("algorithm", row.record.notes, metrics)
    name = f"auto: {algorithm}" if row == _without_algorithm(row, metrics) else algorithm
    workspace = _workspace_mib(row, metrics)
    needs = f"{workspace:,.1f}\N{NO-BREAK SPACE}MiB" if workspace < math.inf else ""
    return joined(name, f"{number_text(row.record.ns_per_op, 3)}\N{NO-BREAK SPACE}ns", needs)

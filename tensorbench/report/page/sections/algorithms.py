"""A library's algorithms for one problem, by time and workspace."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tensorbench.api import Metric
from tensorbench.report.page.rows import Row, fastest
from tensorbench.report.page.section import Section
from tensorbench.report.plot.model import DotPlot, Series
from tensorbench.report.plot.quantities import TIME
from tensorbench.report.text import joined, number_text
from tensorbench.results.record import Results, grouped, hinted, quantity

MAX_FASTEST = 20
TEXT = (
    f"Fastest first, each with its time and workspace. A figure has the {MAX_FASTEST} fastest, "
    "the library's own pick, and any that needs less workspace than all faster ones. "
    "Algorithms that could not run, or were wrong, are among the failures and skips."
)
WANTED = "Run a backend that has several, as with --backend cudnn -a algo=all."

titled = partial(Section, "algorithms", "Algorithms")


def section(rows: Sequence[Row], results: Results) -> Section:
    metrics = results.metrics
    choosing = (row for row in rows if hinted("algorithm", row.record.notes, metrics))
    problems = grouped(choosing, lambda row: (row.problem, row.backend, row.place, row.machine))
    named = (own for own in problems.values() if any(r != _unnamed(r, metrics) for r in own))
    charts = [_chart(own, metrics) for own in named]
    return titled(TEXT if charts else WANTED, charts)


def with_fastest_algorithms(rows: Sequence[Row], metrics: Sequence[Metric]) -> list[Row]:
    """The same rows, but that a backend's fastest algorithm stands for all of them."""
    unnamed = (_unnamed(row, metrics) for row in rows)
    rivals = grouped(unnamed, lambda row: (row.problem, row.contender, row.machine))
    return list(map(fastest, rivals.values()))


def _unnamed(row: Row, metrics: Sequence[Metric]) -> Row:
    """Without the axis by which the user asked for its algorithm."""
    axes = [metric.axis for metric in metrics]
    return replace(row, parts=tuple(part for part in row.parts if part[0] not in axes))


def _chart(rows: Sequence[Row], metrics: Sequence[Metric]) -> DotPlot:
    shown, least_workspace = [], math.inf
    for rank, row in enumerate(sorted(rows, key=lambda row: row.ns)):
        workspace = _workspace_mib(row, metrics)
        picked = any(hinted("pick", row.record.facts, metrics) or ())
        if rank < MAX_FASTEST or picked or workspace < least_workspace:
            shown.append(row)
        least_workspace = min(least_workspace, workspace)
    first, cut = rows[0], f"{len(shown)} of {len(rows)}" if len(shown) < len(rows) else ""
    points = [TIME.point(line, row.record) for line, row in enumerate(shown)]
    return DotPlot(
        joined(first.problem, first.place, first.node, cut),
        "ns/op",
        [_label(row, metrics) for row in shown],
        [Series(first.backend, points, first.record.backend)],
    )


def _workspace_mib(row: Row, metrics: Sequence[Metric]) -> float:
    """Infinite if it is not known."""
    sizes = map(quantity, hinted("workspace", row.record.facts, metrics) or ())
    return float(max((size for size in sizes if size is not None), default=math.inf))


def _label(row: Row, metrics: Sequence[Metric]) -> str:
    algorithm = hinted("algorithm", row.record.notes, metrics)
    name = f"auto: {algorithm}" if row == _unnamed(row, metrics) else algorithm
    workspace = _workspace_mib(row, metrics)
    needs = f"{workspace:,.1f}\N{NO-BREAK SPACE}MiB" if workspace < math.inf else ""
    return joined(name, f"{number_text(row.ns, 3)}\N{NO-BREAK SPACE}ns", needs)

"""Shows a library's algorithms for one problem, by time and workspace."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tensorbench.analysis.pairs import time_of
from tensorbench.analysis.ranking import TIE
from tensorbench.api import Metric
from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import UNITS, Section
from tensorbench.report.plot.model import DotPlot, Series
from tensorbench.report.plot.quantities import TIME
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.text import counted, joined, listed, number_text
from tensorbench.results.record import grouped, hinted, quantity

MAX_FASTEST = 20
"""A figure has this many of the fastest algorithms, which is about a screenful."""

MAX_NAMED = 3
"""The finding names this many algorithms, so that it stays a few lines long."""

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
    swept = [own for own in problems.values() if any(_asked_for(row, metrics) for row in own)]
    if not swept:
        return titled(WANTED)
    charts = [_chart(own, metrics) for own in swept]
    fastest = [_fastest_cells(own, rows) for own in swept]
    return titled(TEXT, charts, [Table.from_rows(fastest)], finding=_finding(fastest))


def differ_only_in_algorithm(rivals: Sequence[Row], metrics: Sequence[Metric]) -> bool:
    """Return whether the rows are one backend's algorithms at one place, or just one case."""
    return len({_without_algorithm(row, metrics).label_with_machine for row in rivals}) == 1


def with_fastest_algorithms(rows: Rows) -> list[Row]:
    """Return the timed rows, with a backend's fastest algorithm standing for all of them."""
    unnamed = (_without_algorithm(row, rows.results.metrics) for row in rows.timed)
    alike = grouped(unnamed, lambda row: (row.problem, row.label, row.machine)).values()
    return [min(own, key=lambda row: time_of(row.record)) for own in alike]


def _without_algorithm(row: Row, metrics: Sequence[Metric]) -> Row:
    """Return the row without the axis by which the user asked for its algorithm."""
    axes = [metric.axis for metric in metrics]
    return replace(row, parts=tuple(part for part in row.parts if part[0] not in axes))


def _asked_for(row: Row, metrics: Sequence[Metric]) -> str:
    """Return the algorithm in the case's name. It is empty if the backend chose one."""
    axes = [metric.axis for metric in metrics]
    return next((value for axis, value in row.parts if axis in axes), "")


def _name(row: Row, metrics: Sequence[Metric]) -> str:
    """Return the name that selects the row, followed by what that stood for if it differs."""
    asked = _asked_for(row, metrics) or "auto"
    ran = str(hinted("algorithm", row.record.notes, metrics))
    return ran if ran.partition(" ")[0] == asked else f"{asked}: {ran}"


def _where(row: Row) -> str:
    return joined(row.problem, row.place, row.source)


def _fastest_cells(own: Sequence[Row], rows: Rows) -> dict[str, Cell]:
    contest = rows.ranking.rank(row.record for row in own)
    best, *tied = (_name(rows.of(case), rows.results.metrics) for case in contest.leaders)
    return {
        "problem": Cell(_where(own[0])),
        "fastest": Cell(best, items=[f"{TIE}: {name}" for name in tied]),
        "time": UNITS.time(contest.fastest.ns_per_op),
    }


def _finding(fastest: Sequence[dict[str, Cell]]) -> str:
    """Name the fastest algorithm of each problem, or of most problems if there are many."""
    if len(fastest) <= MAX_NAMED:
        parts = []
        for cells in fastest:
            ties = len(cells["fastest"].items)
            tied = f" (in a tie with {counted(ties, 'other')})" if ties else ""
            parts.append(f"{cells['fastest'].text}{tied} on {cells['problem'].text}")
        return f"The fastest algorithm is {'; '.join(parts)}."
    wins = Counter(cells["fastest"].text for cells in fastest).most_common(MAX_NAMED)
    most = listed([f"{name} in {count:,}" for name, count in wins])
    return f"Of {len(fastest):,} problems, the shortest time is that of {most}."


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
        joined(_where(first), cut),
        TIME.unit,
        [_label(row, metrics) for row in shown],
        [Series(first.backend, points, first.record.backend)],
    )


def _workspace_mib(row: Row, metrics: Sequence[Metric]) -> float:
    """Return the size of a row's workspace, or infinity if that is not known."""
    sizes = map(quantity, hinted("workspace", row.record.facts, metrics) or ())
    return float(max((size for size in sizes if size is not None), default=math.inf))


def _label(row: Row, metrics: Sequence[Metric]) -> str:
    workspace = _workspace_mib(row, metrics)
    needs = f"{workspace:,.1f}\N{NO-BREAK SPACE}MiB" if workspace < math.inf else ""
    time = f"{number_text(row.record.ns_per_op, 3)}\N{NO-BREAK SPACE}ns"
    return joined(_name(row, metrics), time, needs)

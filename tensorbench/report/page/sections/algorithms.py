"""A library's algorithms for one problem, by time and workspace."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from tensorbench.report.page.content import Bar, Bars, Section
from tensorbench.report.page.rows import Row, fastest, grouped, joined

MOST_CHARTS, MOST_BARS = 12, 20
HEURISTIC = "(heuristic)"
NAMED = re.compile("/algo:[^/]*")
NS_PER_MICROSECOND = 1000
TEXT = (
    f"Fastest first, with the spread. {HEURISTIC} marks the library's own pick. A figure has the "
    f"{MOST_BARS} fastest, that pick, and any that needs less workspace than all faster ones. "
    "Algorithms that could not run, or were wrong, are among the failures and skips."
)
WANTED = "Run a convolution with --backend cudnn -a algo=all."

titled = partial(Section, "algorithms", "cuDNN algorithms")


def section(rows: Sequence[Row]) -> Section:
    menus = grouped(
        filter(_has_algorithm, rows), lambda row: (row.problem, row.backend, row.place, row.machine)
    )
    charts = [_chart(menu) for menu in menus.values() if any(map(_is_named, menu))]
    return titled(TEXT if charts else WANTED, charts).at_most(MOST_CHARTS)


def with_fastest_algorithms(rows: Sequence[Row]) -> list[Row]:
    """The same rows, but that a backend's fastest algorithm stands for all of them."""
    unnamed = (replace(r, variant=NAMED.sub("", r.variant)) if _is_named(r) else r for r in rows)
    rivals = grouped(unnamed, lambda row: (row.problem, row.contender, row.machine))
    return list(map(fastest, rivals.values()))


def _has_algorithm(row: Row) -> bool:
    return "algorithm" in row.record.notes


def _is_named(row: Row) -> bool:
    """Whether the user asked for this algorithm, as `algo=all` does for each."""
    return bool(NAMED.search(row.variant))


def _chart(rows: Sequence[Row]) -> Bars:
    bars = list(_worth_showing(sorted(map(_bar, rows), key=lambda bar: bar.microseconds)))
    cut = f"{len(bars)} of {len(rows)}" if len(bars) < len(rows) else ""
    first = rows[0]
    return Bars(joined(first.problem, first.place, first.node, cut), first.record.backend, bars)


def _worth_showing(fastest_first: Sequence[Bar]) -> Iterator[Bar]:
    least_workspace = math.inf
    for rank, bar in enumerate(fastest_first):
        workspace = math.inf if bar.workspace_mib is None else bar.workspace_mib
        if rank < MOST_BARS or HEURISTIC in bar.label or workspace < least_workspace:
            yield bar
        least_workspace = min(least_workspace, workspace)


def _bar(row: Row) -> Bar:
    notes = row.record.notes
    label = notes["algorithm"] if _is_named(row) else f"auto: {notes['algorithm']}"
    shortest, longest = (ns / NS_PER_MICROSECOND for ns in row.spread_ns)
    # Where the rounds chose differently, the note lists each workspace.
    workspaces = re.findall(r"(\d+(?:\.\d+)?) MiB", notes.get("workspace", ""))
    workspace = max(map(float, workspaces), default=None)
    return Bar(label, row.ns / NS_PER_MICROSECOND, (shortest, longest), workspace)

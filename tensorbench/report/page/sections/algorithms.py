"""A library's algorithms for one problem, by time and workspace."""

import re
from collections.abc import Sequence
from functools import partial

from tensorbench.report.page.content import Bar, Bars, Section
from tensorbench.report.page.rows import Row, grouped, joined

MOST_CHARTS, MOST_BARS = 12, 20
HEURISTIC = "(heuristic)"
NS_PER_MICROSECOND = 1000
TEXT = (
    f"Fastest first, with the spread. {HEURISTIC} marks the library's own pick. Algorithms that "
    "could not run, or were wrong, are among the failures and skips."
)
WANTED = "Run a convolution with --backend cudnn -a algo=all."

titled = partial(Section, "algorithms", "cuDNN algorithms")


def section(rows: Sequence[Row]) -> Section:
    menus = grouped(
        (row for row in rows if "algorithm" in row.record.notes),
        lambda row: (row.problem, row.backend, row.place, row.machine),
    )
    charts = [_chart(menu) for menu in menus.values() if any(map(is_named_algorithm, menu))]
    return titled(TEXT if charts else WANTED, charts).at_most(MOST_CHARTS)


def is_named_algorithm(row: Row) -> bool:
    """Whether the user asked for this one, as `algo=all` does for each."""
    return "algorithm" in row.record.notes and "/algo:" in row.variant


def _chart(rows: Sequence[Row]) -> Bars:
    bars = sorted(map(_bar, rows), key=lambda bar: bar.microseconds)
    shown = [bar for rank, bar in enumerate(bars) if rank < MOST_BARS or HEURISTIC in bar.label]
    cut = f"fastest {MOST_BARS} of {len(bars)}" if len(shown) < len(bars) else ""
    first = rows[0]
    return Bars(joined(first.problem, first.place, first.node, cut), first.record.backend, shown)


def _bar(row: Row) -> Bar:
    notes = row.record.notes
    label = notes["algorithm"] if is_named_algorithm(row) else f"auto: {notes['algorithm']}"
    shortest, longest = (ns / NS_PER_MICROSECOND for ns in row.spread_ns)
    # Where the rounds chose differently, the note lists each workspace.
    workspaces = re.findall(r"(\d+(?:\.\d+)?) MiB", notes.get("workspace", ""))
    workspace = max(map(float, workspaces), default=None)
    return Bar(label, row.ns / NS_PER_MICROSECOND, (shortest, longest), workspace)

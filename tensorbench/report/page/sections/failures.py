"""Shows the cases that have no time, and why."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import Section
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.text import counted, listed
from tensorbench.results.machines import heading
from tensorbench.results.record import grouped

WORST_FIRST = ("wrong", "failed", "pending", "skipped")
TEXT = "These cases have no time, so they are in no figure and win nothing."
WANTED = "No case is wrong, failed, pending or skipped."

titled = partial(Section, "failures", "Failures and skips")


def section(rows: Rows) -> Section:
    untimed = [row for row in rows.all if not row.record.rounds]
    if not untimed:
        return titled(WANTED)
    untimed.sort(key=lambda row: WORST_FIRST.index(row.record.status))
    alike = grouped(untimed, lambda row: (row.record.status, row.record.remarks, row.source))
    source_heading = heading(rows.results.machines)
    table = Table.from_rows([_cells(own, source_heading) for own in alike.values()])
    statuses = Counter(row.record.status for row in untimed)
    why = listed([f"{count:,} {status}" for status, count in statuses.items()])
    have = "has" if len(untimed) == 1 else "have"
    finding = f"{len(untimed):,} of {counted(len(rows.all), 'case')} {have} no time: {why}."
    return titled(TEXT, tables=[table], finding=finding)


def _cells(rows: Sequence[Row], source_heading: str) -> dict[str, Cell]:
    return {
        "status": Cell(rows[0].record.status),
        "cases": Cell(str(len(rows)), len(rows)),
        "reason": Cell(rows[0].record.remarks),
        "names": Cell(items=[row.record.name for row in rows]),
        source_heading: Cell(rows[0].source),
    }

"""The parts of the page that are not figures: the run, what has no time, and every case."""

import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorbench.report import header, standings
from tensorbench.report.page.content import Cell, Table
from tensorbench.report.page.rows import Row, counted, grouped
from tensorbench.report.table import FIGURE_COLUMNS, significant
from tensorbench.results.machines import labels
from tensorbench.results.record import Results

WORST_FIRST = ("wrong", "failed", "pending", "skipped")


@dataclass(frozen=True)
class Machine:
    label: str
    facts: Sequence[str]
    warnings: Sequence[str]


@dataclass(frozen=True)
class Overview:
    cases: str
    statuses: Mapping[str, int]
    command: str | None
    started: str | None
    machines: Sequence[Machine]


@dataclass(frozen=True)
class Untimed:
    """Cases that have no time for the same reason."""

    status: str
    reason: str
    rows: Sequence[Row]


def overview(results: Results) -> Overview:
    arguments = results.settings.get("arguments")
    return Overview(
        counted(len(results.cases), "case"),
        Counter(record.status for record in results.cases),
        None if arguments is None else shlex.join(["tensorbench", *arguments]),
        results.settings.get("started"),
        list(map(_machine, labels(results.machines), results.machines)),
    )


def without_time(rows: Sequence[Row]) -> list[Untimed]:
    untimed = (row for row in rows if row.record.status != "ok")
    groups = grouped(untimed, lambda row: (row.record.status, row.record.remarks))
    listed = [Untimed(status, reason, members) for (status, reason), members in groups.items()]
    return sorted(listed, key=lambda group: WORST_FIRST.index(group.status))


def cases(rows: Sequence[Row]) -> Table:
    behind = {
        (record.name, record.machine): time / best
        for rivals in standings.contests(row.record for row in rows)
        for best in [min(time for _, time in rivals)]
        for record, time in rivals
    }
    return Table.of([_case(row, behind.get((row.record.name, row.record.machine))) for row in rows])


def _machine(label: str, machine: Mapping[str, Any]) -> Machine:
    facts = [line.removeprefix("- ") for line in header.render(machine).splitlines()]
    return Machine(label, facts, machine["warnings"])


def _case(row: Row, behind_best: float | None) -> dict[str, Cell]:
    record = row.record
    figures, noise, share = record.figures, record.noise, record.roofline
    verdict = "best" if behind_best == 1 else behind_best and standings.ratio_text(behind_best)
    return {
        "name": Cell(record.name),
        "machine": Cell(row.machine),
        "status": Cell(record.status),
        "ns/op": _number(record.ns_per_op, 4),
        "MiB/s": _number(record.mib_per_second, 3),
        "GFLOP/s": _number(record.gflops_per_second, 3),
        "noise": Cell("" if noise is None else f"{noise:.1%}", noise),
        **{title: _number(figures.get(name), 4) for name, title in FIGURE_COLUMNS.items()},
        "roofline": Cell(f"{share:.0%} {record.bound_by}" if share else "", share),
        "vs best": Cell(verdict or "", behind_best),
        "remarks": Cell(record.remarks),
    }


def _number(value: float | None, digits: int) -> Cell:
    return Cell(significant(value, digits), value)

"""The table on a terminal: rows under their benchmark, and backends side by side where they fit."""

import string
from collections.abc import Callable, Sequence
from dataclasses import replace

from tensorbench.analysis import history
from tensorbench.analysis.verdicts import Verdict
from tensorbench.report import changes, families, standings, totals
from tensorbench.report.render import grid, markdown
from tensorbench.report.render.grid import Block, Column
from tensorbench.report.render.layout import Layout
from tensorbench.report.render.screen import Screen
from tensorbench.report.standings import DOUBT, DOUBT_MEANS
from tensorbench.report.table import columns as figures
from tensorbench.report.table import labels, summary
from tensorbench.report.table.columns import GFLOPS, Figure, Rank
from tensorbench.report.table.labels import Labels
from tensorbench.report.text import ratio_text, sections
from tensorbench.report.units import Units
from tensorbench.results import machines, merging
from tensorbench.results.record import Record, Results, grouped

COMPUTE_BOUND = 2
"""From this many FLOPs a byte, GFLOP/s says more than bandwidth does."""

FASTEST = "fastest"

Cells = Sequence[Record | None]
"""A backend's case in each row, if it has one."""


def render(results: Results, screen: Screen, units: Units) -> str:
    layout, findings = Layout(screen, units), history.findings(results)
    begun = {record.task for record in results.cases if record.status != "pending"}
    records = [record for record in figures.in_order(results, findings) if record.task in begun]
    table = _Cases(results, records, findings, units)
    warnings = [f"- warning: {warning}" for warning in machines.warnings(results)]
    blocks = table.blocks(screen)
    return sections(
        grid.lines(blocks, screen),
        [*layout.prose([*table.notes(), *_legend(blocks)]), *layout.prose(warnings, "warning")],
        families.lines(results, layout),
        layout.prose(changes.summary(findings, machines.labels(results.machines))),
        totals.lines(results, layout),
        *summary.parts(results, screen, units),
    )


def _legend(blocks: Sequence[Block]) -> list[str]:
    cells = {*grid.cells_under(FASTEST, blocks), *grid.cells_under("", blocks)}
    used = " and ".join(mark for mark in (Verdict.UNSURE, DOUBT) if mark in cells)
    return [f"- {used}: {DOUBT_MEANS}; more rounds may settle it"] if used else []


class _Cases:
    def __init__(
        self, results: Results, records: Sequence[Record], findings: changes.Findings, units: Units
    ) -> None:
        self._results, self._records, self._units = results, records, units
        iterations, self._time, *rates_and_noise = figures.basic(units)
        self._figures = [*rates_and_noise, *figures.further(results, findings, units), iterations]
        self._machines = machines.labels(results.machines)
        self._machine_heading = machines.heading(results.machines)
        self._is_history = bool(findings)
        self._one_run = merging.is_one_run(results)
        self._several_kinds = standings.has_several_kinds(results)
        self._remarks, self._footnotes = figures.Remarks(results), markdown.Footnotes()
        for record in records:
            for remark in self._remarks.of(record):
                self._footnotes.mark(remark)
        self._many_footnotes = len(self._footnotes.lines()) > len(string.ascii_lowercase)

    def notes(self) -> list[str]:
        return [*self._footnotes.lines(), *self._remarks.of_backends()]

    def blocks(self, screen: Screen) -> list[Block]:
        """One for each benchmark on each kind of device."""
        groups = grouped(self._records, lambda r: (r.key.numbered_benchmark, r.device_kind))
        wide = {key: block for key, own in groups.items() if (block := self._side_by_side(own))}
        fits = dict(zip(wide, grid.fitting(list(wide.values()), screen), strict=True))
        return [wide[key] if fits.get(key) else self._stacked(own) for key, own in groups.items()]

    def _side_by_side(self, records: Sequence[Record]) -> Block | None:
        """A row for each problem in each place, unless a backend would be in one row twice."""
        rivals = list(grouped(records, lambda record: (record.task, record.key.place)).values())
        rows = [{record.backend: record for record in row} for row in rivals]
        if sum(map(len, rows)) < len(records) or len(rows) == len(records):
            return None
        axes = labels.named_axes(records)
        points = [{k: v for r in row for k, v in labels.of_axes(r, axes).items()} for row in rivals]
        columns, subtitle = labels.split(
            [(point, self._where(row[0])) for point, row in zip(points, rivals, strict=True)]
        )
        fastest, winners = zip(*map(self._fastest, rivals), strict=True)
        shown = self._ranked(records)
        for backend in dict.fromkeys(record.backend for record in records):
            won = ["best" if winner == backend else "" for winner in winners]
            own = self._columns([row.get(backend) for row in rows], shown, won)
            columns += [replace(column, over=str(backend)) for column in own]
        columns.append(Column(FASTEST, fastest))
        return Block(self._title(records[0]), columns, subtitle)

    def _stacked(self, records: Sequence[Record]) -> Block:
        """A row for each case."""
        axes, shown = labels.named_axes(records), self._ranked(records)
        points = [labels.of_axes(record, axes) for record in records]
        for figure in [figure for figure in shown if figure.axis in axes]:
            shown.remove(figure)
            for point, record in zip(points, records, strict=True):
                _spell_out(point, str(figure.axis), figure.cell(record))
        # A backend's own axes follow its name. In a history, a case's revisions are together.
        own_axes = {name for record in records for name, _ in record.key.variant}
        rows = [
            (
                {name: value for name, value in point.items() if name not in own_axes},
                labels.of_place(record) if self._is_history else self._where(record),
                labels.of_backend(record),
                {name: value for name, value in point.items() if name in own_axes},
                self._machine(record) if self._is_history else {},
            )
            for point, record in zip(points, records, strict=True)
        ]
        columns, subtitle = labels.split(rows)
        verdicts, doubts = self._against_best(records)
        sure = ["" if doubt else verdict for verdict, doubt in zip(verdicts, doubts, strict=True)]
        columns += self._columns(records, shown, sure)
        columns += [Column("vs best", verdicts), Column("", doubts)]
        return Block(self._title(records[0]), columns, subtitle)

    def _against_best(self, records: Sequence[Record]) -> tuple[list[str], list[str]]:
        """For each, its cell and its mark of doubt."""
        rivals = standings.rivals_among(records)
        marks, doubted = standings.marks(rivals), standings.doubted(rivals, self._one_run)
        keys = [(record.name, record.machine) for record in records]
        return [marks.get(key, "") for key in keys], [DOUBT * (key in doubted) for key in keys]

    def _title(self, record: Record) -> str:
        on = f" on {record.device_kind}" if self._several_kinds else ""
        return record.key.numbered_benchmark + on

    def _where(self, record: Record) -> Labels:
        return labels.of_place(record) | self._machine(record)

    def _machine(self, record: Record) -> Labels:
        several = len(self._machines) > 1
        return {self._machine_heading: self._machines[record.machine]} if several else {}

    def _ranked(self, records: Sequence[Record]) -> list[Figure]:
        """The rate that says most of these cases is essential."""
        computes = any(r.flops and r.flops >= COMPUTE_BOUND * r.bytes for r in records)
        rate = GFLOPS if computes else self._units.bandwidth_heading
        unwanted = None if figures.shows_error(records, self._results) else Rank.ERROR
        shown = [figure for figure in self._figures if figure.rank is not unwanted]
        return [f._replace(rank=Rank.ESSENTIAL) if f.heading == rate else f for f in shown]

    def _columns(
        self, records: Cells, shown: Sequence[Figure], verdicts: Sequence[str]
    ) -> list[Column]:
        def each(cell: Callable[[Record], str]) -> list[str]:
            return [cell(record) if record else "" for record in records]

        statuses = each(lambda record: record.status)
        outcomes = [verdict or status for verdict, status in zip(verdicts, statuses, strict=True)]
        return [
            Column(self._time.heading, each(self._time.cell), styles=outcomes),
            Column("", each(self._marks), styles=["faint"] * len(records)),
            *(
                Column(f.heading, each(f.cell), rank=f.rank, may_crowd=f.rank <= Rank.BATCH_TIME)
                for f in shown
            ),
        ]

    def _marks(self, record: Record) -> str:
        marks = sorted(map(self._footnotes.mark, self._remarks.of(record)))
        return ("," if self._many_footnotes else "").join(marks)

    def _fastest(self, rivals: Sequence[Record]) -> tuple[str, str | None]:
        """The cell, with the lead over the next; and the winner, if the measurements show one."""
        timed = [record for record in rivals if record.ns_per_op]
        if len(timed) < 2:
            return "", None
        best, leads = standings.leads(timed, self._one_run)
        closest = min(lead.ratio for _, lead in leads)
        verdicts = {lead.verdict for _, lead in leads} - {Verdict.FASTER}
        if not verdicts:
            return f"{best.backend} {ratio_text(closest)}", best.backend
        return standings.TIE if verdicts == {Verdict.SAME} else Verdict.UNSURE, None


def _spell_out(point: Labels, axis: str, text: str) -> None:
    """Put what a backend says of an axis's value in that value's place."""
    if text:
        value = point.get(axis, "")
        point[axis] = text if text.split()[0] == value else f"{value}: {text}"

"""The cases on a terminal: rows under their benchmark, and backends side by side where they fit."""

from collections.abc import Sequence
from dataclasses import replace

from tensorbench.analysis.axes import named_axes
from tensorbench.analysis.ranking import BEST, TIE, Contest
from tensorbench.report.table import labels, summary, totals
from tensorbench.report.table.cases import Cases
from tensorbench.report.table.columns import CaseColumn, Rank
from tensorbench.report.table.labels import Labels
from tensorbench.report.table.model import Cell, Column, Document, Table
from tensorbench.report.table.notes import Footnotes
from tensorbench.report.text import ratio_text
from tensorbench.report.units import Units, is_compute_bound
from tensorbench.results.record import Record, Results, grouped


def report(results: Results, units: Units) -> Document:
    """Return a table for each benchmark on each kind of device, and the summary in tables."""
    cases = Cases(results, units)
    begun = {case.task for case in results.cases if case.status != "pending"}
    shown = [case for case in cases.in_order if case.task in begun]
    tables = _Tables(cases, shown)
    benchmarks = grouped(shown, lambda case: (case.key.numbered_benchmark, case.device_kind))
    return [
        list(map(tables.of_benchmark, benchmarks.values())),
        cases.notes(tables.footnotes),
        *cases.extras(),
        *totals.report(cases.ranking),
        *summary.in_tables(cases.ranking, units),
    ]


class _Tables:
    """Makes the table of each benchmark. They share one list of footnotes."""

    def __init__(self, cases: Cases, shown: Sequence[Record]) -> None:
        self._cases, self._ranking = cases, cases.ranking
        self.footnotes = Footnotes()
        for case in shown:
            for remark in cases.remarks.of(case):
                self.footnotes.mark(remark)

    def of_benchmark(self, cases: Sequence[Record]) -> Table:
        """Put backends side by side, unless one would be in a row twice or none has a rival."""
        stacked = self._stacked(cases)
        rows = list(grouped(cases, lambda case: (case.task, case.key.place)).values())
        entries = sum(len({case.backend for case in row}) for row in rows)
        if entries < len(cases) or len(rows) == len(cases):
            return stacked
        return replace(self._side_by_side(cases, rows), narrower=stacked)

    def _side_by_side(self, cases: Sequence[Record], rows: Sequence[Sequence[Record]]) -> Table:
        """Return a table with a row for each problem in each place."""
        axes, figures = named_axes(cases), self._figures(cases)
        points = [{k: v for c in row for k, v in labels.of_axes(c, axes).items()} for row in rows]
        columns, subtitle = labels.split(
            [(point, self._where(row[0])) for point, row in zip(points, rows, strict=True)]
        )
        for backend in dict.fromkeys(case.backend for case in cases):
            own = [next((case for case in row if case.backend == backend), None) for row in rows]
            columns += [replace(figure.of(own), group=str(backend)) for figure in figures]
        fastest = [_fastest(self._ranking.contest_of(row[0])) for row in rows]
        return Table([*columns, Column("fastest", fastest)], self._title(cases[0]), subtitle)

    def _stacked(self, cases: Sequence[Record]) -> Table:
        """Return a table with a row for each case."""
        axes, figures = named_axes(cases), self._figures(cases)
        points = [labels.of_axes(case, axes) for case in cases]
        for figure in [figure for figure in figures if figure.axis in axes]:
            figures.remove(figure)
            for point, case in zip(points, cases, strict=True):
                _spell_out(point, str(figure.axis), figure.cell(case).text)
        # A backend's own axes follow its name. In a history, a case's revisions are together.
        own_axes = {name for case in cases for name, _ in case.key.variant}
        is_history = bool(self._cases.findings)
        rows = [
            (
                {name: value for name, value in point.items() if name not in own_axes},
                labels.of_place(case) if is_history else self._where(case),
                labels.of_backend(case),
                {name: value for name, value in point.items() if name in own_axes},
                self._machine(case) if is_history else {},
            )
            for point, case in zip(points, cases, strict=True)
        ]
        columns, subtitle = labels.split(rows)
        columns += [figure.of(cases) for figure in (*figures, self._cases.against_best)]
        return Table(columns, self._title(cases[0]), subtitle)

    def _figures(self, cases: Sequence[Record]) -> list[CaseColumn]:
        """Return the columns of one backend. The rate that says most of the cases is essential."""
        iterations, time, bandwidth, gflops, noise = self._cases.basic
        if any(map(is_compute_bound, cases)):
            gflops = gflops._replace(rank=Rank.ESSENTIAL)
        else:
            bandwidth = bandwidth._replace(rank=Rank.ESSENTIAL)
        time = time._replace(cell=self._marked_time)
        return [time, bandwidth, gflops, noise, *self._cases.columns_for(cases), iterations]

    def _marked_time(self, case: Record) -> Cell:
        """Return a case's time with its footnotes' letters, in the winner's color if it won."""
        cell, standing = self._cases.basic.time.cell(case), self._ranking.standing(case)
        marks = sorted(map(self.footnotes.mark, self._cases.remarks.of(case)))
        style = BEST if standing and standing.mark == BEST else cell.style
        return cell._replace(style=style, mark=self.footnotes.separator.join(marks))

    def _title(self, case: Record) -> str:
        on = f" on {case.device_kind}" if self._ranking.has_several_kinds else ""
        return case.key.numbered_benchmark + on

    def _where(self, case: Record) -> Labels:
        return labels.of_place(case) | self._machine(case)

    def _machine(self, case: Record) -> Labels:
        return labels.of_machine(case, self._cases.machine_heading, self._cases.machine_labels)


def _fastest(contest: Contest | None) -> Cell:
    """Name the winner with its lead over the next, or else a tie."""
    if contest is None:
        return Cell()
    if contest.winner:
        return Cell(f"{contest.winner.backend} {ratio_text(contest.lead)}")
    if len(contest.leaders) == len(contest.cases):
        return Cell(TIE)
    return Cell(summary.winner_or_tie([str(case.backend) for case in contest.leaders]))


def _spell_out(point: Labels, axis: str, text: str) -> None:
    """Put what a backend says of an axis's value in that value's place."""
    if text:
        value = point.get(axis, "")
        point[axis] = text if text.split()[0] == value else f"{value}: {text}"

"""The table with a row for each case, which pipes, files, notebooks and the page get."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

from tensorbench.analysis import history
from tensorbench.analysis.pairs import time_of
from tensorbench.analysis.ranking import TIE, Ranking
from tensorbench.analysis.score import is_judged
from tensorbench.api import Reporter, hookimpl
from tensorbench.report.render import markdown
from tensorbench.report.table import (
    changes,
    columns,
    device_tables,
    header,
    kernels,
    score,
    summary,
    totals,
)
from tensorbench.report.table.columns import TIE_MEANS, CaseColumn
from tensorbench.report.table.model import Cell, Column, Document, Line, Table, lines
from tensorbench.report.table.notes import Footnotes, Remarks
from tensorbench.report.units import EIGENS, Units
from tensorbench.results import machines
from tensorbench.results.key import spelled
from tensorbench.results.record import Record, Results, grouped, hinted


class Cases:
    """Some results with their ranking and their columns: what every layout of them needs."""

    def __init__(self, results: Results, units: Units) -> None:
        self.results, self.units = results, units
        self.ranking = Ranking(results)
        self.findings = history.findings(results)
        self.remarks = Remarks(results)
        self.machine_heading = machines.heading(results.machines)
        self.machine_labels = machines.labels(results.machines)
        self.basic = columns.basic(units)
        self.against_best = columns.against_best(self.ranking)
        self._further = columns.further(results, self.findings, units)
        self.in_order = self._ordered()

    def columns_for(self, cases: Sequence[Record]) -> list[CaseColumn]:
        """Return the columns besides the basic ones.

        The error is among them where it is a matter of choice: algorithms and users' functions may
        buy speed with accuracy.
        """
        shows_error = self._name_algorithms(cases) or any(case.baseline for case in cases)
        return [*self._further, *([columns.ERROR] if shows_error else [])]

    def measured(self) -> list[Column]:
        """Return the columns between a row's name and `vs best`, for all cases."""
        cases, labels = self.in_order, self.machine_labels
        where = [labels[case.machine] if len(labels) > 1 else "" for case in cases]
        optional = [
            Column.of_text(self.machine_heading, where),
            *(column.of(cases) for column in self.columns_for(cases)),
        ]
        return [*(c.of(cases) for c in self.basic), *(c for c in optional if not c.empty)]

    def notes(self, footnotes: Footnotes) -> list[Line]:
        """Return the lines under the table."""
        has_tie = any(contest.winner is None for contest in self.ranking.contests)
        legend = [f"- {TIE}: {TIE_MEANS}"] if has_tie else []
        warnings = (f"- warning: {warning}" for warning in machines.warnings(self.results))
        notes = [*footnotes.lines(), *self.remarks.of_backends(), *legend]
        return [*lines(notes), *lines(warnings, "warning")]

    def extras(self) -> Document:
        """Return what only some results have: devices' tables, what flags add, and a history."""
        return [
            device_tables.of_cases(self.results, self.units),
            kernels.if_asked_for(self.results, self.units),
            *summary.by_family(self.ranking),
            lines(changes.summary(self.findings, self.machine_labels)),
        ]

    def _ordered(self) -> list[Record]:
        """Keep the planned order, but put a case's revisions together, and sort algorithms."""
        cases = self.results.cases
        if self.findings:
            return [case for own in grouped(cases, lambda c: c.name).values() for case in own]
        ordered: list[Record] = []
        for _, run in groupby(cases, lambda c: (c.problem, c.machine, c.backend, c.key.place)):
            variants = list(run)
            by_time = self._name_algorithms(variants)
            ordered += sorted(variants, key=time_of) if by_time else variants
        return ordered

    def _name_algorithms(self, cases: Iterable[Record]) -> bool:
        metrics = self.results.metrics
        return any(hinted("algorithm", case.notes, metrics) is not None for case in cases)


def report(results: Results, units: Units = EIGENS) -> Document:
    """Return the table with its footnotes, and the summary in sentences."""
    cases, footnotes = Cases(results, units), Footnotes()
    last = cases.against_best.of(cases.in_order)
    marked = [
        cell._replace(mark=footnotes.mark("; ".join(cases.remarks.of(case))))
        for cell, case in zip(last.cells, cases.in_order, strict=True)
    ]
    last = Column("note", marked) if last.empty else replace(last, cells=marked)
    names = Column.of_text("name", _names(cases.in_order), label=True)
    return [
        [Table([names, *cases.measured(), *([] if last.empty else [last])])],
        cases.notes(footnotes),
        *cases.extras(),
        *_summary(cases.ranking),
        *totals.report(cases.ranking),
    ]


def _summary(ranking: Ranking) -> Document:
    """Return the ranking in sentences, or the score for solutions, of which there may be many."""
    if not is_judged(ranking.results):
        return [summary.in_sentences(ranking)]
    *tables, sentences = score.report(ranking)
    return [*tables, [*sentences, Line(summary.status_tally(ranking.results.cases))]]


def with_remarks(results: Results, units: Units = EIGENS) -> Table:
    """Return the table for the page, which has room for each case's rounds and remarks."""
    cases = Cases(results, units)
    rows, in_columns = cases.in_order, {metric.name for metric in columns.metric_columns(results)}

    def remarks(case: Record) -> str:
        notes = {name: text for name, text in case.note_values.items() if name not in in_columns}
        return replace(case, note_values=notes).remarks

    table = [
        Column.of_text("name", (case.name for case in rows), label=True),
        *cases.measured(),
        Column("rounds", [Cell.number(len(case.rounds) or None, 1) for case in rows]),
        cases.against_best.of(rows),
        Column.of_text("remarks", map(remarks, rows)),
    ]
    return Table(table).without_empty_columns()


def _names(cases: Sequence[Record]) -> list[str]:
    """Return the rows' names. The functions of one `timeit` or `sweep` drop what all share."""
    stems = {(case.key.numbered_benchmark, case.key.place) for case in cases}
    if len(stems) > 1 or not all(case.baseline for case in cases):
        return [case.name for case in cases]
    return [f"{spelled(case.key.point, keyword_n=True)}/{case.backend}"[1:] for case in cases]


def render(results: Results) -> str:
    """Return the report as Markdown."""
    return markdown.document(report(results))


def export(results: Results) -> str:
    """Return the report as Markdown, with the machines above it."""
    return markdown.document([*header.report(results.machines), *report(results)])


@hookimpl
def tensorbench_reporters() -> list[Reporter]:
    return [
        Reporter(
            "markdown", "write the table", export, aliases=("--md",), signature=header.SIGNATURE
        )
    ]

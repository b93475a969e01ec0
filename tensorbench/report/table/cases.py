"""The table as Markdown: Eigen's columns and ours, with footnotes and a summary."""

from collections import Counter
from collections.abc import Callable, Sequence

from tensorbench.analysis import history
from tensorbench.api import Reporter, hookimpl
from tensorbench.report import best_values, changes, families, standings, totals
from tensorbench.report.render import markdown
from tensorbench.report.render.grid import Column
from tensorbench.report.render.layout import Layout
from tensorbench.report.table import columns as figures
from tensorbench.report.table import header
from tensorbench.report.text import printable, sections, tally
from tensorbench.report.units import EIGENS, Units
from tensorbench.results import machines
from tensorbench.results.key import spelled
from tensorbench.results.record import Record, Results


def render(
    results: Results,
    *,
    color: bool = False,
    escape: Callable[[str], str] = printable,
    units: Units = EIGENS,
) -> str:
    """`escape` is applied to all text that may come from a user."""
    layout, findings = Layout(color=color, escape=escape, units=units), history.findings(results)
    records = figures.in_order(results, findings)
    labels = machines.labels(results.machines)
    remarks, footnotes = figures.Remarks(results), markdown.Footnotes()
    marks = [footnotes.mark("; ".join(remarks.of(record))) for record in records]
    standing = standings.marks(standings.rivals_among(records))
    verdicts = [standing.get((record.name, record.machine), "") for record in records]

    columns = [Column("name", _names(records))]
    columns += [Column(f.heading, list(map(f.cell, records))) for f in figures.basic(units)]
    if len(labels) > 1:
        heading = machines.heading(results.machines)
        columns.append(Column(heading, [labels[record.machine] for record in records]))
    for figure in figures.further(results, findings, units):
        if any(cells := list(map(figure.cell, records))):
            columns.append(Column(figure.heading, cells))
    if standing or any(marks):
        columns.append(Column("vs best" if standing else "note", _marked(verdicts, marks)))
    outcomes = [verdict or r.status for verdict, r in zip(verdicts, records, strict=True)]

    warnings = [f"- warning: {warning}" for warning in machines.warnings(results)]
    summary = [*standings.summary(results), *standings.swept_backends(results)]
    summary += [*best_values.sentences(results), status_tally(records)]
    return sections(
        layout.table(columns, outcomes),
        layout.prose([*footnotes.lines(), *remarks.of_backends(), *warnings]),
        families.lines(results, layout),
        layout.prose(changes.summary(findings, labels)),
        layout.prose(summary),
        totals.lines(results, layout),
    )


def _names(records: Sequence[Record]) -> list[str]:
    """The functions of one `timeit` or `sweep` go by their own names, without what all share."""
    stems = {(r.key.numbered_benchmark, r.key.place) for r in records}
    if len(stems) > 1 or not all(record.one_process for record in records):
        return [record.name for record in records]
    return [f"{spelled(r.key.point, keyword_n=True)}/{r.backend}"[1:] for r in records]


def _marked(verdicts: Sequence[str], marks: Sequence[str]) -> list[str]:
    width = max(map(len, marks))
    pairs = zip(verdicts, marks, strict=True)
    return [f"{verdict} {mark:>{width}}" if width else verdict for verdict, mark in pairs]


def status_tally(records: Sequence[Record]) -> str:
    return tally(Counter(record.status for record in records))


def export(results: Results) -> str:
    """With its header, and with names kept as text wherever it is rendered."""
    described = header.render(results.machines, Layout(escape=markdown.literal))
    return described + render(results, escape=markdown.literal)


@hookimpl
def tensorbench_reporters() -> list[Reporter]:
    return [Reporter("markdown", "write the table", export, aliases=("--md",))]

"""The table of each backend's time for a whole, such as a model, whose parts are benchmarks."""

from collections.abc import Sequence

from tensorbench.analysis.ranking import Ranking
from tensorbench.analysis.totals import Total, by_whole
from tensorbench.api import NANO, duration
from tensorbench.report.table.model import Cell, Column, Document, Line, Table
from tensorbench.report.units import TIME_DIGITS


def report(ranking: Ranking) -> Document:
    """Return a table for each whole."""
    return [
        [table(whole, totals) if totals else Line(f"No part of {whole} was timed.")]
        for whole, totals in by_whole(ranking).items()
    ]


def table(whole: str, totals: Sequence[Total]) -> Table:
    shares = [total.not_covered for total in totals]
    return Table(
        [
            Column.of_text(f"total of {whole}", (total.name for total in totals), label=True),
            Column(
                "problems",
                [Cell(f"{len(t.cases)} of {t.problems}", len(t.cases)) for t in totals],
                meaning="How many of the problems the backend timed.",
            ),
            Column("calls", [Cell(str(total.calls), total.calls) for total in totals]),
            Column(
                "time",
                [Cell(duration(total.ns * NANO, TIME_DIGITS), total.ns) for total in totals],
                meaning="The sum of each problem's time, multiplied by its number of calls.",
            ),
            Column(
                "not covered",
                [Cell() if share is None else Cell(f"{share:.1%}", share) for share in shares],
                meaning="The share of the recorded time that these calls do not account for.",
            ),
        ]
    )

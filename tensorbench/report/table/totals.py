"""The table of each backend's time for a whole, such as a model, whose parts are benchmarks."""

from collections.abc import Iterator, Sequence

from tensorbench.analysis.ranking import Ranking
from tensorbench.analysis.totals import Total, by_whole
from tensorbench.api import NANO, duration
from tensorbench.report.table.model import Cell, Column, Document, Line, Section, Table, lines
from tensorbench.report.text import counted, listed, single_spaced
from tensorbench.report.units import TIME_DIGITS
from tensorbench.results.record import grouped


def report(ranking: Ranking) -> Document:
    """Return a table for each whole, and what its totals time otherwise than the whole does."""
    sections: list[Section] = []
    for whole, totals in by_whole(ranking).items():
        sections.append(
            [table(whole, totals) if totals else Line(f"No part of {whole} was timed.")]
        )
        if sentences := lines(differences(whole, totals)):
            sections.append(sentences)
    return sections


def differences(whole: str, totals: Sequence[Total]) -> Iterator[str]:
    """Yield a sentence for each group of totals whose calls differ alike from the whole's."""
    for ways, alike in grouped(totals, lambda total: total.differences).items():
        if ways:
            where = f" on {listed([t.name for t in alike])}" if len(alike) < len(totals) else ""
            calls = listed([f"{counted(number, 'call')} timed {how}" for how, number in ways])
            yield single_spaced(f"The total of {whole}{where} includes {calls}.")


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

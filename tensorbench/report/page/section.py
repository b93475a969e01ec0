"""One section of the page, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tensorbench.report.plot.model import Chart
from tensorbench.report.table.model import Table
from tensorbench.results.record import grouped


@dataclass(frozen=True)
class Section:
    """The answer to one question, with the table and the figures that support it."""

    anchor: str
    title: str
    text: str
    """This says how to read the section or, if it is empty, what run would fill it."""

    charts: Sequence[Chart] = ()
    table: Table | None = None
    left_out: Sequence[str] = ()
    """These sentences say what the figures do not show."""

    finding: str = ""
    """This is the answer in a sentence or two, for the top of the page."""

    @property
    def empty(self) -> bool:
        return not (self.charts or self.table)

    @property
    def glossary(self) -> dict[str, str]:
        """Return what the table's headings mean. Those that mean the same share an entry."""
        columns = self.table.columns if self.table else ()
        alike = grouped((column for column in columns if column.meaning), lambda c: c.meaning)
        return {"; ".join(c.whole_heading for c in own): meaning for meaning, own in alike.items()}


def explained(table: Table, meanings: Mapping[str, str]) -> Table:
    """Return the table with these meanings for its headings."""
    columns = [replace(c, meaning=meanings.get(c.heading, c.meaning)) for c in table.columns]
    return replace(table, columns=columns)

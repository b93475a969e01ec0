"""One section of the page, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tensorbench.report.plot.model import Chart
from tensorbench.report.table.model import Table
from tensorbench.report.units import Units
from tensorbench.results.record import grouped

UNITS = Units(auto=True, grouped=True)
"""The page's tables give each time in a unit that suits it, and bandwidth in GB/s."""


@dataclass(frozen=True)
class Section:
    """The answer to one question, with the tables and the figures that support it."""

    anchor: str
    title: str
    text: str
    """How to read the section or, if it is empty, what run would fill it."""

    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    left_out: Sequence[str] = ()
    """Sentences that say what the figures do not show."""

    finding: str = ""
    """The answer in a sentence or two, for the top of the page."""

    @property
    def empty(self) -> bool:
        return not (self.charts or self.tables)

    @property
    def glossary(self) -> dict[str, str]:
        """What the tables' headings mean. Those that mean the same share an entry."""
        meanings = {c.whole_heading: c.meaning for table in self.tables for c in table.columns}
        alike = grouped(filter(meanings.get, meanings), meanings.__getitem__)
        return {"; ".join(headings): meaning for meaning, headings in alike.items()}


def explained(table: Table, meanings: Mapping[str, str]) -> Table:
    """Return the table with these meanings for its headings."""
    columns = [replace(c, meaning=meanings.get(c.heading, c.meaning)) for c in table.columns]
    return replace(table, columns=columns)

"""The one table of geometric means, with a row for each family of operations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from tensorbench.analysis.ranking import by_family
from tensorbench.report.table.model import Cell, Table
from tensorbench.results.record import Record

Item = TypeVar("Item")


def table(
    parts: Mapping[str, Sequence[Item]],
    case_of: Callable[[Item], Record],
    cells: Callable[[Sequence[Item]], Mapping[str, Cell]],
    part_heading: str,
) -> Table:
    """Return a row for each family in each part, and one for all of a part's families.

    `cells` gives the cells of a row's items by heading. A part is a place or a backend. It is named
    in a column under `part_heading`, unless its name is empty.
    """
    rows = [
        {part_heading: Cell(part), "family": Cell(family), **cells(members)}
        for part, items in parts.items()
        for family, members in by_family(items, case_of).items()
    ]
    columns = Table.from_rows(rows).columns
    return Table([replace(c, label=c.heading in (part_heading, "family")) for c in columns])

"""The one table of geometric means, with a row for each family of operations."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from tensorbench.analysis.ranking import by_family
from tensorbench.report.table.model import Cell, Table
from tensorbench.results.record import Record

Item = TypeVar("Item")


def table(
    items: Sequence[Item],
    case_of: Callable[[Item], Record],
    cells: Callable[[Sequence[Item]], Mapping[str, Cell]],
    title: str = "",
    subtitle: str = "",
) -> Table:
    """Return a row for each family of the items, and one for all if there are several.

    `cells` gives the cells of a row's items, by heading.
    """
    rows = [
        {"family": Cell(family), **cells(members)}
        for family, members in by_family(items, case_of).items()
    ]
    return Table.from_rows(rows, title, subtitle)

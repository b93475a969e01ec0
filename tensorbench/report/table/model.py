"""Tables and lines of text as plain data, which `report.render` draws in each format.

A cell describes itself, so a renderer knows no column by name. All text is plain: escaping is the
renderer's job.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from tensorbench.report.text import number_text, ratio_text


class Cell(NamedTuple):
    """One entry of a table."""

    text: str = ""
    value: float | None = None
    """The number that the text shows, by which the cell sorts. Without one it sorts by its text."""

    style: str = ""
    """What the cell stands for, such as a status, a verdict or "best". It decides the color."""

    mark: str = ""
    """A footnote's letter or a sign, which follows the text and leaves the digits aligned."""

    items: Sequence[str] = ()
    """A list that follows the text, such as the names of the cases that failed."""

    @classmethod
    def number(cls, value: float | None, digits: int = 4) -> Self:
        """Return the cell of a number, with at least this many significant digits."""
        return cls(number_text(value, digits), value)

    @classmethod
    def ratio(cls, ratio: float | None, style: str = "", mark: str = "") -> Self:
        """Return the cell of a ratio, such as `1.50x`."""
        return cls(ratio_text(ratio), ratio, style, mark) if ratio else cls()

    @property
    def empty(self) -> bool:
        return not (self.text or self.mark or self.items)

    @property
    def whole_text(self) -> str:
        """The text with its list, for the formats that have no lists inside a cell."""
        return " ".join(filter(None, [self.text, ", ".join(self.items)]))


@dataclass(frozen=True)
class Column:
    """A heading and the cells below it."""

    heading: str
    cells: Sequence[Cell]
    label: bool = False
    """Whether the column says which row this is. Such columns come first."""

    rank: int = 0
    """The order in which columns get room on a narrow terminal. Rank 0 is always shown."""

    group: str = ""
    """A heading that the column shares with its neighbors, such as a backend's name."""

    meaning: str = ""
    """A sentence or two that explain the heading."""

    @classmethod
    def of_text(cls, heading: str, texts: Iterable[str], label: bool = False) -> Self:
        return cls(heading, list(map(Cell, texts)), label)

    @property
    def numeric(self) -> bool:
        """Whether the column holds numbers, which are aligned right and sorted by value."""
        return any(cell.value is not None for cell in self.cells)

    @property
    def empty(self) -> bool:
        return all(cell.empty for cell in self.cells)

    @property
    def whole_heading(self) -> str:
        """The heading with its group, for the formats that have one line of headings."""
        return f"{self.group} {self.heading}".strip()


@dataclass(frozen=True)
class Table:
    """Columns of equal length, under an optional title."""

    columns: Sequence[Column]
    title: str = ""
    subtitle: str = ""
    """What holds for all rows, such as `threads:1`."""

    narrower: "Table | None" = None
    """The same facts in fewer columns, for a terminal that has no room for this table."""

    @classmethod
    def from_rows(
        cls, rows: Sequence[Mapping[str, Cell]], title: str = "", subtitle: str = ""
    ) -> Self:
        """Return the table of these rows, each a cell by heading, without its empty columns.

        The first heading is that of the label.
        """
        headings = dict.fromkeys(heading for row in rows for heading in row)
        columns = [
            Column(heading, [row.get(heading, Cell()) for row in rows], label=index == 0)
            for index, heading in enumerate(headings)
        ]
        return cls(columns, title, subtitle).without_empty_columns()

    def without_empty_columns(self) -> Self:
        return replace(self, columns=[column for column in self.columns if not column.empty])

    @property
    def caption(self) -> str:
        """The title with its subtitle, for the formats that do not set them apart."""
        return f"{self.title} {self.subtitle}".strip()

    @property
    def headings(self) -> list[str]:
        return [column.whole_heading for column in self.columns]

    @property
    def rows(self) -> list[tuple[Cell, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


class Line(NamedTuple):
    """A sentence or a note outside a table. One that starts with "- " is an item of a list."""

    text: str
    style: str = ""


Section = Sequence[Table | Line]
"""Tables and lines that belong together."""

Document = Sequence[Section]
"""A whole report. An empty line separates its sections, and an empty section is left out."""


def lines(texts: Iterable[str], style: str = "") -> list[Line]:
    return [Line(text, style) for text in texts]

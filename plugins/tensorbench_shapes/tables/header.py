"""This module reads a table's header, which gives the cells below it their meaning."""

from dataclasses import dataclass, field
from typing import Self

from tensorbench_shapes.dtypes import parse_dtype
from tensorbench_shapes.tables.columns import (
    CHANGES_PROBLEM,
    DESCRIBES_PROBLEM,
    HARMLESS,
    KERNEL,
    KINDS,
    Kind,
    snake_case,
)
from tensorbench_shapes.tables.row import Row


@dataclass
class Header:
    """A header has the headings as the file spells them, and the column that each one means."""

    kind: Kind
    headings: list[str]
    columns: list[str | None]
    """These are our names for the headings, with None for one that is unknown."""

    ignored: dict[str, None] = field(default_factory=dict)
    """These are the headings of the cells that were left out so far, in order."""

    def __post_init__(self) -> None:
        self._names = list(map(snake_case, self.headings))
        self._has_kernel_column = any(map(KERNEL.fullmatch, self._names))

    @classmethod
    def of(cls, cells: list[str]) -> Self | None:
        """Return the line as a header if it names all the sizes of a kind of table, or None."""
        for kind in KINDS:
            columns = list(map(kind.column, cells))
            if not kind.missing(columns):
                return cls(kind, cells, columns)
        return None

    def refuse_unknown_columns(self) -> None:
        """Raise ValueError if an unknown column's name suggests that it changes the problem."""
        for heading, words, column in zip(self.headings, self._names, self.columns, strict=True):
            if not column and (CHANGES_PROBLEM.search(words) or parse_dtype(words)):
                self._refuse(heading, words)

    def sizes(self, cells: list[str]) -> list[str]:
        """Return a line's cells under the required columns."""
        places = (i for i, column in enumerate(self.columns) if column in self.kind.sizes)
        return [cells[place] if place < len(cells) else "" for place in places]

    def row(self, number: int, cells: list[str]) -> Row:
        """Return the line with this number as a row, or raise ValueError if it does not fit."""
        if any(cells[len(self.headings) :]):
            raise ValueError(f"it has {len(cells)} cells, and the header {len(self.headings)}")
        found: dict[str, str] = {}
        headings = {c: h for c, h in zip(self.columns, self.headings, strict=True) if c}
        each = zip(self.headings, self._names, self.columns, cells, strict=False)
        for heading, words, column, cell in each:
            if words in self.kind.dtype_columns and _holds_dtype(cell):
                column = self.kind.dtype_columns[words]
            elif not column and _describes_problem(cell):
                self._refuse(heading or f"that holds {cell}", words)
            if cell and column:
                if found.setdefault(column, cell) != cell:
                    raise ValueError(f"{headings[column]} and {heading} both give {column}")
                headings[column] = heading
            elif cell and words:
                self.ignored[heading] = None
        return Row(self.kind, number, found, headings, self._has_kernel_column)

    def _refuse(self, heading: str, words: str) -> None:
        if not HARMLESS.search(words):
            raise ValueError(
                f"the column {heading} may change the problem, and is not known for "
                f"{self.kind.title}; remove it, or use a name from docs/reference/shape-files.md"
            )


def _describes_problem(cell: str) -> bool:
    return _holds_dtype(cell) or bool(DESCRIBES_PROBLEM.fullmatch(snake_case(cell)))


def _holds_dtype(cell: str) -> bool:
    word, colon, order = cell.partition(":")
    return bool(parse_dtype(word) or (colon and order in ("row", "column", "nchw", "nhwc")))

"""A table's header, which gives the cells below it their meaning."""

from dataclasses import dataclass, field
from typing import Self

from tensorbench_cudnn.problems.dtypes import dtype_called
from tensorbench_cudnn.problems.tables import names
from tensorbench_cudnn.problems.tables.row import Row


@dataclass
class Header:
    kind: names.Kind
    headings: list[str]
    columns: list[str | None]
    """None for a heading that we do not know."""

    ignored: dict[str, None] = field(default_factory=dict)
    """The headings of the cells that were left out so far."""

    def __post_init__(self) -> None:
        self._words = list(map(names.words_of, self.headings))
        self._names_kernel = any(map(names.KERNEL.fullmatch, self._words))

    @classmethod
    def of(cls, cells: list[str]) -> Self | None:
        """None unless the line names all the sizes of one kind of table."""
        for kind in names.KINDS:
            columns = list(map(kind.column, cells))
            if not kind.lacks(columns):
                return cls(kind, cells, columns)
        return None

    def refuse_doubtful(self) -> None:
        for heading, words, column in zip(self.headings, self._words, self.columns, strict=True):
            if not column and (names.CHANGES_PROBLEM.search(words) or dtype_called(words)):
                self._refuse(heading, words)

    def sizes(self, cells: list[str]) -> list[str]:
        """A line's cells under the required columns."""
        places = (i for i, column in enumerate(self.columns) if column in self.kind.sizes)
        return [cells[place] if place < len(cells) else "" for place in places]

    def row(self, number: int, cells: list[str]) -> Row:
        if any(cells[len(self.headings) :]):
            raise ValueError(f"it has {len(cells)} cells, and the header {len(self.headings)}")
        found: dict[str, str] = {}
        headings = {c: h for c, h in zip(self.columns, self.headings, strict=True) if c}
        each = zip(self.headings, self._words, self.columns, cells, strict=False)
        for heading, words, column, cell in each:
            if words in self.kind.if_dtype and _holds_dtype(cell):
                column = self.kind.if_dtype[words]
            elif not column and _describes_problem(cell):
                self._refuse(heading or f"that holds {cell}", words)
            if cell and column:
                if found.setdefault(column, cell) != cell:
                    raise ValueError(f"{headings[column]} and {heading} both give {column}")
                headings[column] = heading
            elif cell and words:
                self.ignored[heading] = None
        return Row(self.kind, number, found, headings, self._names_kernel)

    def _refuse(self, heading: str, words: str) -> None:
        if not names.HARMLESS.search(words):
            raise ValueError(
                f"the column {heading} may change the problem, and is not known for "
                f"{self.kind.title}; remove it, or use a name from docs/reference/shape-files.md"
            )


def _describes_problem(cell: str) -> bool:
    return _holds_dtype(cell) or bool(names.DESCRIBES_PROBLEM.fullmatch(names.words_of(cell)))


def _holds_dtype(cell: str) -> bool:
    word, colon, order = cell.partition(":")
    return bool(dtype_called(word) or (colon and order in ("row", "column", "nchw", "nhwc")))

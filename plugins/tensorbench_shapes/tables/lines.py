"""Tells a table's rows from its titles, headers, comments and totals."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, zip_longest

from tensorbench_shapes.inputs import error_context
from tensorbench_shapes.tables.columns import KINDS
from tensorbench_shapes.tables.header import Header
from tensorbench_shapes.tables.row import Row, parse_cell

Lines = Iterator[tuple[int, list[str]]]

DELIMITERS = ",;\t| "
LABEL_COLUMNS = ("label", "set")
TOTAL = re.compile(r"\W*+(grand|sub)?[\W_]?totals?\W*+", re.IGNORECASE)
SUM = re.compile(r"\W*+sum\W*+", re.IGNORECASE)
RULE = re.compile(r"[-:=+]*")
"""A cell of the line under a Markdown table's header."""

MAX_LINES_ABOVE_HEADER = 10_000
MAX_LINES_NAMED = 10


class Table:
    def __init__(self, text: str) -> None:
        self._lines, header = _find_header(text)
        self._headers = [header]
        self._sums: list[int] = []
        self._left_out: dict[str, list[int]] = defaultdict(list)

    def rows(self) -> Iterator[Row]:
        for number, cells in self._lines:
            with error_context(f"line {number}"):
                row = self._headers[-1].row(number, cells) if self._is_row(number, cells) else None
            if row:
                yield row

    def warnings(self) -> Iterator[str]:
        """Of all that `rows` has left out."""
        if ignored := dict.fromkeys(name for header in self._headers for name in header.ignored):
            names = ", ".join(name if name.isprintable() else repr(name) for name in ignored)
            yield f"ignoring the column(s) {names}"
        for what, numbers in self._left_out.items():
            more = ", ..." * (len(numbers) > MAX_LINES_NAMED)
            named = ", ".join(map(str, numbers[:MAX_LINES_NAMED]))
            yield f"leaving out {what} on line {named}{more}"

    def _is_row(self, number: int, cells: list[str]) -> bool:
        sizes = self._headers[-1].sizes(cells)
        numbers = sum(size[:1].isdecimal() for size in sizes)
        if cells[0].startswith("#") and numbers < len(sizes):
            if numbers:
                self._left_out["the row that starts with #"].append(number)
            return False
        if not numbers and self._starts_another_table(cells):
            return False
        if self._is_total(cells, sizes):
            self._left_out["the total"].append(number)
            return False
        if not numbers and sum(not RULE.fullmatch(size) for size in sizes) <= 1:
            self._left_out["the text"].append(number)
            return False
        pairs = zip_longest(self._sums, map(_number, sizes), fillvalue=0)
        self._sums = [so_far + (size or 0) for so_far, size in pairs]
        return True

    def _starts_another_table(self, cells: list[str]) -> bool:
        if header := Header.of(cells):
            header.refuse_unknown_columns()
            self._headers.append(header)
            self._sums = []
        return header is not None

    def _is_total(self, cells: list[str], sizes: list[str]) -> bool:
        """A layer may be called `sum`, and a remark may be `total`. Those must also add up."""
        columns = self._headers[-1].columns
        labels = (cell for cell, name in zip(cells, columns, strict=False) if name in LABEL_COLUMNS)
        if any(map(TOTAL.fullmatch, [next(filter(None, cells)), *labels])):
            return True
        if not any(TOTAL.fullmatch(cell) or SUM.fullmatch(cell) for cell in cells):
            return False
        numbers = list(map(_number, sizes))
        return numbers == self._sums or None in numbers


def _number(cell: str) -> int | None:
    try:
        return parse_cell("", cell)
    except ValueError:
        return None


def _find_header(text: str) -> tuple[Lines, Header]:
    """The first line that names the sizes, under any delimiter, with the lines below it."""
    closest_miss, most_known = "no line names the columns", 1
    for delimiter in DELIMITERS:
        lines = _lines(text, delimiter)
        for number, cells in islice(lines, MAX_LINES_ABOVE_HEADER + 1):
            if header := Header.of(cells):
                with error_context(f"line {number}"):
                    header.refuse_unknown_columns()
                return lines, header
            for kind in reversed(KINDS):
                missing = kind.missing(list(map(kind.column, cells)))
                if (known := len(kind.sizes) - len(missing)) > most_known:
                    closest_miss, most_known = (
                        f"line {number} has no column {', '.join(missing)}",
                        known,
                    )
    needs = ", and ".join(f"{kind.title} need {', '.join(kind.sizes)}" for kind in KINDS)
    raise ValueError(f"{closest_miss}: {needs}")


def _lines(text: str, delimiter: str) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if delimiter == " " and cells[:1] == ["#"] and Header.of(cells[1:]):
                del cells[0]  # As NumPy saves a header.
            if not all(map(RULE.fullmatch, cells)):
                yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None

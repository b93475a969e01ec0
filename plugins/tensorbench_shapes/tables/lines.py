"""This module tells a table's rows from its titles, headers, comments and totals."""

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
"""Spreadsheets save commas, semicolons or tabs, Markdown has bars, and NumPy writes spaces."""

LABEL_COLUMNS = ("label", "set")
TOTAL = re.compile(r"\W*+(grand|sub)?[\W_]?totals?\W*+", re.IGNORECASE)
SUM = re.compile(r"\W*+sum\W*+", re.IGNORECASE)
RULE = re.compile(r"[-:=+]*")
"""This matches a cell of the line under a Markdown table's header."""

SPREADSHEET_ERROR = re.compile(r"#([^\W_a-z][A-Z/0]*[!?]|N/?[ADV])")
"""This matches what a formula that failed leaves in its cell, such as `#REF!`. It is no comment."""

MAX_LINES_ABOVE_HEADER = 10_000
"""A tool's log may come before its table. The search for a header gives up after this many lines,
so that a large file with none is refused in seconds.
"""

MAX_LINES_NAMED = 10
"""A warning lists at most this many line numbers, so that it stays on one line."""


class Table:
    """A table yields the rows of a file, and remembers the lines and columns that it left out."""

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
        """Yield a message for each kind of thing that `rows` has left out."""
        if ignored := dict.fromkeys(name for header in self._headers for name in header.ignored):
            names = ", ".join(name if name.isprintable() else repr(name) for name in ignored)
            yield f"ignoring the column(s) {names}"
        for what, numbers in self._left_out.items():
            more = ", ..." * (len(numbers) > MAX_LINES_NAMED)
            named = ", ".join(map(str, numbers[:MAX_LINES_NAMED]))
            yield f"leaving out {what} on line {named}{more}"

    def _is_row(self, number: int, cells: list[str]) -> bool:
        """Return whether a line is a row. If it is not, note why it was left out."""
        sizes = self._headers[-1].sizes(cells)
        numbers = sum(size[:1].isdecimal() for size in sizes)
        is_comment = cells[0].startswith("#") and not SPREADSHEET_ERROR.fullmatch(cells[0])
        if is_comment and numbers < len(sizes):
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
        """Return whether a line is a total.

        `Total` as its label is enough. But a layer may be called `sum`, and a remark may be
        `total`, so such a line is a total only if it lacks a size or holds the sums of the sizes
        above.
        """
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
    """Find the first line that names the sizes under some delimiter.

    Return the lines below it, and the header. If there is none, the error names the line that came
    closest.
    """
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
    """Yield the number and the cells of each line that is not empty."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if delimiter == " " and cells[:1] == ["#"] and Header.of(cells[1:]):
                del cells[0]  # NumPy's savetxt starts its header so.
            if not all(map(RULE.fullmatch, cells)):
                yield reader.line_num, cells
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None

"""This module gives access to one row's cells by the meaning of their columns."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import tensorbench as tb
from tensorbench_shapes.dtypes import parse_dtype
from tensorbench_shapes.inputs import parse_integer
from tensorbench_shapes.tables.columns import Kind

OFF = re.compile(
    r"0+([.,]0*)?(e\+?0+)?|f(alse)?|no?|off|none|void|default|identity|zeros|-|gemm|universal",
    re.IGNORECASE,
)
"""This matches a cell that turns its feature off. `gemm` and `universal` are CUTLASS's words for an
ordinary product.
"""


@dataclass
class Row:
    """A row remembers which cells were read, so that no other can change the problem unseen."""

    kind: Kind
    line: int
    cells: dict[str, str]
    """These are the cells that are not empty, by our name for their column."""

    headings: Mapping[str, str]
    """These are the columns' names as the file spells them, for messages."""

    has_kernel_column: bool
    _read: set[str] = field(default_factory=set)

    def text(self, column: str, default: str = "") -> str:
        self._read.add(column)
        return self.cells.get(column, default)

    def integer(self, column: str, default: int | None = None) -> int:
        """Return a cell's whole number. Without a default, an empty cell is an error."""
        if cell := self.text(column):
            return parse_cell(self.headings[column], cell)
        if default is None:
            raise ValueError(f"{self.headings.get(column, column)} is empty")
        return default

    def number(self, column: str, default: float) -> float:
        """Return a cell's number, which may have a decimal comma."""
        cell = self.text(column)
        try:
            return float(cell.replace(",", ".")) if cell else default
        except ValueError:
            raise ValueError(
                f"{self.headings[column]} must be a number, not {cell!r:.40}"
            ) from None

    def choice(self, column: str, meanings: Mapping[str, str], default: str = "") -> str:
        """Return the meaning of a cell's word, or raise ValueError if it has none."""
        if not (cell := self.text(column)):
            return default
        word = re.sub(r"^torch\.|^\w+blas_op_|[.,]0+$", "", cell.lower())
        if word not in meanings:
            options = ", ".join(dict.fromkeys(meanings.values()))
            raise ValueError(f"{self.headings[column]} is one of {options}, not {cell!r:.40}")
        return meanings[word]

    def operand(self, *columns: str) -> tuple[str, str]:
        """Return the dtype and order of a cell such as `f16:row`, from the first column given."""
        self._read.update(columns)
        word, _, order = next(filter(None, map(self.cells.get, columns)), "float32").partition(":")
        return parse_dtype(word) or f"{word:.40}", order.lower()

    @property
    def prefix(self) -> str:
        """The labels of the row's problems start with this."""
        return "".join(f"{text}_" for text in map(self.text, ("set", "label")) if text)

    def unsupported(self, column: str, why: str = "") -> tb.Unsupported:
        """Return the reason for skipping the row because of one cell."""
        cell = f"{self.headings[column]} = {self.cells[column]:.40}"
        return tb.Unsupported(f"tensorbench does not run {cell}{why and ': '}{why}")

    def refuse_unread(self) -> None:
        """Raise Unsupported if a cell that was not read, such as a bias, is turned on."""
        for column, cell in self.cells.items():
            if column not in self._read and not OFF.fullmatch(cell):
                raise self.unsupported(column)


def parse_cell(name: str, cell: str) -> int:
    """Return the whole number in a cell, as a spreadsheet may format it: `1,024` or `1E+03`."""
    if cell.isdecimal():
        return parse_integer(cell)
    if plain := re.fullmatch(r"\+?(\d+)([.,]00?)?", cell):
        return parse_integer(plain[1])
    if scientific := re.fullmatch(r"(\d)(?:[.,](\d{1,99}))?[eE]\+?(\d\d?)", cell):
        decimals, exponent = (scientific[2] or "").rstrip("0"), int(scientific[3])
        if len(decimals) <= exponent:
            return parse_integer(scientific[1] + decimals.ljust(exponent, "0"))
    if re.fullmatch(r"\d{1,3}[.,]000", cell):
        raise ValueError(f"{name} is {cell}, which may or may not be thousands; use plain digits")
    if grouped := re.fullmatch(r"([1-9]\d{0,2}(?:[.,'\u2019\s]\d{3})+)([.,]00?)?", cell):
        return parse_integer(re.sub(r"\D", "", grouped[1]))
    raise ValueError(f"{name} must be a whole number, not {cell!r:.40}")

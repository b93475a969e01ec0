"""An aligned Markdown table."""

import re
import string
from collections.abc import Iterator, Sequence
from itertools import count, product

from tensorbench.report.text import printable

WIDEST_COLUMN = 200
"""A longer cell sticks out, so that it does not lengthen every row."""

_MARKUP = re.compile(r"[\\`*\[\]<&~$]|(?<![^\W_])_|_(?![^\W_])")
"""An underscore between letters or digits, as in most names, is no markup."""


def literal(text: str) -> str:
    """Text that a renderer shows as it is. `table` sees to the `|`."""
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def table(header: Sequence[str], rows: Sequence[Sequence[str]], text_columns: int = 1) -> list[str]:
    """The lines of a table. The first `text_columns` are aligned left, the others right."""
    cells = [[printable(cell).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [min(max(2, *map(len, each)), WIDEST_COLUMN) for each in zip(*cells, strict=True)]

    def line(row: Sequence[str]) -> str:
        padded = [
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        return f"| {' | '.join(padded)} |"

    rules = [
        "-" * (width + 1) + ("-" if index < text_columns else ":")
        for index, width in enumerate(widths)
    ]
    return [line(cells[0]), f"|{'|'.join(rules)}|", *map(line, cells[1:])]


def as_html(text: str) -> str:
    """Our tables and lists of `literal` text, for a notebook. A name is never markup."""
    from markdown_it import MarkdownIt  # Only a notebook should pay for importing it.

    rules = ["table", "list", "newline", "escape"]
    html = MarkdownIt("zero", {"breaks": True}).enable(rules).render(text)
    # A notebook would set names to the right, and take what is between two `$` for TeX.
    html = re.sub("<(t[hd])>", r'<\1 style="text-align:left">', html)
    html = re.sub('(<t[hd] style=")', r"\1padding:0.2em 0.6em;", html)
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{html}</div>'


class Footnotes:
    """Gives each distinct text a letter, in the order of first use."""

    def __init__(self) -> None:
        self._marks: dict[str, str] = {}
        self._unused = _letters()

    def mark(self, text: str) -> str:
        if text and text not in self._marks:
            self._marks[text] = next(self._unused)
        return self._marks.get(text, "")

    def lines(self) -> list[str]:
        return [f"- {mark}: {' '.join(text.split())}" for text, mark in self._marks.items()]


def _letters() -> Iterator[str]:
    for length in count(1):
        yield from map("".join, product(string.ascii_lowercase, repeat=length))

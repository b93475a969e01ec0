"""Draws documents as Markdown, with tables that are aligned and so read well as plain text too."""

import re
from collections.abc import Callable, Iterator, Sequence

from tensorbench.report.table.model import Column, Document, Line, Section, Table
from tensorbench.report.text import printable, sections

WIDEST_COLUMN = 200
"""A longer cell sticks out, so that it does not lengthen every row. No usual name is as long."""

_MARKUP = re.compile(r"[\\`*<&~$]|\](?=[(:])|(?<![^\W_])_|_(?![^\W_])")
"""Matches what a renderer would act on.

Names and reasons stay readable: an underscore within a word is no markup, and nor are the brackets
of `out[3]` unless a link's address or definition follows them.
"""


def literal(text: str) -> str:
    """Return Markdown that a renderer shows as exactly this text."""
    return _MARKUP.sub(r"\\\g<0>", printable(text))


def document(shown: Document, color: bool = False, escape: Callable[[str], str] = literal) -> str:
    """Return the document as Markdown. With `color`, each row has the color of its outcome."""
    return sections(*(list(_section(section, color, escape)) for section in shown))


def _section(section: Section, color: bool, escape: Callable[[str], str]) -> Iterator[str]:
    for index, part in enumerate(section):
        if isinstance(part, Line):
            yield escape(part.text)
            continue
        if index and isinstance(section[index - 1], Table):
            yield ""
        if part.title:
            yield from (escape(part.caption), "")
        heading, rule, *rows = _table(part, escape)
        yield from (heading, rule, *(_colored(rows, part) if color else rows))


def _table(table: Table, escape: Callable[[str], str]) -> list[str]:
    columns = [_column(column, escape) for column in table.columns]
    return [f"|{'|'.join(row)}|" for row in zip(*columns, strict=True)]


def _column(column: Column, escape: Callable[[str], str]) -> list[str]:
    """Return a column's heading, its rule and its cells, all of one width."""
    texts = [cell.whole_text for cell in column.cells]
    if mark_width := max((len(cell.mark) for cell in column.cells), default=0):
        texts = [f"{cell.whole_text} {cell.mark:>{mark_width}}" for cell in column.cells]
    texts = [escape(text).replace("|", "\\|") for text in (column.whole_heading, *texts)]
    width = min(max(2, *map(len, texts)), WIDEST_COLUMN)
    left = not (column.numeric or column.empty)
    heading, *cells = (f" {text:{'<' if left else '>'}{width}} " for text in texts)
    return [heading, "-" * (width + 1) + ("-" if left else ":"), *cells]


def _colored(rows: Sequence[str], table: Table) -> Iterator[str]:
    """Give each row the color of its last cell that has one."""
    from tensorbench.report.render.screen import look_of  # Plain output need not import rich.

    for line, cells in zip(rows, table.rows, strict=True):
        looks = [look for cell in cells if (look := look_of(cell.style))]
        yield looks[-1].render(line) if looks else line

"""Draws tables and documents as HTML, for the report page and for notebooks."""

from collections.abc import Iterator
from html import escape
from itertools import groupby

from tensorbench.report.table.model import Cell, Column, Document, Line, Section, Table
from tensorbench.report.text import printable_lines

# The page has a style sheet. A notebook may drop one, so there each element has its own style.
_NOTEBOOK_CELL = "padding:0.2em 0.6em;text-align:{}"


def table(shown: Table, name: str = "", in_notebook: bool = False) -> str:
    """Return a `<table>`, which screen readers call `name`.

    A column of numbers has the class `number`. A cell has its style as a class, and the value that
    it sorts by as `data-number`.
    """
    columns = [(column, _alignment(column, in_notebook)) for column in shown.columns]
    headings = "".join(_heading(column, attributes) for column, attributes in columns)
    rows = (
        "".join(_cell(cell, own) for cell, (_, own) in zip(row, columns, strict=True))
        for row in shown.rows
    )
    parts = [
        f"<table{_attributes({'aria-label': name})}>",
        *([f"<caption>{_text(shown.caption)}</caption>"] if shown.caption else []),
        f"<thead><tr>{headings}</tr></thead>",
        "<tbody>",
        *(f"<tr>{row}</tr>" for row in rows),
        "</tbody>",
        "</table>",
    ]
    return "\n".join(parts)


def for_notebook(document: Document) -> str:
    """Return the document as a notebook shows it."""
    body = "\n".join(part for section in document for part in _section(section))
    # These classes keep a notebook from reading what stands between two `$` as TeX.
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def _section(section: Section) -> Iterator[str]:
    def is_list_item(part: Table | Line) -> bool:
        return isinstance(part, Line) and part.text.startswith("- ")

    for in_list, parts in groupby(section, is_list_item):
        yield from ["<ul>"] if in_list else []
        for part in parts:
            if isinstance(part, Table):
                yield table(part, in_notebook=True)
            elif in_list:
                yield f"<li>{_text(part.text.removeprefix('- '))}</li>"
            else:
                yield f"<p>{_text(part.text)}</p>"
        yield from ["</ul>"] if in_list else []


def _alignment(column: Column, in_notebook: bool) -> dict[str, str]:
    if in_notebook:
        return {"style": _NOTEBOOK_CELL.format("right" if column.numeric else "left")}
    return {"class": "number" if column.numeric else ""}


def _heading(column: Column, alignment: dict[str, str]) -> str:
    attributes = _attributes({"scope": "col", **alignment, "title": column.meaning})
    return f"<th{attributes}>{_text(column.whole_heading)}</th>"


def _cell(cell: Cell, alignment: dict[str, str]) -> str:
    classes = f"{alignment.get('class', '')} {cell.style}".strip()
    number = "" if cell.value is None else str(cell.value)
    attributes = _attributes({**alignment, "class": classes, "data-number": number})
    text = "\N{NO-BREAK SPACE}".join(map(_text, filter(None, [cell.text.strip(), cell.mark])))
    items = "".join(f"<li>{_text(item)}</li>" for item in cell.items)
    return f"<td{attributes}>{text}{f'<ul>{items}</ul>' if items else ''}</td>"


def _attributes(values: dict[str, str]) -> str:
    return "".join(f' {name}="{_text(value)}"' for name, value in values.items() if value)


def _text(text: str) -> str:
    return escape(printable_lines(text))

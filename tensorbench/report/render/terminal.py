"""Draws documents for a terminal.

rich measures, folds and colors the text. This module decides which columns get room, and pads them
so that tables with the same columns line up and share their headings.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile, zip_longest

from rich.cells import cell_len
from rich.text import Text

from tensorbench.report.render.screen import Screen, look_of
from tensorbench.report.table.model import Cell, Column, Document, Line, Section, Table
from tensorbench.report.text import sections
from tensorbench.results.record import grouped

GAP = 2
"""The blanks before each column. With one, a cell of several words would read as several cells."""

FOLDED_WIDTH = 24
"""A wider column is folded to this width before any other is left out. No number is as long."""

HEADINGS_EVERY = 20
"""The lines after which headings are repeated, so that a terminal of 24 lines always has them."""


def document(shown: Document, screen: Screen) -> str:
    """Return the document with no line wider than the screen."""
    return sections(*(list(_section(section, screen)) for section in shown))


def _section(section: Section, screen: Screen) -> Iterator[str]:
    for are_tables, parts in groupby(section, lambda part: isinstance(part, Table)):
        if are_tables:
            yield from _tables([part for part in parts if isinstance(part, Table)], screen)
        else:
            lines = (part for part in parts if isinstance(part, Line))
            yield from (piece for line in lines for piece in screen.wrapped(*line))


def _tables(tables: Sequence[Table], screen: Screen) -> list[str]:
    """Draw tables one below the other, and then name the columns that got no room."""
    grids = _grids(tables, screen)
    tables = [t.narrower if t.narrower and len(grids[_shape(t)].bands) > 1 else t for t in tables]
    grids = _grids(tables, screen)
    rows_drawn = dict.fromkeys(grids, 0)
    lines: list[str] = []
    headed, headed_at = None, 0
    for table in tables:
        shape, height = _shape(table), len(table.columns[0].cells)
        grid, rows = grids[shape], range(rows_drawn[shape], rows_drawn[shape] + height)
        rows_drawn[shape] += height
        in_sight = headed is grid and len(lines) - headed_at < HEADINGS_EVERY
        with_headings, title = len(grid.bands) > 1 or not in_sight, _title(table, screen)
        if lines and (with_headings or height > 1 or len(title) > 1):
            lines.append("")
        if with_headings:
            headed, headed_at = grid, len(lines)
        lines += [*title, *grid.lines(rows, with_headings)]
    if hidden := dict.fromkeys(name for grid in grids.values() for name in grid.hidden):
        everywhere = all(name not in grid.shown for grid in grids.values() for name in hidden)
        where = "" if everywhere else " in some tables"
        note = f"Hidden{where} to fit the terminal: {', '.join(hidden)}. Add `| cat` to see all."
        lines += ["", *screen.wrapped(note, "faint")]
    return lines


def _shape(table: Table) -> object:
    return tuple((column.group, column.heading, column.rank) for column in table.columns)


def _grids(tables: Sequence[Table], screen: Screen) -> dict[object, "Grid"]:
    """Put the tables of each shape end to end, so that they get the same widths."""

    def joined(alike: Sequence[Table]) -> list[Column]:
        return [
            replace(same[0], cells=[cell for column in same for cell in column.cells])
            for same in zip(*(table.columns for table in alike), strict=True)
        ]

    return {shape: Grid(joined(alike), screen) for shape, alike in grouped(tables, _shape).items()}


def _title(table: Table, screen: Screen) -> list[str]:
    title, subtitle = screen.shown(table.title), screen.shown(table.subtitle)
    if subtitle and cell_len(title) + GAP + cell_len(subtitle) <= screen.width:
        return [screen.styled(title, "bold") + " " * GAP + subtitle]
    titles = screen.wrapped(title, "bold") if title else []
    return [*titles, *(screen.wrapped(" " * GAP + subtitle) if subtitle else [])]


class _Measured:
    """A column as a screen shows it, with the widths of its texts and of their marks."""

    def __init__(self, column: Column, screen: Screen) -> None:
        self.heading, self.group = screen.shown(column.heading), screen.shown(column.group)
        self.label, self.rank, self.numeric = column.label, column.rank, column.numeric
        self.cells = [cell._replace(text=screen.shown(cell.whole_text)) for cell in column.cells]
        if not self.numeric:  # Words need no alignment, so a mark simply follows them.
            self.cells = [Cell(f"{c.text} {c.mark}".rstrip(), style=c.style) for c in self.cells]
        self.width = max(map(cell_len, [self.heading, *(cell.text for cell in self.cells)]))
        longest_mark = max(len(cell.mark) for cell in self.cells)
        self.mark_width = longest_mark + 1 if longest_mark else 0


Band = Sequence[_Measured]
"""Columns that share their lines."""


class Grid:
    """Columns fitted to a screen.

    Optional columns get what room there is, by their rank. If the others do not fit, they go on in
    further bands below, each with the labels again.
    """

    def __init__(self, columns: Sequence[Column], screen: Screen, folded: int = FOLDED_WIDTH):
        self._screen, self._folded = screen, folded
        measured = [_Measured(column, screen) for column in columns if not column.empty]
        kept = [column for column in measured if column.rank == 0]
        # A heading gets room under every backend, or under none.
        optional = sorted((c for c in measured if c.rank), key=lambda column: column.rank)
        for alike in grouped(optional, lambda column: column.heading).values():
            if self._fits(more := [c for c in measured if c in kept or c in alike]):
                kept = more
        self.shown = [column.heading for column in kept]
        self.hidden = [column.heading for column in measured if column not in kept]
        self.bands = self._split(kept) if kept else []

    def lines(self, rows: range, with_headings: bool = True) -> list[str]:
        """Draw these rows of every band."""
        lines: list[str] = []
        for band in self.bands:
            widths = self._unfolded(band)
            lines += [""] if lines else []
            if with_headings and any(column.group for column in band):
                lines += self._screen.lines(self._group_headings(band, widths))
            headings = [[Cell(column.heading, style="faint") for column in band]]
            cells = [*(headings if with_headings else []), *_without_repeats(band, rows)]
            lines += (line for row in cells for line in self._row(band, widths, row))
        return lines

    def _widths(self, band: Band, widest: int) -> list[int]:
        """Return each column's width with its gap and marks, if no text is wider than `widest`."""
        widths: list[int] = []
        for group, columns in groupby(band, lambda column: column.group):
            first, *rest = (GAP + min(c.width, widest) + c.mark_width for c in columns)
            widths += [max(first, GAP + min(cell_len(group), widest) - sum(rest)), *rest]
        return widths

    def _fits(self, band: Band) -> bool:
        return sum(self._widths(band, self._folded)) <= self._screen.width

    def _unfolded(self, band: Band) -> list[int]:
        """Return the widths that fold the least and still fit."""
        room = self._screen.width
        candidates = (self._widths(band, widest) for widest in range(room, 0, -1))
        return next(widths for widths in candidates if sum(widths) <= room)

    def _split(self, columns: Band) -> list[list[_Measured]]:
        labels = list(takewhile(lambda column: column.label, columns))
        bands: list[list[_Measured]] = [[]]
        for column in columns:
            if not bands[-1] or self._fits([*bands[-1], column]):
                bands[-1].append(column)
                continue
            again = [] if column in labels else labels
            while again and not self._fits([*again, column]):
                again = again[:-1]
            bands.append([*again, column])
        return bands

    def _row(self, band: Band, widths: Sequence[int], cells: Sequence[Cell]) -> Iterator[str]:
        """Yield the lines of a row, which has several if a cell is folded."""
        blocks = [list(self._cell(*one)) for one in zip(band, widths, cells, strict=True)]
        for parts in zip_longest(*blocks):
            padded = (part or " " * width for part, width in zip(parts, widths, strict=True))
            yield "".join(padded).rstrip()

    def _cell(self, column: _Measured, width: int, cell: Cell) -> Iterator[str]:
        """Yield a cell's lines. Its mark has room of its own, to keep the digits aligned."""
        styled, room, mark = self._screen.styled, width - GAP - column.mark_width, cell.mark
        for text in self._hanging(cell.text, room):
            spare, text = " " * (room - cell_len(text)), styled(text, cell.style)
            marked = f" {styled(mark, 'faint')}" if mark else ""
            after = " " * (column.mark_width - len(mark) - bool(mark))
            yield " " * GAP + (spare + text if column.numeric else text + spare) + marked + after
            mark = ""

    def _hanging(self, text: str, width: int) -> list[str]:
        """Fold a text that is too wide. Its later lines are set in, so as not to look like rows."""
        if cell_len(text) <= width:
            return [text]
        first, *later = self._screen.folded(text, width - 1)
        return [first, *(f" {line}" for line in later)]

    def _group_headings(self, band: Band, widths: Sequence[int]) -> Text:
        line, rule = Text(no_wrap=True), self._screen.shown("─")
        for group, own in groupby(zip(band, widths, strict=True), lambda pair: pair[0].group):
            width = sum(width for _, width in own) - GAP
            name = self._screen.shortened(group, width)
            ruled = group and cell_len(f"- {name} -") <= width
            name, fill = (f" {name} ", rule) if ruled else (name, " ")
            spare = width - cell_len(name)
            line.append(" " * GAP + fill * (spare // 2), look_of("faint"))
            line.append(name, look_of("bold"))
            line.append(fill * (spare - spare // 2), look_of("faint"))
        return line


def _without_repeats(band: Band, rows: range) -> Iterator[list[Cell]]:
    """Yield the cells of each row. Labels that repeat the row above are blank, but for the last."""
    outer_labels = max(sum(column.label for column in band) - 1, 0)
    above: list[Cell] = []
    for index in rows:
        cells = [column.cells[index] for column in band]
        pairs = zip(cells[:outer_labels], above, strict=False)
        repeated = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        yield [Cell()] * repeated + cells[repeated:]
        above = cells

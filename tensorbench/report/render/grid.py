"""Tables that fit a screen.

Optional columns get what room there is, and long cells are folded. A table that is still too wide
goes on below, with its labels again.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise, takewhile, zip_longest

from tensorbench.report.render.screen import Screen, folded, width_of
from tensorbench.results.record import grouped

INDENT, GAP = 2, 2
FOLDED = 24
"""A wider column is folded to this before any other is left out. No number is as long."""

HEADINGS_REACH = 20
"""Lines after which a block repeats the headings of the one before."""

_NUMBER = re.compile(r"[-+]?\d")
_WORDS_AMONG_NUMBERS = ("", "best", "tie", "skipped", "wrong", "failed", "pending")


@dataclass(frozen=True)
class Column:
    heading: str
    """Without one, it hugs the column before, as the marks of footnotes do."""

    cells: Sequence[str]
    label: bool = False
    """Whether it says which row this is. Labels come first."""

    rank: int = 0
    """Columns get room in this order. Only those of rank 0 are sure of it."""

    may_crowd: bool = True
    """Whether it is worth narrower gaps."""

    over: str = ""
    """A heading that it shares with its neighbors."""

    styles: Sequence[str] = ()

    @cached_property
    def widest(self) -> int:
        return max(map(width_of, (self.heading, *self.cells)))

    @cached_property
    def left(self) -> bool:
        """Words are aligned left, and numbers right."""
        return not all(_NUMBER.match(c) or c in _WORDS_AMONG_NUMBERS for c in self.cells)


@dataclass(frozen=True)
class Block:
    """Rows under a title. Blocks that have the same columns are aligned with one another."""

    title: str
    columns: Sequence[Column]
    subtitle: str = ""

    @property
    def height(self) -> int:
        return len(self.columns[0].cells)

    @cached_property
    def shape(self) -> tuple[tuple[str, str, int], ...]:
        return tuple((column.over, column.heading, column.rank) for column in self.columns)


def cells_under(heading: str, blocks: Sequence[Block]) -> list[str]:
    columns = (column for block in blocks for column in block.columns)
    return [cell for column in columns if column.heading == heading for cell in column.cells]


def fitting(blocks: Sequence[Block], screen: Screen) -> list[bool]:
    """For each, whether the screen has room for its essential columns in one line."""
    alike = grouped(blocks, lambda block: block.shape)
    fits = {shape: len(_Table(own, screen).bands) == 1 for shape, own in alike.items()}
    return [fits[block.shape] for block in blocks]


def lines(blocks: Sequence[Block], screen: Screen) -> list[str]:
    alike = grouped(blocks, lambda block: block.shape)
    tables = {shape: _Table(own, screen) for shape, own in alike.items()}
    done = dict.fromkeys(tables, 0)
    found: list[str] = []
    headed, headed_at = None, 0
    for block in blocks:
        table, start = tables[block.shape], done[block.shape]
        done[block.shape] += block.height
        reached = headed is table and len(found) - headed_at < HEADINGS_REACH
        with_headings = len(table.bands) > 1 or not reached
        title = _title(block, screen)
        if found and (with_headings or block.height > 1 or len(title) > 1):
            found.append("")
        if with_headings:
            headed, headed_at = table, len(found)
        found += title
        for index, band in enumerate(table.bands):
            found += [""] if index else []
            found += band.headings() if with_headings else []
            found += band.rows(range(start, start + block.height))
    if note := _omissions(list(tables.values())):
        found += ["", *screen.wrapped(note, style="faint")]
    return found


def _omissions(tables: Sequence["_Table"]) -> str:
    omitted = dict.fromkeys(heading for table in tables for heading in table.omitted)
    if not omitted:
        return ""
    shown = {heading for table in tables for heading in table.shown}
    where = "" if shown.isdisjoint(omitted) else " of some tables"
    return f"Left out{where} for lack of room: {', '.join(omitted)}. A pipe gets every column."


def _title(block: Block, screen: Screen) -> list[str]:
    title, subtitle = screen.shown(block.title), screen.shown(block.subtitle)
    if subtitle and width_of(title) + GAP + width_of(subtitle) <= screen.width:
        return [screen.styled(title, "bold") + " " * GAP + subtitle]
    titles = screen.wrapped(title, style="bold") if title else []
    return [*titles, *(screen.wrapped(" " * INDENT + subtitle) if subtitle else [])]


def _hanging(cell: str, width: int) -> list[str]:
    """Its later lines are set in, so that they do not look like rows."""
    if width_of(cell) <= width:
        return [cell]
    first, *later = folded(cell, width - 1)
    return [first, *(f" {line}" for line in later)]


class _Table:
    """Blocks of one shape, end to end, and fitted to the screen."""

    def __init__(self, blocks: Sequence[Block], screen: Screen) -> None:
        self._screen = screen
        joined = (self._joined(same) for same in zip(*(b.columns for b in blocks), strict=True))
        columns = [column for column in joined if any(column.cells)]
        ranks = {0}
        for rank in sorted({column.rank for column in columns}):
            if self._fits([c for c in columns if c.rank in (*ranks, rank)]):
                ranks.add(rank)
        self.omitted = [column.heading for column in columns if column.rank not in ranks]
        kept = [column for column in columns if column.rank in ranks]
        self.shown = [column.heading for column in kept]
        self.bands = [_Band(own, screen) for own in self._split(kept)]

    def _joined(self, same: Sequence[Column]) -> Column:
        shown, first = self._screen.shown, same[0]
        cells = [shown(cell) for column in same for cell in column.cells]
        styles = [style for column in same for style in column.styles or [""] * len(column.cells)]
        heading, over = shown(first.heading), shown(first.over)
        return replace(first, heading=heading, over=over, cells=cells, styles=styles)

    def _fits(self, columns: Sequence[Column]) -> bool:
        return _Band(columns, self._screen).least_width <= self._screen.width

    def _split(self, columns: Sequence[Column]) -> list[list[Column]]:
        labels = list(takewhile(lambda column: column.label, columns))
        while (
            labels and _Band(labels, self._screen).least_width + GAP + FOLDED > self._screen.width
        ):
            labels.pop()
        bands = [list(labels)]
        for column in columns[len(labels) :]:
            band = bands[-1]
            if self._fits([*band, column]):
                band.append(column)
                continue
            # Marks take the column that they hug along.
            hugged = [band.pop()] if not column.heading and len(band) > len(labels) + 1 else []
            fits = self._fits([*labels, *hugged, column])
            bands.append([*(labels if fits else []), *hugged, column])
        return bands


class _Band:
    """Columns that share their lines."""

    def __init__(self, columns: Sequence[Column], screen: Screen) -> None:
        self._columns, self._screen = columns, screen
        self._lay_out(gap_under_a_heading=GAP)
        if self.least_width > screen.width and all(column.may_crowd for column in columns):
            self._lay_out(gap_under_a_heading=1)
        spare = max(0, screen.width - self.least_width)
        for index in sorted(range(len(columns)), key=lambda index: columns[index].widest):
            unfolded = min(spare, max(0, columns[index].widest - self._widths[index]))
            self._widths[index] += unfolded
            spare -= unfolded

    def _lay_out(self, gap_under_a_heading: int) -> None:
        self._gaps = [INDENT]
        for before, column in pairwise(self._columns):
            gap = gap_under_a_heading if column.over and column.over == before.over else GAP
            self._gaps.append(gap if column.heading else 1)
        self._widths = [min(column.widest, FOLDED) for column in self._columns]
        for over, span in self._spans():
            self._widths[span[0]] += max(0, min(width_of(over), FOLDED) - self._span_width(span))
        self.least_width = sum(self._gaps) + sum(self._widths)

    def headings(self) -> Iterator[str]:
        columns = self._columns
        if any(column.over for column in columns):
            spans = (" " * self._gaps[s[0]] + self._ruled(over, s) for over, s in self._spans())
            yield "".join(spans).rstrip()
        yield from self._lines([column.heading for column in columns], ["faint"] * len(columns))

    def rows(self, indices: range) -> Iterator[str]:
        labels = sum(column.label for column in self._columns)
        before: list[str] = []
        for index in indices:
            cells = [column.cells[index] for column in self._columns]
            # Labels that only repeat the row above are left blank, but never all of them.
            pairs = zip(cells[: max(labels - 1, 0)], before, strict=False)
            repeated = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
            styles = [column.styles[index] for column in self._columns]
            yield from self._lines([""] * repeated + cells[repeated:], styles)
            before = cells

    def _lines(self, cells: Sequence[str], styles: Sequence[str]) -> Iterator[str]:
        for parts in zip_longest(*map(_hanging, cells, self._widths), fillvalue=""):
            yield "".join(map(self._cell, range(len(parts)), parts, styles)).rstrip()

    def _cell(self, index: int, text: str, style: str) -> str:
        blanks = " " * (self._widths[index] - width_of(text))
        text = self._screen.styled(text, style)
        return " " * self._gaps[index] + (
            text + blanks if self._columns[index].left else blanks + text
        )

    def _spans(self) -> list[tuple[str, list[int]]]:
        runs = groupby(range(len(self._columns)), lambda index: self._columns[index].over)
        return [(over, list(span)) for over, span in runs]

    def _span_width(self, span: Sequence[int]) -> int:
        return sum(self._widths[i] + self._gaps[i] for i in span) - self._gaps[span[0]]

    def _ruled(self, over: str, span: Sequence[int]) -> str:
        screen, width = self._screen, self._span_width(span)
        if not over:
            return " " * width
        name = screen.shortened(over, width)
        name = f" {name} " if width_of(name) + 2 <= width else name
        rule = screen.shown("─") * (width - width_of(name))
        start, end = rule[: len(rule) // 2], rule[len(rule) // 2 :]
        return (
            screen.styled(start, "faint")
            + screen.styled(name, "bold")
            + screen.styled(end, "faint")
        )

"""Where a report is going: to a terminal, which it must fit, or else out as Markdown."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self, TextIO

from tensorbench.api import Options
from tensorbench.report.render import grid, markdown
from tensorbench.report.render.grid import Block, Column
from tensorbench.report.render.screen import Screen
from tensorbench.report.text import colored, printable
from tensorbench.report.units import AUTO, EIGENS, Units


@dataclass(frozen=True)
class Layout:
    screen: Screen | None = None
    units: Units = EIGENS
    color: bool = False
    escape: Callable[[str], str] = printable
    """These two are Markdown's. A screen sees to both itself."""

    @classmethod
    def of(cls, stream: TextIO, options: Options) -> Self:
        color = bool(options.get("color"))
        screen = Screen.of(stream, color)
        return cls(screen, Units(options.own("units") == AUTO, grouped=bool(screen)), color)

    def prose(self, lines: Iterable[str], style: str = "") -> list[str]:
        if self.screen:
            return [part for line in lines for part in self.screen.wrapped(line, style=style)]
        return list(map(self.escape, lines))

    def table(
        self, columns: Sequence[Column], outcomes: Sequence[str] = (), text_columns: int = 1
    ) -> list[str]:
        """`outcomes` color Markdown's rows, whose first `text_columns` are aligned left."""
        if self.screen:
            return grid.lines([Block("", columns)], self.screen)
        texts = ([column.heading, *column.cells] for column in columns)
        headings, *rows = (list(map(self.escape, row)) for row in zip(*texts, strict=True))
        titles, rule, *body = markdown.table(headings, rows, text_columns)
        if self.color and outcomes:
            body = list(map(colored, body, outcomes))
        return [titles, rule, *body]


MARKDOWN = Layout()


def columns_of(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Column]:
    """The first names the row."""
    return [
        Column(heading, [row[index] for row in rows], label=index == 0)
        for index, heading in enumerate(headings)
    ]

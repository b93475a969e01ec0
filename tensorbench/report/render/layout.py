"""Where a report is going: to a terminal, which it must fit, or else out as Markdown."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TextIO

from tensorbench.api import Options
from tensorbench.report.render import markdown
from tensorbench.report.table.model import Document
from tensorbench.report.text import printable, printable_lines
from tensorbench.report.units import AUTO, EIGENS, Units

if TYPE_CHECKING:
    from tensorbench.report.render.screen import Screen


@dataclass(frozen=True)
class Layout:
    """How a stream shows reports. Only a terminal pays for importing rich."""

    screen: "Screen | None" = None
    units: Units = EIGENS
    color: bool = False

    @classmethod
    def of(cls, stream: TextIO, options: Options) -> Self:
        color = bool(options.get("color"))
        screen = _screen_of(stream, color)
        return cls(screen, Units(options.get("units") == AUTO, grouped=bool(screen)), color)

    def draw(self, document: Document, as_markdown: bool = True) -> str:
        """Return the text to print.

        Without `as_markdown`, a pipe gets names and code as they are, with no markup escaped.
        """
        if self.screen:
            from tensorbench.report.render import terminal

            return terminal.document(document, self.screen)
        escape = markdown.literal if as_markdown else printable
        return markdown.document(document, self.color, escape)


def fitted(text: str, stream: TextIO) -> str:
    """Return a message that is safe to print, and that is wrapped if the stream is a terminal."""
    text = printable_lines(text)
    if screen := _screen_of(stream):
        return "\n".join(part for line in text.split("\n") for part in screen.wrapped(line))
    return text


def _screen_of(stream: TextIO | None, color: bool = False) -> "Screen | None":
    if not (stream and stream.isatty()):
        return None
    from tensorbench.report.render.screen import Screen

    return Screen.of(stream, color)

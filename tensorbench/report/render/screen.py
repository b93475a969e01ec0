"""What a terminal can show. rich measures, wraps and colors the text for it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TextIO

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.style import Style
from rich.text import Text

from tensorbench.report.text import printable

NARROWEST = 40
"""A narrower terminal has no room for a label beside a time, so it is left to wrap the lines."""

_STYLES = {
    "green": ("best", "tie", "faster"),
    "red": ("wrong", "failed", "slower"),
    "yellow": ("skipped", "pending", "warning"),
    "bold": ("bold",),
    "dim": ("faint",),
}
_LOOKS = {style: Style.parse(look) for look, styles in _STYLES.items() for style in styles}
_IN_ASCII = str.maketrans({"µ": "u", "─": "-", "━": "#", "…": "*"})
_PART_END = re.compile(r"(?<=[/,])(?=.)")
_INDENTATION = re.compile(r" *(- )?")


def look_of(style: str) -> Style:
    """Return how a terminal shows a cell or a line that has this style."""
    return _LOOKS.get(style, Style.null())


@dataclass(frozen=True)
class Screen:
    """A terminal's width, and whether it has colors and characters beyond ASCII."""

    width: int
    color: bool = False
    encoding: str = "utf-8"

    @classmethod
    def of(cls, terminal: TextIO, color: bool = False) -> Self:
        """Describe a terminal. It has colors if it says so, or if `color` asks for them."""
        console = Console(file=terminal)
        has_colors = bool(console.color_system) and not console.no_color
        return cls(max(console.width, NARROWEST), color or has_colors, console.encoding)

    def resized(self, width: int) -> Self:
        return replace(self, width=max(width, NARROWEST))

    def shown(self, text: str) -> str:
        """Return the text as it will appear, so that its width can be measured."""
        if not self.encoding.startswith("utf"):
            text = text.translate(_IN_ASCII)
        return printable(text).encode(self.encoding, "backslashreplace").decode(self.encoding)

    def styled(self, text: str, style: str) -> str:
        return self._colored(text, look_of(style))

    def lines(self, drawing: RenderableType) -> list[str]:
        """Return the lines that rich makes of a drawing, without blanks at their ends."""
        return [
            "".join(self._colored(part.text, part.style) for part in line).rstrip()
            for line in self._console.render_lines(drawing, pad=False)
        ]

    def wrapped(self, text: str, style: str = "") -> list[str]:
        """Break a line to fit. The later lines of an indented one start under its first word."""
        text = self.shown(text)
        found = _INDENTATION.match(text)
        indent = min(found.end() if found else 0, self.width // 2)
        first, *later = self.folded(text[indent:], self.width - indent)
        lines = [text[:indent] + first, *(" " * indent + line for line in later)]
        return [self.styled(line, style) for line in lines]

    def folded(self, text: str, width: int) -> list[str]:
        """Break a text into lines of at most `width` columns.

        rich breaks only at blanks, so a word that is too long gets marked blanks between its parts.
        """
        spaced = re.sub(rf"\S{{{width + 1},}}", lambda word: _PART_END.sub("\0 ", word[0]), text)
        lines = Text(spaced).wrap(self._console, width)
        return [re.sub("\0 ?", "", line.plain).rstrip() for line in lines]

    def shortened(self, text: str, width: int) -> str:
        """Cut the middle out of a text that is too wide, since names differ at both ends."""
        text = self.shown(text)
        if cell_len(text) <= width:
            return text
        start, end = text[: width // 3], text[width // 3 :][-width:]
        while end and cell_len(start + end) >= width:
            end = end[1:]
        return start + self.shown("…") + end

    def _colored(self, text: str, look: Style | None) -> str:
        return look.render(text) if self.color and look and text.strip() else text

    @cached_property
    def _console(self) -> Console:
        return Console(width=self.width, force_jupyter=False)

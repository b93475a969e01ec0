"""What a terminal can show, and text that is wrapped to it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self, TextIO

from tensorbench.report.text import colored, printable

NARROWEST = 40
"""In a narrower terminal, lines are left to wrap."""

_IN_ASCII = str.maketrans({"µ": "u", "─": "-", "━": "#", "…": "*"})
_LEAD = re.compile(r" *(- )?")


@dataclass(frozen=True)
class Screen:
    width: int
    color: bool = False
    encoding: str = "utf-8"

    @classmethod
    def of(cls, stream: TextIO | None, color: bool = False) -> Self | None:
        """None for a pipe or a file. A terminal has colors unless it says otherwise."""
        if not (stream and stream.isatty()):
            return None
        from rich.console import Console  # Only a terminal should pay for importing it.

        console = Console(file=stream)
        has_colors = bool(console.color_system) and not console.no_color
        return cls(max(console.width, NARROWEST), color or has_colors, console.encoding)

    def resized(self, width: int) -> Self:
        return replace(self, width=max(width, NARROWEST))

    def shown(self, text: str) -> str:
        """As it will appear, so that its width can be measured."""
        if not self.encoding.startswith("utf"):
            text = text.translate(_IN_ASCII)
        return printable(text).encode(self.encoding, "backslashreplace").decode(self.encoding)

    def styled(self, text: str, style: str) -> str:
        return colored(text, style) if self.color and text.strip() else text

    def wrapped(self, text: str, hang: int | None = None, style: str = "") -> list[str]:
        """Later lines hang under the first one's text, or else `hang` columns in."""
        text = self.shown(text)
        if hang is None:
            hang = len(lead[0]) if (lead := _LEAD.match(text)) else 0
        hang = min(hang, self.width * 3 // 5)
        first, *later = folded(text[hang:], self.width - hang)
        lines = [text[:hang] + first, *(" " * hang + line for line in later)]
        return [self.styled(line, style) for line in lines]

    def flowed(self, items: Iterable[str], indent: int = 0, style: str = "") -> list[str]:
        """As many to a line as fit, and each whole unless it is longer than a line."""
        lines: list[str] = []
        for item in map(self.shown, items):
            if lines and width_of(f"{lines[-1]}  {item}".rstrip()) <= self.width:
                lines[-1] += f"  {item}"
            else:
                lines.append(" " * indent + item)
        return [part for line in lines for part in self.wrapped(line.rstrip(), style=style)]

    def paragraphs(self, text: str) -> str:
        """Each of its lines wrapped."""
        return "\n".join(part for line in text.split("\n") for part in self.wrapped(line))

    def shortened(self, text: str, width: int) -> str:
        """Without its middle, since names differ at both ends."""
        text = self.shown(text)
        if width_of(text) <= width:
            return text
        start, end = text[: width // 3], text[width // 3 :][-width:]
        while width_of(start + end) >= width:
            end = end[1:]
        return start + self.shown("…") + end


def width_of(text: str) -> int:
    """In columns, of which an East Asian character takes two, and an accent none."""
    if text.isascii():
        return len(text)
    spacing = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(c) in ("W", "F") else 1 for c in spacing)


def folded(text: str, width: int) -> list[str]:
    """Lines of at most `width` columns, broken at blanks where that is enough."""
    if width_of(text) <= width:
        return [text]
    lines = [""]
    for piece in _pieces(text, width):
        if lines[-1].strip() and width_of(lines[-1] + piece) > width:
            lines.append("")
        lines[-1] += piece if lines[-1] else piece.lstrip()
    return lines


def _pieces(text: str, width: int) -> Iterator[str]:
    """Words with the blanks before them. Too long a word is cut after punctuation, or anywhere."""
    for word in re.findall(r" *[^ ]+", text):
        if width_of(word.lstrip()) <= width:
            yield word
            continue
        for part in re.findall(r"[^/,_]+[/,_]?|.", word):
            yield from [part] if width_of(part) <= width else part

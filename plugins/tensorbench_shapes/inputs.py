"""These helpers read the user's files and numbers, and report what is wrong with them.

The limits here and in the readers are judgements: each is far above any real input, and low enough
that a wrong file gets an error within seconds, where it would otherwise fill the memory.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_BYTES = 16 * 2**20

MAX_DIGITS = 18
"""Every number of this many digits fits in a signed 64-bit integer."""

SHOWN_CHARACTERS = 250
"""A message that quotes a long input keeps this much of each end, which is about three lines."""


def read_text(path: str | Path) -> str:
    """Return the text of a UTF-8 file, with Unix line endings. Raise ValueError otherwise."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(error.strerror) from None
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // 2**20} MiB")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line}: not UTF-8 text; save the file as UTF-8") from None


def parse_integer(text: str) -> int:
    """Return the integer that the text spells, which may be negative."""
    digits = text.strip().removeprefix("-")
    if not digits.isdecimal():
        raise ValueError("expected a whole number")
    if len(digits) > MAX_DIGITS:
        raise ValueError(f"a number has {len(digits)} digits; the limit is {MAX_DIGITS}")
    return int(text)


def warn(source: object, message: str) -> None:
    """Print a warning about a source, such as a file."""
    print(f"warning: {source}: {message}", file=sys.stderr)


@contextmanager
def error_context(place: object) -> Iterator[None]:
    """Put a file, line or label in front of the message of any ValueError."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{_shortened(place)}: {_shortened(error)}") from None


def _shortened(part: object) -> str:
    text = str(part)
    if len(text) <= 2 * SHOWN_CHARACTERS:
        return text
    return f"{text[:SHOWN_CHARACTERS]} ... {text[-SHOWN_CHARACTERS:]}"

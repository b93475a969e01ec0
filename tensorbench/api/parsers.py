"""Functions for `Option.parse`. Each takes the text, and raises ValueError if it is bad."""

import math
import os
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from os import PathLike
from pathlib import Path
from typing import Any

__all__ = ["count", "non_negative", "one_of", "positive", "seconds_or_off"]

MAX_COUNT = 2**63 - 1
"""The largest signed 64-bit integer, which is what native code takes for a count."""

MAX_ROUNDS = 10_000
"""Each round starts processes, so more would take hours for one case and is surely a slip."""

MAX_THREADS = 4096
"""This is far more threads than a machine has cores, so more is surely a slip."""

SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "": 1}

STREAMS = ("stdout", "stderr")
_STREAM_NAMES = {"-": "stdout", "/dev/stdout": "stdout", "/dev/stderr": "stderr"}
_STREAM_KINDS = (stat.S_IFIFO, stat.S_IFCHR)


def one_of(meanings: Mapping[str, object]) -> Callable[[str], Any]:
    """Return a parser that takes these words, and gives what they mean."""

    def parse(text: str) -> object:
        if text not in meanings:
            raise ValueError(f"expected one of {', '.join(meanings)}")
        return meanings[text]

    return parse


def count(text: str) -> int:
    """Parse a whole number of at least 1."""
    return count_up_to(MAX_COUNT, text)


def count_up_to(limit: int, text: str) -> int:
    """Parse a whole number from 1 to the limit."""
    # Decimal, because int refuses thousands of digits in words of its own.
    if not text.strip().isdecimal() or Decimal(text) < 1:
        raise ValueError("expected a whole number of at least 1")
    if Decimal(text) > limit:
        raise ValueError(f"the limit is {limit}")
    return int(text)


def rounds(text: str) -> int:
    """Parse a number of rounds."""
    return count_up_to(MAX_ROUNDS, text)


def non_negative(text: str) -> float:
    """Parse a finite number of at least 0."""
    if not 0 <= _number(text) < math.inf:
        raise ValueError("expected a number that is not negative")
    return float(text)


def positive(text: str) -> float:
    """Parse a finite number above 0."""
    if not 0 < _number(text) < math.inf:
        raise ValueError("expected a number above 0")
    return float(text)


def duration(text: str) -> float:
    """Parse `90`, `90s`, `1.5m` or `2h` into seconds."""
    unit = next(unit for unit in SECONDS if text.endswith(unit))
    with suppress(ValueError):
        if (seconds := positive(text.removesuffix(unit)) * SECONDS[unit]) < math.inf:
            return seconds
    raise ValueError("expected a time above 0, such as 90s, 5m or 1h")


def fraction(text: str) -> float:
    """Parse a number from 0 to 1."""
    if not 0 <= _number(text) <= 1:
        raise ValueError("expected a number from 0 to 1")
    return float(text)


def percent(text: str) -> float:
    """Parse `5` or `5%` into 0.05."""
    return non_negative(text.strip().removesuffix("%")) / 100


def seconds_or_off(text: str) -> float:
    """Parse seconds, or -1 for no limit."""
    return -1.0 if _number(text) == -1 else non_negative(text)


def destination(text: str) -> str:
    """Parse where an export goes: a file, `stdout` or `stderr`."""
    if not text or text.endswith("/"):
        raise ValueError("expected a file, stdout or stderr")
    return _STREAM_NAMES.get(text, text)


def file(text: str) -> Path:
    """Parse the path of a file that can be replaced, which a stream cannot."""
    if destination(text) in STREAMS or is_stream(text):
        raise ValueError("expected a file, and not a stream")
    return Path(text)


def is_stream(path: str | PathLike[str]) -> bool:
    """Return whether a path is a pipe or a device, which is written to and never replaced."""
    return os.path.exists(path) and stat.S_IFMT(os.stat(path).st_mode) in _STREAM_KINDS


def folder(text: str) -> Path:
    """Parse the path of a folder."""
    if not text:
        raise ValueError("expected a folder")
    return Path(text)


def words(text: str) -> tuple[str, ...]:
    """Parse a comma-separated list, and drop its repeats."""
    items = [item.strip() for item in text.split(",")]
    if not all(items):
        raise ValueError("expected values separated by commas")
    return tuple(dict.fromkeys(items))


def key_and_value(text: str) -> tuple[str, str]:
    """Parse `KEY=VALUE`. Dashes before the key are dropped."""
    key, equals, value = text.partition("=")
    if not (equals and key.strip("- ")):
        raise ValueError("expected KEY=VALUE")
    if not text.isprintable():
        raise ValueError("expected one line, without control characters")
    return key.strip("- "), value


def thread_counts(text: str) -> tuple[int, ...]:
    """Parse a comma-separated list of thread counts, and sort it."""
    return tuple(sorted({count_up_to(MAX_THREADS, item) for item in words(text)}))


def indices(text: str) -> tuple[int, ...] | None:
    """Parse `0`, `0,1` or `[0,1]`. The word `all` gives None."""
    text = text.strip()
    if text == "all":
        return None
    items = words(text[1:-1] if text.startswith("[") and text.endswith("]") else text)
    if not all(item.isdecimal() for item in items):
        raise ValueError("expected 'all', or device numbers such as 0,1")
    return tuple(sorted(set(map(int, items))))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError("expected a number") from None

"""Numbers and lists as text, the same in every report."""

import math
import re
from collections.abc import Mapping, Sequence

_COLOR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""Matches control characters, those that reverse the text after them, and undecodable bytes."""


def printable(text: str) -> str:
    """Return one line that cannot steer a terminal: colors are dropped, controls spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], _COLOR_CODE.sub("", text))


def printable_lines(text: str) -> str:
    """Return the text with each of its lines made printable."""
    return "\n".join(printable(line.expandtabs()) for line in re.split(r"\r?\n", text))


def single_spaced(text: str) -> str:
    """Return the text with a single blank in place of each run of white space."""
    return " ".join(text.split())


def number_text(value: float | None, digits: int, grouped: bool = True) -> str:
    """Return every whole digit of a number, and decimals up to `digits` significant ones.

    If `grouped`, commas set off the thousands.
    """
    if value is None:
        return ""
    if 0 < abs(value) < 0.0001:
        return f"{value:.{digits}g}"
    whole_digits = math.floor(math.log10(abs(value))) + 1 if 0 < abs(value) < math.inf else 1
    return f"{value:{',' if grouped else ''}.{max(digits - whole_digits, 0)}f}"


def ratio_text(ratio: float) -> str:
    """Return a ratio such as `1.50x`. It keeps two digits, so that 0.004 is not shown as 0.00."""
    if not 0.1 <= ratio < 1e6:
        return f"{ratio:.2g}x"
    return f"{ratio:.{2 if ratio < 9.995 else 1 if ratio < 99.95 else 0}f}x"


def sections(*parts: Sequence[str]) -> str:
    """Join groups of lines, with an empty line between the groups that have any."""
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def joined(*parts: str) -> str:
    """Join the parts that are not empty with commas."""
    return ", ".join(filter(None, parts))


def listed(parts: Sequence[str]) -> str:
    """Return a list as a sentence has it, such as `a, b, and c`."""
    *first, last = parts
    return f"{', '.join(first)}{',' if len(first) > 1 else ''} and {last}" if first else last


def counted(number: int, noun: str) -> str:
    """Return a count with its noun, such as `1 case` or `2 cases`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(counts: Mapping[str, int]) -> str:
    """Return a count of cases by kind, such as `3 cases: 2 ok, 1 wrong.`"""
    total = sum(counts.values())
    parts = ", ".join(f"{number} {what}" for what, number in counts.items() if number)
    return f"{total} case{'' if total == 1 else 's'}{': ' if parts else ''}{parts}."


def share_text(share: float) -> str:
    """Return a share as a whole percentage, or with its first digit if it is under 1%."""
    decimals = max(0, -math.floor(math.log10(100 * share))) if share > 0 else 0
    return f"{share:.{decimals}%}"

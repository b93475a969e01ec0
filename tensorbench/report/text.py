"""Numbers and lists as text, the same in every report."""

import math
import re
from collections.abc import Mapping, Sequence

RED, GREEN, YELLOW, PLAIN = "\x1b[31m", "\x1b[32m", "\x1b[33m", "\x1b[0m"
COLORS = {"wrong": RED, "failed": RED, "skipped": YELLOW, "pending": YELLOW, "best": GREEN}
COLORS |= {"tie": GREEN, "faster": GREEN, "slower": RED}
COLORS |= {"warning": YELLOW, "bold": "\x1b[1m", "faint": "\x1b[2m"}

_TIMES = (("s", 1e9), ("ms", 1e6), ("µs", 1e3))
_COLOR_CODE = re.compile(r"\x1b\[[0-9;]*m")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
"""With those that reverse the text after them, and bytes that were not UTF-8."""


def printable(text: str) -> str:
    """One line that cannot steer a terminal: colors are dropped, and other controls spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], _COLOR_CODE.sub("", text))


def printable_lines(text: str) -> str:
    return "\n".join(printable(line.expandtabs()) for line in re.split(r"\r?\n", text))


def colored(line: str, outcome: str) -> str:
    return f"{COLORS[outcome]}{line}{PLAIN}" if outcome in COLORS else line


def significant(value: float | None, digits: int, grouped: bool = False) -> str:
    """Every whole digit, and decimals up to `digits` significant ones."""
    if value is None:
        return ""
    whole_digits = math.floor(math.log10(abs(value))) + 1 if 0 < abs(value) < math.inf else 1
    decimals = min(max(digits - whole_digits, 0), 5)
    return f"{value:{',' if grouped else ''}.{decimals}f}"


def number_text(value: float | None, digits: int, grouped: bool = True) -> str:
    """Return every whole digit of a number, and decimals up to `digits` significant ones."""
    if value is not None and 0 < abs(value) < 0.001:
        return f"{value:.{digits}g}"
    return significant(value, digits, grouped)


def duration(ns: float) -> str:
    """Such as `250 ns` or `1.5 ms`."""
    number, unit = in_own_unit(ns)
    return f"{number:g} {unit}"


def in_own_unit(ns: float) -> tuple[float, str]:
    """A time to four digits, in the largest unit of which it is at least one."""
    rounded = float(f"{ns:.4g}")
    unit, size = next((pair for pair in _TIMES if rounded >= pair[1]), ("ns", 1))
    return rounded / size, unit


def ratio_text(ratio: float) -> str:
    """Return a ratio such as `1.50x`. It keeps two digits, so that 0.004 is not shown as 0.00."""
    if not 0.1 <= ratio < 1e6:
        return f"{ratio:.2g}x"
    return f"{ratio:.{2 if ratio < 9.995 else 1 if ratio < 99.95 else 0}f}x"


def sections(*parts: Sequence[str]) -> str:
    """With an empty line between those that have any lines."""
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def listed(parts: Sequence[str]) -> str:
    *first, last = parts
    return f"{', '.join(first)}{',' if len(first) > 1 else ''} and {last}" if first else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(counts: Mapping[str, int]) -> str:
    total = sum(counts.values())
    parts = ", ".join(f"{number} {what}" for what, number in counts.items() if number)
    return f"{total} case{'' if total == 1 else 's'}{': ' if parts else ''}{parts}."

"""The exceptions that decide a case's status or the command's exit status."""

from collections.abc import Sequence
from typing import NamedTuple

NEVER_RUNS = "so a call does not run its body; use a plain function that does all the work"
"""The end of the message that refuses an async function or a generator."""

LONGEST_MESSAGE = 400
"""How many characters of an exception's message are kept, which is about five lines."""


class Unsupported(Exception):
    """Raised by a problem or an implementation to skip a case. The message says why."""


class Mismatch(NamedTuple):
    """An element of the output that is further from the reference than its bound."""

    place: tuple[int, ...]
    value: float
    expected: float
    bound: float


class WrongResult(Exception):
    """The kernel failed a check. The message says where and by how much."""

    def __init__(self, message: str, worst: Sequence[Mismatch] = ()) -> None:
        super().__init__(message)
        self.worst = tuple(worst)


class UsageError(ValueError):
    """The arguments or the input are bad. The user gets one line, and exit status 2."""


def one_line(error: BaseException) -> str:
    """Describe an unexpected exception, with its type, briefly enough for a footnote."""
    message = " ".join(str(error).split())
    kind = type(error).__name__
    return f"{kind}: {message[:LONGEST_MESSAGE]}" if message else kind

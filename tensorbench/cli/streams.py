"""Writes to a standard output that may be closed, full or ASCII, without a traceback."""

import io
import os
import sys
from typing import TextIO

from tensorbench.api import UsageError


def prepare() -> None:
    """Make both streams exist, and make standard output escape what it cannot encode."""
    # A closed stream's number must stay taken, or the next file to be opened would get it.
    if sys.stderr is None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if sys.stdout is None:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 1)  # A write fails, and is not lost in silence.
        sys.stdout = os.fdopen(1, "w")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def show(text: str, stream: TextIO | None = None) -> None:
    """Print the text at once. A reader that has gone raises BrokenPipeError."""
    try:
        print(text, end="", file=stream, flush=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write to standard output: {error.strerror}") from None


def drop_unwritten() -> None:
    """Give up output that could not be written, on which Python would fail again at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

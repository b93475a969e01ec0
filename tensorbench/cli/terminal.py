"""Standard error and signals, which belong to the command and not to the Python functions."""

import io
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any, TextIO, cast

from tensorbench.api import Options
from tensorbench.report.render.layout import fitted

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

log = logging.getLogger("tensorbench")


class _Stderr(logging.Handler):
    """Prints each message on whatever standard error is at that moment."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno == logging.WARNING else ""
        print(fitted(prefix + record.getMessage(), sys.stderr), file=sys.stderr, flush=True)


class _ClosableStream:
    """A stream whose reader may go, as a closed terminal or `head` does, and cost no results."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
        return len(text)


@contextmanager
def showing_messages() -> Iterator[None]:
    """Print the package's log on standard error."""
    log.addHandler(handler := _Stderr())
    log.propagate = False  # A plugin may have set up logging of its own.
    try:
        # After `2>&-` there is none.
        with redirect_stderr(cast(TextIO, _ClosableStream(sys.stderr or io.StringIO()))):
            yield
    finally:
        log.removeHandler(handler)
        log.propagate = True


@contextmanager
def handling_signals(options: Options) -> Iterator[None]:
    """Show progress, treat a polite kill as Ctrl-C, and let no second one cut a save short."""

    def stop(*_: object) -> None:
        for number in heeded:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    heeded = [number for number in STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    before = {number: signal.signal(number, stop) for number in heeded}
    log.setLevel(logging.WARNING if options["quiet"] else logging.INFO)
    try:
        yield
    finally:
        log.setLevel(logging.NOTSET)
        for number, handler in before.items():
            signal.signal(number, handler)

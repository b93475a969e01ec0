"""Progress on standard error: on a terminal the latest rows and the time left, or else a log."""

import logging
import sys
import time
from collections.abc import Sequence
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from tensorbench.api import Options
from tensorbench.report.render.layout import Layout
from tensorbench.report.render.live import LiveRows, log_line, status_line
from tensorbench.report.render.screen import Screen
from tensorbench.report.text import printable, printable_lines
from tensorbench.results.record import Record

LONG_RUN = 60
"""From this many expected seconds, a log gets rows too."""

MOST_LINES, LINES_SPARED = 20, 7
"""The rows leave room for the lines about the machine."""

log = logging.getLogger(__name__)


class ProgressDisplay:
    def __init__(self, records: Sequence[Record], rounds: int, options: Options) -> None:
        self._layout = layout = Layout.of(sys.stderr, options)
        self._rounds, self._began = rounds, time.monotonic()
        self._round = self._case = ""
        self._is_long: bool | None = None
        self._rows = LiveRows(records, layout.units)
        self._shown: list[str] = []
        self._console = console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        # No refresh thread: it would take a core from the case that is being timed.
        live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
        redraws = layout.screen and console.is_interactive and not options["quiet"]
        self._live = live if redraws else None

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def started(self, name: str, round_index: int) -> None:
        planned = f" of {self._rounds}" if round_index < self._rounds else ", for noisy cases"
        which = f"round {round_index + 1}{planned}"
        if not self._live and which != self._round:
            log.info(which)
        self._round, self._case = which, name

    def ended(self, record: Record) -> None:
        self._rows.update(record)
        first_or_last = len(record.rounds) == 1 or (record.rounds and not record.unfinished)
        if self._is_long and first_or_last and not self._live:
            log.info(printable(log_line(record, self._layout.units)))

    def say(self, text: str) -> None:
        """Print lines that stay, above the rows."""
        lines = self._layout.prose(printable_lines(text).split("\n"))
        self._console.print("\n".join(lines), soft_wrap=True)

    def refresh(self, seconds_left: float) -> None:
        if self._is_long is None:
            self._is_long = seconds_left >= LONG_RUN
        if self._live and self._layout.screen:
            lines = self._lines(self._layout.screen, seconds_left)
            if lines != self._shown:
                self._live.update(Text.from_ansi("\n".join(lines), no_wrap=True), refresh=True)
            self._shown = lines

    def _lines(self, screen: Screen, seconds_left: float) -> list[str]:
        width, height = self._console.size  # As it is now.
        screen = screen.resized(width)
        rows = self._rows.lines(screen, min(height - LINES_SPARED, MOST_LINES))
        passed = time.monotonic() - self._began
        share = passed / (passed + seconds_left) if seconds_left else 1
        return [*rows, status_line(screen, share, seconds_left, self._round, self._case)]

"""Progress on standard error: on a terminal the latest rows and the time left, or else a log."""

import logging
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from tensorbench.api import Metric, Options
from tensorbench.report.render.layout import Layout, fitted
from tensorbench.report.text import counted, printable
from tensorbench.report.units import Units
from tensorbench.results.record import Record

if TYPE_CHECKING:
    from tensorbench.report.render.live import LiveArea

LONG_RUN = 60
"""From this many expected seconds a log gets rows too, since a silent minute looks like a hang."""

log = logging.getLogger(__name__)


class ProgressDisplay:
    """Shows how a run is going, for as long as it is entered."""

    def __init__(
        self, cases: Sequence[Record], rounds: int, options: Options, metrics: Iterable[Metric] = ()
    ) -> None:
        layout = Layout.of(sys.stderr, options)
        self._units, self._rounds, self._began = layout.units, rounds, time.monotonic()
        self._round = self._case = ""
        self._tally = _Tally(cases) if any(case.baseline for case in cases) else None
        self._is_long: bool | None = None
        self._area: LiveArea | None = None
        if layout.screen and not options["quiet"]:
            from tensorbench.report.render import live  # A log need not import rich.

            area = live.LiveArea(live.LiveRows(cases, layout.units, metrics), layout.screen)
            self._area = area if area.console.is_interactive else None

    def __enter__(self) -> Self:
        if self._area:
            self._area.live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._area:
            self._area.live.stop()

    def started(self, name: str, round_index: int) -> None:
        if self._tally:
            self._round, self._case = str(self._tally), name
            return
        planned = f" of {self._rounds}" if round_index < self._rounds else ", for noisy cases"
        which = f"round {round_index + 1}{planned}"
        if not self._area and which != self._round:
            log.info(which)
        self._round, self._case = which, name

    def ended(self, case: Record) -> None:
        first_or_last = len(case.rounds) == 1 or (case.rounds and not case.unfinished)
        if self._tally:
            self._tally.waiting.discard(case.name)
            self._round = str(self._tally)
        if self._area:
            self._area.update(case)
        elif self._is_long and first_or_last:
            tally = f" ({self._tally})" if self._tally else ""
            log.info(printable(_log_line(case, self._units) + tally))

    def say(self, text: str) -> None:
        """Print lines that stay, above the rows."""
        # While the rows are shown, rich stands in for standard error and draws them again below.
        print(fitted(text, sys.stderr), file=sys.stderr, flush=True)

    def refresh(self, seconds_left: float) -> None:
        if self._is_long is None:
            self._is_long = seconds_left >= LONG_RUN
        if self._area:
            passed = time.monotonic() - self._began
            share = passed / (passed + seconds_left) if seconds_left else 1
            self._area.refresh(share, seconds_left, self._round, self._case)


class _Tally:
    """Counts the solutions that have been judged, or the problems if there are none."""

    def __init__(self, cases: Sequence[Record]) -> None:
        solutions = [case for case in cases if case.backend != case.baseline]
        self._noun, self._total = "solution" if solutions else "problem", len(solutions or cases)
        self.waiting = {case.name for case in solutions or cases if case.status == "pending"}

    def __str__(self) -> str:
        return f"{self._total - len(self.waiting):,} of {counted(self._total, self._noun)} done"


def _log_line(case: Record, units: Units) -> str:
    """Return a timed case as a line for a log, in which nothing can be redrawn."""
    time = units.time(case.ns_per_op).text + ("" if units.auto else " ns/op")
    state = f" (provisional: round {len(case.rounds)} of {case.rounds_planned})"
    return f"{case.name}: {time}{state if case.unfinished else ''}"

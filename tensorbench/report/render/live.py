"""What a terminal shows while a run goes on: the latest rows, and how far the run has come."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

from rich.cells import cell_len
from rich.console import Console
from rich.live import Live
from rich.text import Text

from tensorbench.analysis.axes import named_axes
from tensorbench.api import Metric
from tensorbench.report.render.screen import Screen
from tensorbench.report.render.terminal import Grid
from tensorbench.report.table import columns, labels
from tensorbench.report.table.model import Cell, Column
from tensorbench.report.units import Units
from tensorbench.results.record import Record, grouped

PROVISIONAL = "~"
LEGEND = f"{PROVISIONAL} is not final yet"

NUMBER_WIDTH = len("~1,000,000,000")
"""Every time gets room for a second, so that the column does not move as rows come."""

BAR_WIDTH = 10
"""A short bar leaves the line to the name of the case."""

MOST_LINES = 20
"""More rows would cost the cases that are being timed more processor time, and show little more."""

LINES_SPARED = 7
"""The rows leave this many lines for the command and the description of the machine."""


class LiveRows:
    """The cases that were measured last, each as it now stands."""

    def __init__(
        self, planned: Sequence[Record], units: Units, metrics: Iterable[Metric] = ()
    ) -> None:
        self._names: dict[str, str] = {}
        for cases in grouped(planned, lambda case: case.benchmark).values():
            axes = named_axes(cases)
            self._names |= {case.name: labels.full_name(case, axes) for case in cases}
        self._longest_name = max(map(cell_len, [LEGEND, *self._names.values()]))
        _, self._time, *rates, _ = columns.basic(units)
        self._optional = [*rates, *columns.of_figures(metrics, units)]
        self._cases: dict[str, Record] = {}

    def update(self, case: Record) -> None:
        """Give a case a row once it has a time. It keeps the row to show a later round's fault."""
        if self._cases.pop(case.name, None) or case.rounds:
            self._cases[case.name] = case

    def lines(self, screen: Screen, height: int) -> list[str]:
        """Return at most `height` lines, with the newest case last."""
        if not self._cases or height < 2:
            return []
        cases = list(self._cases.values())[1 - height :]
        width = min(self._longest_name, screen.width // 2)
        legend = LEGEND if any(case.unfinished for case in cases) else ""
        names = (screen.shortened(self._names[case.name], width) for case in cases)
        rounds = [Cell(f"{len(c.rounds)}/{c.rounds_planned}" if c.rounds else "") for c in cases]
        times = self._time._replace(cell=self._time_so_far).of(cases)
        table = [
            Column.of_text(legend.ljust(width), names, label=True),
            Column("round", rounds, rank=1),
            replace(times, heading=times.heading.rjust(NUMBER_WIDTH)),
            *(column.of(cases) for column in self._optional),
        ]
        return Grid(table, screen, folded=screen.width).lines(range(len(cases)))[-height:]

    def _time_so_far(self, case: Record) -> Cell:
        cell = self._time.cell(case)
        return cell._replace(text=PROVISIONAL + cell.text) if case.unfinished else cell


def status_line(screen: Screen, share: float, seconds_left: float, which: str, case: str) -> str:
    """Return a bar that is filled to `share`, the time left, and the round and case under way."""
    filled = round(share * BAR_WIDTH)
    done, to_do = screen.shown("━" * filled), screen.shown("─" * (BAR_WIDTH - filled))
    clock = str(timedelta(seconds=round(seconds_left))).removeprefix("0:")
    words, doing = f" {clock} left", f", {which}: "
    room = screen.width - BAR_WIDTH - len(words + doing)
    if case and room > BAR_WIDTH:
        words += doing + screen.shortened(case, room)
    elif not case:
        words += ", starting"
    return screen.styled(done, "best") + screen.styled(to_do, "faint") + words


class LiveArea:
    """The lines at the bottom of standard error's terminal, which are redrawn and then erased."""

    def __init__(self, rows: LiveRows, screen: Screen) -> None:
        self._rows, self._screen = rows, screen
        self.console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        # It has no refresh thread, which would take a core from the case that is being timed.
        self.live = Live(
            console=self.console, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._drawn_rows: list[str] = []
        self._drawn_for: object = None
        self._shown: list[str] = []

    def update(self, case: Record) -> None:
        self._rows.update(case)
        self._drawn_for = None

    def refresh(self, share: float, seconds_left: float, which: str, case: str) -> None:
        """Redraw it at the terminal's present size. The arguments are those of `status_line`."""
        width, height = size = self.console.size
        screen = self._screen.resized(width)
        if size != self._drawn_for:
            self._drawn_rows = self._rows.lines(screen, min(height - LINES_SPARED, MOST_LINES))
            self._drawn_for = size
        lines = [*self._drawn_rows, status_line(screen, share, seconds_left, which, case)]
        if lines != self._shown:
            self.live.update(Text.from_ansi("\n".join(lines), no_wrap=True), refresh=True)
        self._shown = lines

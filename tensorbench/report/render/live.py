"""What is shown while a run goes on: the latest rows, and how far it has come."""

from collections.abc import Sequence
from datetime import timedelta

from tensorbench.report.render.screen import Screen, width_of
from tensorbench.report.table import labels
from tensorbench.report.table.columns import GFLOPS
from tensorbench.report.units import Units
from tensorbench.results.record import Record, grouped

PROVISIONAL = "~"

_WIDTHS = (15, 10, 8, 6)
"""Of the columns after the name. They are fixed, so that no number moves as rows come."""

_NARROWEST_NAME = 30
_BAR = 10


class LiveRows:
    """The cases that were measured last, each as it now stands."""

    def __init__(self, planned: Sequence[Record], units: Units) -> None:
        self._names: dict[str, str] = {}
        for records in grouped(planned, lambda record: record.benchmark).values():
            axes = labels.named_axes(records)
            self._names |= {record.name: labels.full_name(record, axes) for record in records}
        self._longest_name = max(map(width_of, self._names.values()), default=0)
        self._units = units
        self._records: dict[str, Record] = {}

    def update(self, record: Record) -> None:
        """A case has a row once it has a time, and keeps it to show a later round's fault."""
        if self._records.pop(record.name, None) or record.rounds:
            self._records[record.name] = record

    def lines(self, screen: Screen, height: int) -> list[str]:
        """At most `height`, the newest last."""
        if not self._records or height < 2:
            return []
        records = list(self._records.values())[1 - height :]
        rows = []
        for record in records:
            row = self._row(screen, self._names[record.name], self._cells(record))
            rows.append([screen.styled(line, record.status) for line in row])
        while sum(map(len, rows)) >= height:
            del rows[0]
        legend = f"{PROVISIONAL} is provisional" if any(r.unfinished for r in records) else ""
        headings = [self._units.time_heading, self._units.bandwidth_heading, GFLOPS, "round"]
        (heading,) = self._row(screen, legend, headings)
        return [screen.styled(heading, "faint"), *(line for row in rows for line in row)]

    def _cells(self, record: Record) -> list[str]:
        if record.status != "ok":
            return [record.status, "", "", ""]
        units = self._units
        return [
            (PROVISIONAL if record.unfinished else "") + units.time(record.ns_per_op),
            units.bandwidth(record.mib_per_second),
            units.number(record.gflops_per_second, 3),
            f"{len(record.rounds)}/{record.rounds_planned}",
        ]

    def _row(self, screen: Screen, name: str, cells: Sequence[str]) -> list[str]:
        """A name that leaves no room for its figures gets a line of its own."""
        widths = _WIDTHS if screen.width >= _NARROWEST_NAME + sum(_WIDTHS) else _WIDTHS[:1]
        columns = (f" {screen.shown(c)}".rjust(w) for c, w in zip(cells, widths, strict=False))
        end = min(max(self._longest_name, _NARROWEST_NAME) + sum(widths), screen.width)
        name, figures = screen.shortened(name, screen.width), "".join(columns).lstrip()[:end]
        room = end - width_of(name)
        if len(figures) < room:
            return [(name + figures.rjust(room)).rstrip()]
        return [name, figures.rjust(end).rstrip()]


def status_line(screen: Screen, share: float, seconds_left: float, which: str, case: str) -> str:
    """`share` is that of the time that has passed."""
    filled = round(share * _BAR)
    done, to_do = screen.shown("━" * filled), screen.shown("─" * (_BAR - filled))
    clock = str(timedelta(seconds=round(seconds_left))).removeprefix("0:")
    words, doing = f" {clock} left", f", {which}: "
    room = screen.width - _BAR - len(words + doing)
    if case and room > _BAR:
        words += doing + screen.shortened(case, room)
    elif not case:
        words += ", starting"
    return screen.styled(done, "best") + screen.styled(to_do, "faint") + words


def log_line(record: Record, units: Units) -> str:
    """A timed row for a log, in which nothing can be redrawn."""
    time = units.time(record.ns_per_op).rstrip() + ("" if units.auto else " ns/op")
    state = f" (provisional: round {len(record.rounds)} of {record.rounds_planned})"
    return f"{record.name}: {time}{state if record.unfinished else ''}"

"""Gives each series a colour, a marker and dashes, which are the same in every figure."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tensorbench.report.plot.model import DotPlot, Plot, Series
from tensorbench.results.record import Record

INK = "currentColor"
"""This is the colour of the text around a figure, so one drawing suits light and dark themes."""

COLORS = (
    "#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#94a4a2",
    "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd",
)  # fmt: skip
"""These are Petroff's ten colours, which readers with common colour blindness can tell apart."""

GUIDE_COLORS = (INK, "#8792a2")

DASHES: Sequence[Sequence[int]] = ((1, 0), (6, 3), (2, 2), (8, 3, 2, 3))
"""Each pattern gives the lengths of dashes and spaces in turn. The first is a solid line."""


class Marker(NamedTuple):
    """A shape, as an SVG path and as matplotlib's symbol for it."""

    path: str
    symbol: str


MARKERS = (
    Marker("M-1,0A1,1 0 1 0 1,0A1,1 0 1 0 -1,0Z", "o"),
    Marker("M-.9,-.9H.9V.9H-.9Z", "s"),
    Marker("M0,-1.25L1.25,0L0,1.25L-1.25,0Z", "D"),
    Marker("M0,-1.2L1.15,.9H-1.15Z", "^"),
    Marker("M0,1.2L1.15,-.9H-1.15Z", "v"),
    Marker("M1.2,0L-.9,1.15V-1.15Z", ">"),
    Marker("M-1.2,0L.9,1.15V-1.15Z", "<"),
)
NO_MARKER = Marker("M-3,0H3", "")


class Look(NamedTuple):
    """How one series or guide is drawn."""

    label: str
    color: str
    hollow: bool
    marker: Marker
    dashes: Sequence[int]

    @property
    def fill(self) -> str:
        return "transparent" if self.hollow else self.color

    @property
    def shape(self) -> str:
        return self.marker.path


class Palette:
    """Assigns a colour to each backend of some cases."""

    def __init__(self, cases: Iterable[Record]) -> None:
        # Those with a time come first, since the others are in few figures or none.
        ordered = sorted((not case.rounds, case.backend) for case in cases if case.backend)
        backends = dict.fromkeys(backend for _, backend in ordered)
        self._numbers = {backend: number for number, backend in enumerate(backends)}
        self.repeats = len({backend for untimed, backend in ordered if not untimed}) > len(COLORS)

    def looks(self, chart: Plot | DotPlot) -> Iterator[Look]:
        """Yield the look of each series of a chart, and then of each of its guides."""
        yield from map(self._look, chart.series)
        for number, guide in enumerate(chart.guides if isinstance(chart, Plot) else ()):
            if guide.backend:  # It is never solid, which would look like a measured line.
                color, patterns = self._look(guide).color, DASHES[1:]
            else:
                color, patterns = GUIDE_COLORS[number // len(DASHES) % len(GUIDE_COLORS)], DASHES
            yield Look(guide.label, color, True, NO_MARKER, patterns[number % len(patterns)])

    def _look(self, series: Series) -> Look:
        """Return a look whose marker backs up its colour, and is solid and hollow in turn."""
        number = self._numbers[series.backend] if series.backend else 0
        color = COLORS[number % len(COLORS)] if series.backend else INK
        pair, hollow = divmod(series.style, 2)
        marker, dashes = MARKERS[(number + pair) % len(MARKERS)], DASHES[series.style % len(DASHES)]
        return Look(series.label, color, bool(hollow), marker, dashes)

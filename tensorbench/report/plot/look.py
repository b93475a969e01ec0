"""The colour, mark and dashes of each series, the same in every figure."""

from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from tensorbench.report.page.content import Dots, Plot, Series
from tensorbench.report.page.rows import Row

INK = "currentColor"
"""That of the text around a figure, so that one drawing suits the light and the dark theme."""

COLORS = (
    "#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#94a4a2",
    "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd",
)  # fmt: skip
"""Petroff's ten, which readers with any common colour blindness can tell apart."""

SHAPES = (
    "M-1,0A1,1 0 1 0 1,0A1,1 0 1 0 -1,0Z",
    "M-.9,-.9H.9V.9H-.9Z",
    "M0,-1.25L1.25,0L0,1.25L-1.25,0Z",
    "M0,-1.2L1.15,.9H-1.15Z",
    "M0,1.2L1.15,-.9H-1.15Z",
    "M1.2,0L-.9,1.15V-1.15Z",
    "M-1.2,0L.9,1.15V-1.15Z",
)
"""SVG paths: a circle, a square, a diamond and four triangles."""

LINE = "M-3,0H3"
DASHES = ((1, 0), (6, 3), (2, 2), (8, 3, 2, 3))
GUIDE_COLORS = (INK, "#8792a2")


class Look(NamedTuple):
    label: str
    color: str
    fill: str
    shape: str
    dashes: Sequence[int]


class Palette:
    def __init__(self, rows: Sequence[Row]) -> None:
        backends = sorted({row.record.backend for row in rows if row.record.backend and row.ns})
        self._numbers = {backend: number for number, backend in enumerate(backends)}
        self.repeats = len(backends) > len(COLORS)

    def looks(self, chart: Plot | Dots) -> Iterator[Look]:
        """Of its series, and then of its guides."""
        yield from map(self._look, chart.series)
        guides = chart.guides if isinstance(chart, Plot) else ()
        for number, (guide, dashes) in enumerate(zip(guides, cycle(DASHES))):
            color = GUIDE_COLORS[number // len(DASHES) % len(GUIDE_COLORS)]
            color = self._look(guide).color if guide.backend else color
            yield Look(guide.label, color, "transparent", LINE, dashes)

    def _look(self, series: Series) -> Look:
        """Shape backs up the colour. A backend's series are solid and hollow in turn."""
        number = self._numbers[series.backend] if series.backend else 0
        color = COLORS[number % len(COLORS)] if series.backend else INK
        pair, hollow = divmod(series.stroke, 2)
        shape, dashes = SHAPES[(number + pair) % len(SHAPES)], DASHES[series.stroke % len(DASHES)]
        return Look(series.label, color, "transparent" if hollow else color, shape, dashes)

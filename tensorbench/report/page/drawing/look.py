"""Colours, marks and type, the same in every figure."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

from tensorbench.report.page.content import Series
from tensorbench.report.page.rows import Row

INK, MUTED, FAINT = "#1c2430", "#5b6573", "#e6e9ee"
TEXT_SIZE, TITLE_SIZE = 8, 9.5

COLORS = (
    "#3f90da", "#ffa90e", "#bd1f01", "#832db6", "#94a4a2",
    "#a96b59", "#e76300", "#b9ac70", "#717581", "#92dadd",
)  # fmt: skip
"""Petroff's ten, which readers with any common colour blindness can tell apart."""

MARKERS = "osD^vPX*<>h"
STROKES = (("-", "full"), ("--", "none"), (":", "left"), ("-.", "bottom"))
"""A line's dashes, and how its marks are filled."""

STYLE: dict[str, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "font.sans-serif": ["DejaVu Sans", "Arial"],
    "font.size": TEXT_SIZE,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1,
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.bottom": False,
    "ytick.left": False,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
}


class Palette:
    def __init__(self, rows: Sequence[Row]) -> None:
        backends = sorted({row.record.backend for row in rows if row.record.backend and row.ns})
        self._colors = dict(zip(backends, cycle(COLORS)))
        self.repeats = len(backends) > len(COLORS)
        self._markers = dict(zip(backends, cycle(MARKERS)))

    def color(self, backend: str | None) -> str:
        return self._colors[backend] if backend else INK

    def style(self, series: Series) -> dict[str, Any]:
        """Shape backs up the colour."""
        linestyle, fillstyle = STROKES[series.stroke % len(STROKES)]
        marker = self._markers[series.backend] if series.backend else MARKERS[0]
        color = self.color(series.backend)
        return {"color": color, "marker": marker, "linestyle": linestyle, "fillstyle": fillstyle}

"""Plots as plain data. Every number is settled here, before Vega-Lite or matplotlib draws it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeVar

from tensorbench.report.text import joined, ratio_text
from tensorbench.results.record import grouped

Item = TypeVar("Item")

SpeedUps = Mapping[tuple[str, int], float]
"""A heat map's speed-ups are keyed by operation and size."""

# These limits are judgements of what a reader can take in from one figure.
MAX_ROWS = 40
"""A heat map or dot plot with more rows than this would be taller than a laptop's screen."""

MAX_SIZES = 7
"""A heat map with more columns than this would be wider than a phone's screen."""

MAX_SERIES = 12
"""A plot with more lines than this is split, since they could not be told apart."""

MAX_TICKS = 8
"""An axis with up to this many measured values has a tick at each. More would overlap."""

LOGARITHMIC_SPAN = 8
"""An axis is logarithmic if its values span this factor, the step between Eigen's sizes."""

DEEPEST_COLOR_RATIO = 16
"""This speed-up, or slow-down, gets the deepest colour, so that 2x is still a visible quarter."""


class Point(NamedTuple):
    """A measured value at one place in a plot."""

    at: float
    """Its x, or its index among the names along an axis."""

    value: float
    low: float
    high: float
    """`low` and `high` are the ends of the bar that shows its spread."""

    name: str = ""
    """Its problem's name, where the axes do not say which it is."""

    @classmethod
    def exact(cls, at: float, value: float) -> Self:
        """Return a point that has no spread."""
        return cls(at, value, value, value)


@dataclass(frozen=True)
class Series:
    """A set of points that share a colour and an entry in the legend."""

    label: str
    points: Sequence[Point]
    backend: str | None = None
    """The backend decides the colour."""

    style: int = 0
    """A number that tells the series of one backend apart, by their marks and dashes."""

    gaps: Sequence[float] = ()
    """The line is broken at these values of x, whose cases have no time."""


class Annotation(NamedTuple):
    """A captioned ring around a point, or a cross where a point is missing."""

    at: int
    value: float
    caption: str
    series: Series
    timed: bool = True


@dataclass(frozen=True)
class Plot:
    """A line or scatter plot of some series against one axis."""

    title: str
    x_label: str
    unit: str
    series: Sequence[Series]
    guides: Sequence[Series] = ()
    """Lines to judge the series by, such as ceilings."""

    scatter: bool = False
    """If this is set, the points of a series are not joined and have no bars."""

    logarithmic: bool | None = None
    """Whether both axes are logarithmic. With None, each decides by its own values."""

    categories: Sequence[str] = ()
    """The names along x, if x is not a number."""

    annotations: Sequence[Annotation] = ()

    @property
    def x_values(self) -> list[float]:
        """The values of x at which the series have cases, in order."""
        timed = {point.at for line in self.series for point in line.points}
        return sorted(timed.union(*(line.gaps for line in self.series)))

    @property
    def y_values(self) -> list[float]:
        return [point.value for line in (*self.series, *self.guides) for point in line.points]

    @property
    def x_ticks(self) -> list[float]:
        """The values of x to label, or nothing if round numbers should be labelled."""
        values = self.x_values
        return values if self.categories or (len(values) <= MAX_TICKS and not self.scatter) else []

    @property
    def log_x(self) -> bool:
        return not self.categories and self._is_logarithmic(self.x_values)

    @property
    def log_y(self) -> bool:
        return self._is_logarithmic(self.y_values)

    def _is_logarithmic(self, values: Sequence[float]) -> bool:
        return spans_widely(values) if self.logarithmic is None else self.logarithmic


@dataclass(frozen=True)
class DotPlot:
    """A plot with a named row for each problem, and a dot in it for each series."""

    title: str
    unit: str
    rows: Sequence[str]
    series: Sequence[Series]


@dataclass(frozen=True)
class HeatMap:
    """A grid of speed-ups, with a row for each operation and a column for each size."""

    title: str
    rows: Sequence[str]
    size_axis: str
    sizes: Sequence[int]
    """A size of 0 stands for the one size of an operation that has no others."""

    speed_ups: SpeedUps

    def heading(self, size: int) -> str:
        return str(size or "one size")

    def text(self, row: str, size: int) -> str:
        return ratio_text(self.speed_ups[row, size]).removesuffix("x")

    def depth(self, row: str, size: int) -> float:
        """Return the depth of a cell's colour, from -1 for the slowest to 1 for the fastest."""
        return round(max(-1, min(math.log(self.speed_ups[row, size], DEEPEST_COLOR_RATIO), 1)), 2)


Chart = Plot | DotPlot | HeatMap


def spans_widely(values: Sequence[float]) -> bool:
    """Return whether the values lie far enough apart to need a logarithmic axis."""
    return 0 < LOGARITHMIC_SPAN * min(values) <= max(values)


def batches(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """Split the items into consecutive batches of at most `size`."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def heat_maps(title: str, size_axis: str, speed_ups: SpeedUps) -> Iterator[HeatMap]:
    """Yield heat maps that hold all the operations, and as many sizes as fit."""
    cells = grouped(speed_ups, lambda cell: cell[0])
    for operations in batches(list(cells), MAX_ROWS):
        measured = {size for operation in operations for _, size in cells[operation]}
        sizes = [*_spaced(sorted(measured - {0})), *(measured & {0})]
        shown = [(operation, size) for operation in operations for size in sizes]
        kept = {cell: speed_ups[cell] for cell in shown if cell in speed_ups}
        thinned = "" if len(sizes) == len(measured) else f"{len(sizes)} of {len(measured):,} sizes"
        yield HeatMap(joined(title, thinned), operations, size_axis, sizes, kept)


def _spaced(sizes: Sequence[int]) -> Sequence[int]:
    """Return the first size, the last, and some evenly spaced between them."""
    if len(sizes) <= MAX_SIZES:
        return sizes
    return [sizes[step * (len(sizes) - 1) // (MAX_SIZES - 1)] for step in range(MAX_SIZES)]

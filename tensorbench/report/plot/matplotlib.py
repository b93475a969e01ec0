"""Draws plots with matplotlib for `Results.plot`, in a figure that the user can go on editing."""

import io
import math

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from tensorbench.api import NANO, UsageError, duration
from tensorbench.api.axes import as_text
from tensorbench.report.plot.against import plots_against
from tensorbench.report.plot.axes import require_axis, swept
from tensorbench.report.plot.look import INK, Look, Palette
from tensorbench.report.plot.model import Plot, Series
from tensorbench.report.plot.quantities import TIME
from tensorbench.results import machines
from tensorbench.results.record import Results

COLUMNS = 3
"""Three panels side by side are still legible when a notebook scales them to its width."""

MAX_PANELS = 60
"""A figure with more panels than this is slow to draw, and too tall to read."""

PANEL_INCHES = 5.6, 3.8
"""A panel is a little smaller than matplotlib's default figure, which is 6.4 by 4.8 inches."""

TICK_CHARACTERS = 40
"""About this many characters fit side by side under a panel. Longer labels are slanted."""


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Draw it for a notebook, which shows a plain figure only once pyplot has been used."""
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def draw(results: Results, x: str | None) -> Figure:
    """Return a figure of time against `x`, or by default against the main swept axis."""
    plots, palette = _plots(results, x), Palette(results.cases)
    columns = min(len(plots), COLUMNS)
    rows, (width, height) = math.ceil(len(plots) / columns), PANEL_INCHES
    figure = _Figure(figsize=(width * columns, height * rows), layout="constrained")
    for number, plot in enumerate(plots, 1):
        _draw_panel(figure.add_subplot(rows, columns, number), plot, palette)
    return figure


def _plots(results: Results, x: str | None) -> list[Plot]:
    if not any(case.rounds for case in results.cases):
        raise UsageError("there is nothing to plot: no case has a time")
    if x is None and not (x := next(iter(swept(results.cases)), None)):
        raise UsageError("there is nothing to plot against: no axis has more than one value")
    require_axis(x, results.cases)
    machine_names = () if machines.are_one_cluster(results) else machines.labels(results.machines)
    plots = plots_against(x, results.cases, lambda cases: TIME, machine_names)
    if not 0 < len(plots) <= MAX_PANELS:
        raise UsageError(
            f"a plot against {x} would have {len(plots)} panels, not 1 to {MAX_PANELS}"
        )
    return plots


def _draw_panel(axes: Axes, plot: Plot, palette: Palette) -> None:
    looks = zip((*plot.series, *plot.guides), palette.looks(plot), strict=True)
    lines = [_draw_series(axes, series, look) for series, look in looks]
    axes.set_title(plot.title, parse_math=False)
    _lay_out_x(axes, plot)
    _lay_out_times(axes, plot)
    axes.grid(alpha=0.3)
    # Names are set afterwards, because matplotlib leaves out one that starts with an underscore.
    legend = axes.legend(lines, ["name"] * len(lines), fontsize="small")
    for text, line in zip(legend.get_texts(), lines, strict=True):
        text.set(text=line.get_label(), parse_math=False)


def _draw_series(axes: Axes, series: Series, look: Look) -> Line2D:
    color = rcParams["text.color"] if look.color == INK else look.color
    values = dict.fromkeys(series.gaps, math.nan) | {p.at: p.value for p in series.points}
    along = sorted(values)
    (line,) = axes.plot(
        along,
        [values[at] for at in along],
        label=series.label,
        color=color,
        marker=look.marker.symbol,
        fillstyle="none" if look.hollow else "full",
        linestyle=(0, look.dashes) if all(look.dashes) else "solid",
    )
    if bars := [(p.at, p.low, p.high) for p in series.points if p.low < p.high]:
        at, low, high = zip(*bars, strict=True)
        axes.vlines(at, low, high, color=color)
    return line


def _lay_out_x(axes: Axes, plot: Plot) -> None:
    axes.set(xlabel=plot.x_label, xscale="log" if plot.log_x else "linear")
    if ticks := plot.x_ticks:
        names = plot.categories or list(map(as_text, ticks))
        axes.set_xticks(ticks, names, parse_math=False)
        axes.set_xticks([], minor=True)
        if sum(map(len, names)) > TICK_CHARACTERS:
            for label in axes.get_xticklabels():
                label.set(rotation=40, horizontalalignment="right")


def _lay_out_times(axes: Axes, plot: Plot) -> None:
    shortest, longest = min(plot.y_values), max(plot.y_values)
    if plot.log_y:
        axes.set_yscale("log")
        if longest < 100 * shortest:  # Powers of ten alone would give it at most two labels.
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, 1.1 * longest)
    axes.yaxis.set_major_formatter(lambda ns, _: duration(ns * NANO))
    axes.set_ylabel("time per call")

"""`Results.plot`: time against a swept axis, in a figure that the user can go on editing."""

import io
import math
from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from tensorbench.api import UsageError
from tensorbench.api.axes import as_text
from tensorbench.report.plot.axes import (
    THREADS,
    WIDEST_LINEAR,
    are_numbers,
    axes_of,
    problem_without,
    require_axis,
    swept,
)
from tensorbench.report.text import duration
from tensorbench.results import machines
from tensorbench.results.key import spelled
from tensorbench.results.record import Record, Results, grouped

COLUMNS, MAX_PANELS = 3, 60
PANEL_INCHES = 5.6, 3.8
MAX_TICKS, ROOM_FOR_NAMES = 8, 40
MARKERS = "osD^vPX*<>h"


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """A notebook shows a plain figure only once pyplot has been used."""
        self.savefig(picture := io.BytesIO(), format="png")
        return picture.getvalue()


def draw(results: Results, x: str | None) -> Figure:
    """A panel for each benchmark, and for each value of its other axes."""
    if not any(case.rounds for case in results.cases):
        raise UsageError("there is nothing to plot: no case has a time")
    if x is None and not (x := next(iter(swept(results.cases)), None)):
        raise UsageError("there is nothing to plot against: no axis has more than one value")
    require_axis(x, results.cases)
    panels = {
        title: cases
        for title, cases in grouped(results.cases, lambda case: problem_without(x, case)).items()
        if any(case.rounds and x in axes_of(case) for case in cases)
    }
    if not 0 < len(panels) <= MAX_PANELS:
        raise UsageError(
            f"a plot against {x} would have {len(panels)} panels, not 1 to {MAX_PANELS}"
        )
    columns = min(len(panels), COLUMNS)
    rows, (width, height) = math.ceil(len(panels) / columns), PANEL_INCHES
    figure = _Figure(figsize=(width * columns, height * rows), layout="constrained")
    names = _line_names([case for own in panels.values() for case in own], x, results)
    looks = zip(dict.fromkeys(names.values()), cycle(MARKERS))
    styles = {name: {"color": f"C{i}", "marker": mark} for i, (name, mark) in enumerate(looks)}
    for number, (title, cases) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(title, parse_math=False)
        _panel(axes, x, grouped(cases, lambda case: names[case.name, case.machine]), styles)
    return figure


def _line_names(cases: Sequence[Record], x: str, results: Results) -> dict[tuple[str, int], str]:
    """The backend, with whatever else tells its cases apart."""
    labels = machines.labels(results.machines)
    as_one = len(labels) == 1 or machines.share_one_sweep(results)
    one_place = len({case.key.place for case in cases if case.backend}) == 1

    def name(case: Record) -> str:
        own = spelled(part for part in case.key.variant if part[0] != x)
        on_x = x == THREADS and case.threads and THREADS not in case.axes
        place = "" if one_place or on_x or not case.backend else f"/{case.key.place}"
        machine = "" if as_one else f" @{labels[case.machine]}"
        return f"{case.backend or case.benchmark}{own}{place}{machine}"

    return {(case.name, case.machine): name(case) for case in cases}


def _panel(axes: Axes, x: str, lines: dict[str, list[Record]], styles: dict[str, Any]) -> None:
    cases = [case for own in lines.values() for case in own]
    places = _lay_out(axes, list(dict.fromkeys(axes_of(c)[x] for c in cases if x in axes_of(c))))
    handles = []
    for name, own in lines.items():
        untimed = Counter(case.status for case in own if not case.rounds)
        gaps = ", ".join(f"{number} {status}" for status, number in untimed.items())
        style = {**styles[name], "label": f"{name} ({gaps})" if gaps else name}
        # A case without a time leaves a gap, which the legend explains.
        points = [(places[axes_of(c)[x]], c.ns_per_op or math.nan) for c in own if x in axes_of(c)]
        if points:
            handles += axes.plot(*zip(*sorted(points), strict=True), **style)
        else:  # The axis is another backend's, so this one is the level to beat.
            level = own[0].ns_per_op or math.nan
            style |= {"marker": "", "linestyle": "--"}
            handles.append(axes.axhline(level, **style))
    times = [ns for case in cases if (ns := case.ns_per_op)]
    if max(times) >= WIDEST_LINEAR * min(times):
        axes.set_yscale("log")
        if max(times) < 100 * min(times):
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_minor_formatter(NullFormatter())
    else:
        axes.set_ylim(0, 1.1 * max(times))
    axes.yaxis.set_major_formatter(lambda ns, _: duration(ns))
    axes.set(xlabel=x, ylabel="time per call")
    axes.grid(alpha=0.3)
    # Names are set afterwards, because matplotlib leaves out one that starts with an underscore.
    legend = axes.legend(handles, ["name"] * len(handles), fontsize="small")
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set(text=handle.get_label(), parse_math=False)


def _lay_out(axes: Axes, values: Sequence[Any]) -> dict[Any, float]:
    """Where each value stands: a number at itself, and anything else in the order of the run."""
    numeric = are_numbers(values)
    places = {value: value if numeric else index for index, value in enumerate(values)}
    if numeric and 0 < WIDEST_LINEAR * min(values) <= max(values):
        axes.set_xscale("log")
    if not numeric or len(values) <= MAX_TICKS:
        names = list(map(as_text, values))
        crowded = sum(map(len, names)) > ROOM_FOR_NAMES
        slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if crowded else {}
        axes.set_xticks(list(places.values()), names, parse_math=False, **slant)
        axes.set_xticks([], minor=True)
    return places

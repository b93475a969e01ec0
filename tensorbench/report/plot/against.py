"""Prepares plots of cases against one of their axes, for `Results.plot` and for the page."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from tensorbench.api import CPU
from tensorbench.api.axes import as_text
from tensorbench.report.plot.axes import THREADS, are_numbers, axes_of, problem_without
from tensorbench.report.plot.model import Plot, Point, Series
from tensorbench.report.plot.quantities import Quantity
from tensorbench.report.text import counted, joined, number_text
from tensorbench.results.key import Place, spelled
from tensorbench.results.record import Record, grouped


def plots_against(
    x: str,
    cases: Sequence[Record],
    quantity_of: Callable[[Sequence[Record]], Quantity],
    machine_names: Sequence[str] = (),
) -> list[Plot]:
    """Return a plot for each benchmark that has the axis `x`, and each value of its other axes.

    A plot has a line for each backend, or several if its cases differ in more than `x`. If
    `machine_names` are given, each machine has its own lines. A backend that lacks the axis is
    a level line. A case without a time leaves a gap, which its line's label counts.
    """
    problems = {
        title: own
        for title, own in grouped(cases, partial(problem_without, x)).items()
        if any(case.rounds and x in axes_of(case) for case in own)
    }
    drawn = [case for own in problems.values() for case in own]
    places = place_names(drawn)
    several_places = len({case.key.place for case in drawn if case.backend}) > 1

    def label(case: Record) -> str:
        variant = spelled(part for part in case.key.variant if part[0] != x)
        place_is_x = x == THREADS and case.threads and THREADS not in case.axes
        place = places[case.key.place] if several_places and not place_is_x else ""
        machine = machine_names[case.machine] if machine_names else ""
        return joined((case.backend or case.benchmark) + variant, place, machine)

    # A line has the same style in every plot.
    styles = {
        name: style
        for own in grouped(drawn, lambda case: case.backend).values()
        for style, name in enumerate(dict.fromkeys(map(label, own)))
    }
    return [
        _plot(title, x, grouped(own, label), styles, quantity_of(own))
        for title, own in problems.items()
    ]


def place_names(cases: Sequence[Record]) -> dict[Place, str]:
    """Name each place where the cases ran, such as "4 threads" or "GPU 0"."""
    places = {case.key.place for case in cases}
    several_kinds = len({place.kind for place in places} - {CPU}) > 1

    def name(place: Place) -> str:
        if place.device is None:
            return counted(place.threads, "thread") if place.threads else ""
        return f"{place.kind}:{place.device}" if several_kinds else f"GPU {place.device}"

    return {place: name(place) for place in places}


def _plot(
    title: str,
    x: str,
    lines: Mapping[str, Sequence[Record]],
    styles: Mapping[str, int],
    quantity: Quantity,
) -> Plot:
    axes = (axes_of(case) for own in lines.values() for case in own)
    values = list(dict.fromkeys(own[x] for own in axes if x in own))
    # A number stands at itself, and anything else in the order of the run.
    numeric = are_numbers(values)
    positions = {value: value if numeric else index for index, value in enumerate(values)}
    ends = min(positions.values()), max(positions.values())
    series, levels = [], []
    for name, own in lines.items():
        first, label = own[0], _with_missing_times(name, own)
        if placed := [(positions[axes_of(c)[x]], c) for c in own if x in axes_of(c)]:
            points = sorted(quantity.point(at, case) for at, case in placed if case.rounds)
            gaps = [at for at, case in placed if not case.rounds]
            series.append(Series(label, points, first.backend, styles[name], gaps))
        elif first.rounds:
            level = quantity.point(0, first).value
            label += f": {number_text(level, 3)} {quantity.unit}"
            levels.append(Series(label, [Point.exact(at, level) for at in ends], first.backend))
        else:
            levels.append(Series(label, [], first.backend))
    categories = () if numeric else list(map(as_text, values))
    return Plot(title, x, quantity.unit, series, levels, categories=categories)


def _with_missing_times(name: str, cases: Sequence[Record]) -> str:
    untimed = Counter(case.status for case in cases if not case.rounds)
    counts = ", ".join(f"{number} {status}" for status, number in untimed.items())
    return f"{name} ({counts})" if counts else name

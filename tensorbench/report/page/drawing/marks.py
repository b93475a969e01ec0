"""What plots and dot charts share: a series' legend entry, and its extent."""

from collections.abc import Sequence

from tensorbench.report.page.content import Point, Series
from tensorbench.report.page.drawing.look import MARKERS, MUTED, Palette
from tensorbench.report.page.drawing.sheet import Legend


def machines_of(all_series: Sequence[Series]) -> list[str]:
    return sorted({series.machine for series in all_series if series.machine})


def legend(all_series: Sequence[Series], palette: Palette, *, joined: bool) -> Legend:
    """Each contender once, and then each machine's shape."""
    machines = machines_of(all_series)
    entries = {series.label: palette.style(series, machines) for series in all_series}
    for style in entries.values():
        if not joined:
            style["linestyle"] = "none"
        if len(machines) > 1:
            style["marker"] = "none" if joined else MARKERS[0]
    shapes = [
        (machine, {"marker": marker, "color": MUTED, "linestyle": "none"})
        for machine, marker in zip(machines, MARKERS, strict=False)
    ]
    return [*entries.items(), *shapes]


def spreads(points: Sequence[Point]) -> tuple[list[float], list[float]]:
    """The low ends and the high ends."""
    ends = [point.spread or (point.value, point.value) for point in points]
    return [low for low, _ in ends], [high for _, high in ends]

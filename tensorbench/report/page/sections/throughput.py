"""Shows throughput against size, for each operation and backend."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import Section
from tensorbench.report.page.sections.algorithms import with_fastest_algorithms
from tensorbench.report.plot.model import (
    MAX_ROWS,
    MAX_SERIES,
    DotPlot,
    Plot,
    Point,
    Series,
    batches,
)
from tensorbench.report.plot.quantities import Quantity, rate_of
from tensorbench.report.text import counted, joined
from tensorbench.results.record import grouped

TEXT = (
    "Higher, or further right, is faster. Point at a mark for its value, and click a name to "
    "switch its series off. A bar is the spread, which holds the middle half of every round's "
    "samples. A GPU's figure is its own time, without launch or transfers. If a backend ran "
    "several algorithms, the fastest is drawn."
)
WANTED = "No case has a time."

titled = partial(Section, "throughput", "Throughput")


def section(rows: Rows) -> Section:
    if not rows.timed:
        return titled(WANTED)
    best = with_fastest_algorithms(rows)
    operations = grouped(best, lambda row: (_name(row), row.machine, row.size > 0)).values()
    drawn = list(map(_at_extreme_thread_counts, operations))
    plots = [plot for own in drawn if _is_swept(own) for plot in _plots(own, rows.size_axis)]
    dots = list(_dot_charts([own for own in drawn if not _is_swept(own)]))

    left_out = []
    if hidden := len(best) - sum(map(len, drawn)):
        left_out.append(
            f"Only the fewest and the most threads are drawn, which leaves out "
            f"{counted(hidden, 'case')}. See thread scaling, and the table of all cases."
        )
    return titled(TEXT, [*plots, *dots], left_out=left_out)


def _rate_of(rows: Sequence[Row]) -> Quantity:
    return rate_of([row.record for row in rows])


def _name(row: Row) -> str:
    return row.operation + row.variant


def _is_swept(rows: Sequence[Row]) -> bool:
    return len({row.size for row in rows}) > 1


def _at_extreme_thread_counts(rows: Sequence[Row]) -> list[Row]:
    """Keep the rows on the fewest threads of all, and those on each backend's most."""
    fewest = min((row.record.threads for row in rows if row.record.threads), default=None)
    kept: list[Row] = []
    for own in grouped(rows, lambda row: row.backend).values():
        most = max(row.record.threads or 0 for row in own)
        kept += (row for row in own if row.record.threads in (None, fewest, most))
    return kept


def _plots(rows: Sequence[Row], size_axis: str) -> Iterator[Plot]:
    rate = _rate_of(rows)
    for series in batches(_series(rows, lambda row: rate.point(row.size, row.record)), MAX_SERIES):
        yield Plot(joined(_name(rows[0]), rows[0].machine), size_axis, rate.unit, series)


def _dot_charts(problems: Sequence[Sequence[Row]]) -> Iterator[DotPlot]:
    """Yield dot plots of the problems that have one size, each with one unit and one machine."""
    for (rate, _), alike in grouped(problems, lambda own: (_rate_of(own), own[0].machine)).items():
        for batch in batches(alike, MAX_ROWS):
            yield from _dots(batch, rate)


def _dots(problems: Sequence[Sequence[Row]], rate: Quantity) -> Iterator[DotPlot]:
    lines = {own[0].problem + own[0].variant: line for line, own in enumerate(problems)}
    rows = [row for own in problems for row in own]
    title = joined("Problems with one size", rows[0].machine)
    for series in batches(
        _series(rows, lambda r: rate.point(lines[r.problem + r.variant], r.record)), MAX_SERIES
    ):
        yield DotPlot(title, rate.unit, list(lines), series)


def _series(rows: Sequence[Row], point: Callable[[Row], Point]) -> list[Series]:
    """Return a series for each backend at each place. The fewest threads of several are dashed."""
    thread_counts = {row.record.threads for row in rows if row.record.threads}
    dashed = min(thread_counts) if len(thread_counts) > 1 else 0
    series = []
    for _, own in sorted(grouped(rows, lambda row: (row.backend, row.place_order)).items()):
        first = own[0]
        style = first.record.device or int(first.record.threads == dashed)
        points = sorted(map(point, own))
        series.append(Series(first.label, points, first.record.backend, style))
    return series

"""Throughput against any axis: that of `--x`, or else the one swept in place of the size."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tensorbench.api.axes import as_text
from tensorbench.report.page.content import MAX_SERIES, Plot, Point, Section, Series, number_text
from tensorbench.report.page.rates import rate_of
from tensorbench.report.page.rows import Row, batches
from tensorbench.report.plot import axes as sweeps
from tensorbench.report.text import joined
from tensorbench.results.key import spelled
from tensorbench.results.record import Results, grouped

TEXT = (
    "Higher is faster, and a bar is the spread. A backend without this axis is a level line. "
    "tensorbench report --x AXIS chooses another axis."
)
WANTED = "Sweep an axis, as with -a dtype=float16,float32, and name it: report --x dtype."


def section(rows: Sequence[Row], results: Results) -> Section:
    x = results.settings.get("x") or _default_axis(rows)
    problems = grouped(rows, lambda row: (sweeps.problem_without(x, row.record), row.machine))
    charts = [plot for names, own in problems.items() for plot in _plots(joined(*names), own, x)]
    if not charts:
        return Section("sweep", "Against another axis", WANTED)
    return Section("sweep", f"Against {x}", TEXT, charts)


def _default_axis(rows: Sequence[Row]) -> str:
    """Where no size is swept, a number that is. Threads have a section of their own."""
    if any(row.size for row in rows):
        return ""
    records = [row.record for row in rows]
    for x in sweeps.swept(records):
        values = [record.axes[x] for record in records if x in record.axes]
        if values and sweeps.are_numbers(values):
            return x
    return ""


def _plots(title: str, rows: Sequence[Row], x: str) -> Iterator[Plot]:
    axes = [sweeps.axes_of(row.record) for row in rows]
    values = list(dict.fromkeys(own[x] for own in axes if x in own))
    if len(values) < 2:
        return
    numeric, rate = sweeps.are_numbers(values), rate_of(rows)
    places = {value: value if numeric else index for index, value in enumerate(values)}
    ends = min(places.values()), max(places.values())
    series: list[Series] = []
    levels = []
    strokes: Counter[str] = Counter()
    for label, own in grouped(rows, lambda row: _label(row, x)).items():
        first = own[0]
        if x in sweeps.axes_of(first.record):
            points = [rate.point(places[sweeps.axes_of(row.record)[x]], row) for row in own]
            series.append(
                Series(label, sorted(points), first.record.backend, strokes[first.backend])
            )
            strokes[first.backend] += 1
        else:
            level = rate.point(0, first).value
            label += f": {number_text(level, 3)} {rate.unit}"
            levels.append(
                Series(label, [Point.exact(at, level) for at in ends], first.record.backend)
            )
    steps = () if numeric else list(map(as_text, values))
    for batch in batches(series, MAX_SERIES):
        yield Plot(title, x, rate.unit, batch, levels, steps=steps)


def _label(row: Row, x: str) -> str:
    own = spelled(part for part in row.record.key.variant if part[0] != x)
    on_x = x == sweeps.THREADS and row.record.threads and x not in row.record.axes
    return joined(row.backend + own, "" if on_x else row.place)

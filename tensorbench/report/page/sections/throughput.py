"""Throughput against size, for each operation and backend."""

from collections.abc import Sequence
from functools import partial

from tensorbench.report.page.content import Chart, Plot, Section
from tensorbench.report.page.rates import rate_of
from tensorbench.report.page.rows import Row, counted, grouped
from tensorbench.report.page.sections.algorithms import with_fastest_algorithms
from tensorbench.report.page.series import by_contender, dot_charts, legible_parts

MOST_PLOTS, MOST_DOT_CHARTS = 36, 6
TEXT = (
    "Higher, or further right, is faster. A mark is the median of the rounds' medians. Its bar is "
    "the spread: from the lowest first quartile of any round to the highest third quartile. "
    "A GiB is 2³⁰ bytes. A GPU's figure is its own time for one call, without launch or transfers. "
    "Of a backend's algorithms, the fastest is drawn."
)
WANTED = "No case has a time."

titled = partial(Section, "throughput", "Throughput")


def section(rows: Sequence[Row]) -> Section:
    plots: list[Chart] = []
    unsized: list[Row] = []
    hidden = 0
    for title, own in grouped(with_fastest_algorithms(rows), _title).items():
        drawn = _at_extreme_thread_counts(own)
        hidden += len(own) - len(drawn)
        unsized += (row for row in drawn if not row.size)
        plots += (_plot(title, part) for part in legible_parts([r for r in drawn if r.size]))
    dots = list(dot_charts("Problems with one size", unsized, _title))
    swept = titled(TEXT, plots).at_most(MOST_PLOTS)
    single = titled(TEXT, dots).at_most(MOST_DOT_CHARTS)
    left_out = [*swept.left_out, *single.left_out]
    if hidden:
        left_out.append(
            f"Only the fewest and the most threads are drawn, which leaves out "
            f"{counted(hidden, 'case')}. See thread scaling, and the table of all cases."
        )
    charts = [*swept.charts, *single.charts]
    return titled(TEXT if charts else WANTED, charts, left_out=left_out)


def _title(row: Row) -> str:
    return row.operation + row.variant


def _plot(title: str, rows: Sequence[Row]) -> Plot:
    rate = rate_of(rows)
    return Plot(title, "N", rate.unit, by_contender(rows, lambda r: rate.point(r.size, r)))


def _at_extreme_thread_counts(rows: Sequence[Row]) -> list[Row]:
    """The fewest threads of all, and each backend's most on each machine."""
    fewest = min((row.record.threads for row in rows if row.record.threads), default=None)
    kept: list[Row] = []
    for own in grouped(rows, lambda row: (row.backend, row.machine)).values():
        most = max(row.record.threads or 0 for row in own)
        kept += (row for row in own if row.record.threads in (None, fewest, most))
    return kept

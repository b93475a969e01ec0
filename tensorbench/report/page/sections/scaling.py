"""Shows how much faster each backend gets with more threads."""

from collections.abc import Iterator, Sequence
from functools import partial

from tensorbench.analysis.speedup import mean_ratio
from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import Section
from tensorbench.report.plot.model import Plot, Point, Series
from tensorbench.report.plot.quantities import spread_ns
from tensorbench.report.text import counted, joined
from tensorbench.results.record import Results, grouped

TEXT = (
    "At the largest size of each operation: a backend's time on its fewest threads, over its time "
    "on more. Each backend is compared with itself, so a slow one can scale well. A bar spans the "
    "ratios that the two spreads allow."
)
WANTED = "Run a threaded backend at several thread counts, as with --threads 1,2,4."

titled = partial(Section, "scaling", "Thread scaling")


def section(rows: Rows) -> Section:
    threaded = (row for row in rows.timed if row.record.threads)
    operations = grouped(threaded, lambda row: (row.operation, row.variant, row.machine)).values()
    charts = [chart for own in operations for chart in _charts(own, rows.results)]
    return titled(TEXT if charts else WANTED, charts)


def _charts(rows: Sequence[Row], results: Results) -> Iterator[Plot]:
    sweeps = grouped(sorted(rows, key=_threads), lambda row: (row.size, row.backend)).values()
    by_size = grouped((sweep for sweep in sweeps if len(sweep) > 1), lambda sweep: sweep[0].size)
    if by_size:
        # Speed-ups over different thread counts cannot share an axis.
        for alike in grouped(by_size[max(by_size)], lambda sweep: _threads(sweep[0])).values():
            yield _plot(alike, results.machines[alike[0][0].record.machine]["cores"])


def _plot(sweeps: Sequence[Sequence[Row]], cores: int) -> Plot:
    first = sweeps[0][0]
    fewest, most = _threads(first), max(_threads(sweep[-1]) for sweep in sweeps)
    crowded = f"oversubscribed above {counted(cores, 'thread')}" if most > cores else ""
    return Plot(
        joined(first.problem + first.variant, first.machine, crowded),
        "threads",
        f"times as fast as on {fewest}",
        list(map(_series, sweeps)),
        [Series("linear", [Point.exact(fewest, 1), Point.exact(most, most / fewest)])],
        logarithmic=False,
    )


def _series(sweep: Sequence[Row]) -> Series:
    base, *rest = sweep
    base_shortest, base_longest = spread_ns(base.record)
    points = [Point.exact(_threads(base), 1)]
    for row in rest:
        shortest, longest = spread_ns(row.record)
        spread = base_shortest / longest, base_longest / shortest
        points.append(Point(_threads(row), mean_ratio([(row.record, base.record)]), *spread))
    return Series(base.backend, points, base.record.backend)


def _threads(row: Row) -> int:
    return row.record.threads or 0

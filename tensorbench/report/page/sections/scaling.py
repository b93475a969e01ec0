"""What more threads buy."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from tensorbench.report.page.content import Guide, Plot, Point, Section, Series
from tensorbench.report.page.rows import Row, batches, counted, grouped
from tensorbench.report.page.series import MOST_MACHINES

MOST_CHARTS = 42
TEXT = (
    "At the largest size of each operation: a backend's time on its fewest threads, over its time "
    "on more. Each backend is compared with itself, so a slow one can scale well. A bar spans the "
    "ratios that the two spreads allow."
)
WANTED = "Run a threaded backend at several thread counts, as with --threads 1,2,4."

titled = partial(Section, "scaling", "Thread scaling")


def section(rows: Sequence[Row], machines: Sequence[Mapping[str, Any]]) -> Section:
    threaded = (row for row in rows if row.record.threads)
    operations = grouped(threaded, lambda row: (row.operation, row.variant)).values()
    charts = [chart for own in operations for chart in _charts(own, machines)]
    return titled(TEXT if charts else WANTED, charts).at_most(MOST_CHARTS)


def _charts(rows: Sequence[Row], machines: Sequence[Mapping[str, Any]]) -> Iterator[Plot]:
    sweeps = grouped(sorted(rows, key=_threads), lambda r: (r.size, r.backend, r.machine)).values()
    by_size = grouped((sweep for sweep in sweeps if len(sweep) > 1), lambda s: s[0].size)
    if not by_size:
        return
    # Speed-ups over different thread counts cannot share an axis.
    for fewest, alike in grouped(by_size[max(by_size)], lambda s: _threads(s[0])).items():
        by_machine = list(grouped(alike, lambda sweep: sweep[0].machine).values())
        for batch in batches(by_machine, MOST_MACHINES):
            yield _plot([sweep for own in batch for sweep in own], fewest, machines)


def _plot(
    sweeps: Sequence[Sequence[Row]], fewest: int, machines: Sequence[Mapping[str, Any]]
) -> Plot:
    ends = [sweep[-1] for sweep in sweeps]
    most = max(map(_threads, ends))
    cores = [(machines[end.record.machine]["cores"], _threads(end)) for end in ends]
    exceeded = min((have for have, used in cores if used > have), default=None)
    return Plot(
        ends[0].problem + ends[0].variant,
        f"threads (oversubscribed above {exceeded})" if exceeded else "threads",
        f"speed-up over {counted(fewest, 'thread')}",
        list(map(_series, sweeps)),
        [Guide("linear", [Point(fewest, 1), Point(most, most / fewest)])],
        logarithmic=False,
    )


def _series(sweep: Sequence[Row]) -> Series:
    base, *rest = sweep
    base_shortest, base_longest = base.spread_ns
    points = [Point(_threads(base), 1)]
    for row in rest:
        shortest, longest = row.spread_ns
        spread = base_shortest / longest, base_longest / shortest
        points.append(Point(_threads(row), base.ns / row.ns, spread))
    return Series(base.backend, base.record.backend, base.machine, points)


def _threads(row: Row) -> int:
    return row.record.threads or 0

"""`--by-family`: how much faster one backend is than each of the others, by kind of operation."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tensorbench.report import standings
from tensorbench.report.render.layout import Layout, columns_of
from tensorbench.report.text import ratio_text
from tensorbench.results.record import Record, Results

ALL, BEST = "all", "the best of them"


def lines(results: Results, layout: Layout) -> list[str]:
    """A table for each place. A cell is the geometric mean of the other's time over this one's."""
    if not (backend := results.settings.get("by_family")):
        return []
    tables: defaultdict[str, list[tuple[Record, dict[str, float]]]] = defaultdict(list)
    place_name = standings.place_names(results)
    for rivals in standings.rivals_among(results.cases):
        times = standings.by_backend(rivals)
        if (own := times.pop(backend, None)) and times:
            ratios = {other: time / own for other, time in times.items()}
            tables[place_name(rivals[0][0])].append((rivals[0][0], ratios))
    if not tables:
        return layout.prose([f"No problem was timed on both {backend} and another backend."])
    each = (_table(f"{backend} at {place}", rows, layout) for place, rows in tables.items())
    return [line for table in each for line in table][:-1]


def _table(
    title: str, problems: Sequence[tuple[Record, dict[str, float]]], layout: Layout
) -> Iterator[str]:
    others = list(dict.fromkeys(other for _, ratios in problems for other in ratios))
    rows = []
    for family in (*dict.fromkeys(record.family for record, _ in problems), ALL):
        members = [ratios for record, ratios in problems if family in (record.family, ALL)]
        columns = [[ratios[other] for ratios in members if other in ratios] for other in others]
        columns.append([min(ratios.values()) for ratios in members])
        rows.append([str(family), str(len(members)), *map(_mean, columns)])
    worst, ratios = min(problems, key=lambda problem: min(problem[1].values()))
    winner = min(ratios, key=ratios.__getitem__)
    yield from layout.table(columns_of([f"{title}, against", "problems", *others, BEST], rows))
    yield ""
    lowest = ratio_text(ratios[winner])
    yield from layout.prose([f"The lowest is {lowest}: {worst.problem}, against {winner}."])
    yield ""


def _mean(ratios: Sequence[float]) -> str:
    return ratio_text(statistics.geometric_mean(ratios)) if ratios else ""

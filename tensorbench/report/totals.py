"""Each backend's time for a whole, such as a model, of which benchmarks are the parts."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorbench.report import standings
from tensorbench.report.render.layout import Layout, columns_of
from tensorbench.report.text import duration
from tensorbench.results.record import Record, Results, grouped


class Total(NamedTuple):
    """Of one backend in one place."""

    name: str
    cases: Sequence[Record]
    """One for each problem that it timed."""

    problems: int
    """Of the whole, timed or not."""

    @property
    def coverage(self) -> str:
        return f"{len(self.cases)} of {self.problems}"

    @property
    def calls(self) -> int:
        return sum(record.calls or 0 for record in self.cases)

    @property
    def ns(self) -> float:
        return sum(map(_time, self.cases))

    @property
    def not_covered(self) -> float | None:
        """The share of the whole's own time that is not in these calls."""
        shares = {record.benchmark: record.share for record in self.cases}
        if None in shares.values():
            return None
        return max(0, 1 - math.fsum(filter(None, shares.values())))


def by_whole(results: Results) -> dict[str, list[Total]]:
    parts = (record for record in results.cases if record.part_of)
    place_name = standings.place_names(results)
    wholes = grouped(parts, lambda record: str(record.part_of))
    return {whole: list(_totals(records, place_name)) for whole, records in wholes.items()}


def lines(results: Results, layout: Layout) -> list[str]:
    """A table for each whole."""
    found: list[str] = []
    for whole, totals in by_whole(results).items():
        headings = [f"total of {whole}", "problems", "calls", "time", "not covered"]
        if totals:
            found += ["", *layout.table(columns_of(headings, list(map(_cells, totals))))]
        else:
            found += ["", *layout.prose([f"No part of {whole} was timed."])]
    return found[1:]


def _cells(total: Total) -> list[str]:
    not_covered = "" if total.not_covered is None else f"{total.not_covered:.1%}"
    return [total.name, total.coverage, str(total.calls), duration(total.ns), not_covered]


def _totals(records: Sequence[Record], place_name: standings.PlaceName) -> Iterator[Total]:
    problems = len(set(map(_problem, records)))
    timed = (record for record in records if record.rounds)
    for (place, backend), own in grouped(timed, lambda r: (place_name(r), r.backend)).items():
        # A backend may have timed a problem in several ways, as with each algorithm.
        fastest = [min(ways, key=_time) for ways in grouped(own, _problem).values()]
        methods = sorted({method for record in fastest for method in record.key.methods})
        name = " with ".join([f"{backend}/{place}" if backend else "unchecked", *methods])
        yield Total(name, fastest, problems)


def _problem(record: Record) -> object:
    return record.benchmark, record.key.point


def _time(record: Record) -> float:
    return (record.calls or 0) * (record.ns_per_op or 0)

"""Adds up each backend's time for a whole, such as a model, whose parts are benchmarks."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorbench.analysis.pairs import representative, time_of
from tensorbench.analysis.ranking import Ranking, competes
from tensorbench.results.record import Record, grouped


class Total(NamedTuple):
    """The time of one backend in one place for a whole."""

    name: str
    cases: Sequence[Record]
    """One case for each problem that the backend timed."""

    problems: int
    """The number of problems in the whole, timed or not."""

    @property
    def calls(self) -> int:
        return sum(case.calls or 0 for case in self.cases)

    @property
    def ns(self) -> float:
        return sum((case.calls or 0) * time_of(case) for case in self.cases)

    @property
    def differences(self) -> tuple[tuple[str, int], ...]:
        """Each way in which the timed work differs from the whole's, with its number of calls."""
        calls: Counter[str] = Counter()
        for case in self.cases:
            calls.update(case.differences or {})
        return tuple(sorted(calls.items(), key=lambda item: (-item[1], item[0])))

    @property
    def not_covered(self) -> float | None:
        """The share of the whole's own time that is not in these calls, if that is known."""
        shares = {case.benchmark: case.share for case in self.cases}
        if None in shares.values():
            return None
        return max(0, 1 - math.fsum(filter(None, shares.values())))


def by_whole(ranking: Ranking) -> dict[str, list[Total]]:
    """Return the totals of each whole, by its name."""
    parts = (case for case in ranking.results.cases if case.part_of)
    wholes = grouped(parts, lambda case: str(case.part_of))
    return {whole: list(_totals(cases, ranking)) for whole, cases in wholes.items()}


def _totals(cases: Sequence[Record], ranking: Ranking) -> Iterator[Total]:
    problems = len(set(map(_problem, cases)))
    by_backend = grouped(filter(competes, cases), lambda c: (ranking.place_name(c), c.backend))
    for (place, backend), own in by_backend.items():
        counted = [representative(ways) for ways in grouped(own, _problem).values()]
        methods = sorted({method for case in counted for method in case.key.methods})
        name = " with ".join([f"{backend}/{place}" if backend else "unchecked", *methods])
        yield Total(name, counted, problems)


def _problem(case: Record) -> object:
    return case.benchmark, case.key.point

"""Finds which case is to be compared with which."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap, zip_longest

from tensorbench.results import machines
from tensorbench.results.record import Record, Results, grouped

Named = tuple[str, Record]


@dataclass(frozen=True)
class Pair:
    """A case and the one that it is judged against. Either side may lack it."""

    name: str
    old: Record | None
    new: Record | None

    @property
    def timed(self) -> tuple[Record, Record] | None:
        """The old and the new case, if both have a time."""
        old, new = self.old, self.new
        return (old, new) if old and new and old.rounds and new.rounds else None


def by_name(old: Results, new: Results) -> list[Pair]:
    """Match cases by name, and by host too where either side has a name several times."""
    repeated = machines.repeated_names(old) | machines.repeated_names(new)
    before, after = _rows(old, repeated), _rows(new, repeated)
    matched = (_matched(before.get(key, []), after.get(key, [])) for key in after | before)
    return [pair for pairs in matched for pair in pairs]


def _rows(results: Results, repeated: set[str]) -> dict[tuple[str, str], list[Named]]:
    labels, rows = machines.labels(results.machines), defaultdict(list)
    for record in results.cases:
        if record.name in repeated:
            host = results.machines[record.machine]["hostname"]
            rows[record.name, host].append((f"{record.name} @{labels[record.machine]}", record))
        else:
            rows[record.name, ""].append((record.name, record))
    return rows


def _matched(olds: list[Named], news: list[Named]) -> Iterator[Pair]:
    """Pair each of a host's runs with the other side's only run, or else with its runs in order."""
    names = [name for name, _ in max(news, olds, key=len)]

    def spread(side: list[Named]) -> list[Record]:
        return [side[0][1]] * len(names) if len(side) == 1 else [record for _, record in side]

    return starmap(Pair, zip_longest(names, spread(olds), spread(news)))


def against(baseline: str, results: Results) -> list[Pair]:
    """Pair each case of another backend with the baseline's on that problem and machine.

    That is the baseline's case in the same place, or else the best that it has anywhere.
    """
    own = [case for case in results.cases if case.backend == baseline]
    anywhere = grouped(own, lambda case: case.task)
    in_place = grouped(own, lambda case: (case.task, case.key.place))
    found = []
    for name, case in zip(machines.distinct_names(results), results.cases, strict=True):
        if case.backend not in (baseline, None):
            rivals = in_place.get((case.task, case.key.place)) or anywhere.get(case.task)
            found.append(Pair(name, representative(rivals) if rivals else None, case))
    return found


def representative(cases: Iterable[Record]) -> Record:
    """Choose the case that counts for a backend: the one at its defaults, or else its fastest.

    A case that has a time comes before any that has none.
    """
    return min(cases, key=lambda case: (not case.rounds, bool(case.key.variant), time_of(case)))


def time_of(case: Record) -> float:
    """Return a case's `ns_per_op`, or infinity if it has none."""
    return case.ns_per_op or math.inf

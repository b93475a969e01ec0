"""Finds which case is to be compared with which."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import starmap, zip_longest

from tensorbench.results import machines
from tensorbench.results.record import Record, Results

Named = tuple[str, Record]


@dataclass(frozen=True)
class Pair:
    name: str
    old: Record | None
    new: Record | None

    @property
    def timed(self) -> tuple[Record, Record] | None:
        old, new = self.old, self.new
        return (old, new) if old and new and old.rounds and new.rounds else None


def by_name(old: Results, new: Results) -> list[Pair]:
    """A case that either side has several times is matched by its host too."""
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
    """Several runs on one host each meet the other side's only run, or else its runs in order."""
    names = [name for name, _ in max(news, olds, key=len)]

    def spread(side: list[Named]) -> list[Record]:
        return [side[0][1]] * len(names) if len(side) == 1 else [record for _, record in side]

    return starmap(Pair, zip_longest(names, spread(olds), spread(news)))


def against(baseline: str, results: Results) -> list[Pair]:
    """Each case of another backend, with the baseline's on that problem and machine."""
    # The last one wins, so the best comes last.
    own = sorted((r for r in results.cases if r.backend == baseline), key=_rank)[::-1]
    fastest = {record.task: record for record in own}
    in_place = {(record.task, record.key.place): record for record in own}
    return [
        Pair(name, in_place.get((record.task, record.key.place), fastest.get(record.task)), record)
        for name, record in zip(machines.distinct_names(results), results.cases, strict=True)
        if record.backend not in (baseline, None)
    ]


def representative(cases: Iterable[Record]) -> Record:
    """Choose the case that counts for a backend: the one at its defaults, or else its fastest."""
    return min(cases, key=lambda c: (not c.rounds, bool(c.key.variant), c.ns_per_op or math.inf))


def _rank(record: Record) -> tuple[bool, float]:
    """A backend stands for itself at its own defaults, and otherwise at its best."""
    return bool(record.key.variant), record.ns_per_op or math.inf

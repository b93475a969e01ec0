"""Finds which case is to be compared with which."""

import math
from collections import defaultdict
from dataclasses import dataclass

from tensorbench.results import machines
from tensorbench.results.record import Record, Results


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
    """A case that either side has from several machines is matched by its machine too."""
    repeated = machines.repeated_names(old) | machines.repeated_names(new)
    before, after = (
        dict(zip(machines.names_with_machine(side, repeated), side.cases, strict=True))
        for side in (old, new)
    )
    return [Pair(name, before.get(name), after.get(name)) for name in {**after, **before}]


def against(baseline: str, results: Results) -> list[Pair]:
    """Each case of another backend, with the baseline's on that problem and machine."""
    rows: defaultdict[object, list[Record]] = defaultdict(list)
    for record in results.cases:
        if record.backend == baseline:
            rows[record.task].append(record)
    fastest = {task: min(candidates, key=_rank) for task, candidates in rows.items()}
    # The last one wins, so the best of each place comes last.
    in_place = {
        (task, record.place): record
        for task, candidates in rows.items()
        for record in sorted(candidates, key=_rank, reverse=True)
    }
    return [
        Pair(name, in_place.get((record.task, record.place), fastest.get(record.task)), record)
        for name, record in zip(machines.distinct_names(results), results.cases, strict=True)
        if record.backend not in (baseline, None)
    ]


def _rank(record: Record) -> tuple[bool, float]:
    """A backend stands for itself at its own defaults, and otherwise at its best."""
    return not record.plain, record.ns_per_op or math.inf

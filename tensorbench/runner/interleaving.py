"""Measures two environments in turns, and goes on with the cases that are still unsure."""

import logging
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile

from tensorbench.analysis.verdicts import Verdict, between_runs
from tensorbench.results import machines
from tensorbench.results.record import Record, Results, grouped
from tensorbench.runner.environment import Environment

log = logging.getLogger(__name__)

CASES_PER_TURN = 8
"""More would put the two sides of a case far apart in time; fewer would mostly start processes."""


class _Side:
    def __init__(self, source: Environment) -> None:
        self.keys = {key.name: key for key in source.cases()}
        self.records: dict[str, Record] = {}
        self.described: Results | None = None
        self._source = source

    def measure(self, names: Sequence[str]) -> Results | None:
        own = [self.keys[name] for name in names if name in self.keys]
        return self._source.measure(own) if own else None

    def add(self, measured: Results, names: Sequence[str]) -> None:
        for record in measured.cases:
            if record.name in names:
                earlier = self.records.get(record.name)
                self.records[record.name] = earlier.followed_by(record) if earlier else record
        first = self.described or measured
        machine = machines.joined(first.machines[0], measured.machines[0])
        self.described = replace(first, machines=[machine], cases=())


class Interleaving:
    def __init__(self, old: Environment, new: Environment, first: int, last: int) -> None:
        self._sides = _Side(old), _Side(new)
        self.keys = self._sides[1].keys | self._sides[0].keys
        doubled = takewhile(lambda n: n < last, (first * 2**k for k in count()))
        self._looks = [*doubled, last]
        """The numbers of rounds at which the cases are judged."""
        self._id = uuid.uuid4().hex

    def run(self, threshold: float) -> None:
        names = list(self.keys)
        for number in range(1, self._looks[-1] + 1):
            if not names:
                break
            log.info(f"round {number}: {len(names)} case(s)")
            for index, turn in enumerate(self._turns(names)):
                self._take_turn(turn, old_first=(number + index) % 2 == 1)
            names = [name for name in names if self._timed_on_both(name)]
            if names and number in self._looks and (both := self.results({})):
                unsure = between_runs(*both, threshold).having(Verdict.UNSURE)
                names = [finding.pair.name for finding in unsure]

    def results(self, settings: dict[str, object]) -> tuple[Results, Results] | None:
        """The old and the new so far, if anything was measured."""
        anyone = next((side.described for side in self._sides if side.described), None)
        if anyone is None:
            return None
        ours = {**settings, "interleaved": {"id": self._id, "looks": len(self._looks)}}

        def of(side: _Side) -> Results:
            described = side.described or anyone
            records = [side.records[name] for name in side.keys if name in side.records]
            return replace(described, settings={**described.settings, **ours}, cases=records)

        return of(self._sides[0]), of(self._sides[1])

    def _take_turn(self, names: Sequence[str], old_first: bool) -> None:
        """Both sides or neither, so that their rounds stay in step however the run ends."""
        sides = self._sides if old_first else self._sides[::-1]
        for side, measured in [(side, side.measure(names)) for side in sides]:
            if measured:
                side.add(measured, names)

    def _timed_on_both(self, name: str) -> bool:
        return all(name in side.records and side.records[name].rounds for side in self._sides)

    def _turns(self, names: Iterable[str]) -> Iterator[list[str]]:
        """A case's repeats stay with it, because they can only be selected together."""
        groups = list(grouped(names, lambda name: replace(self.keys[name], repeat=1).name).values())
        for start in range(0, len(groups), CASES_PER_TURN):
            yield [name for group in groups[start : start + CASES_PER_TURN] for name in group]

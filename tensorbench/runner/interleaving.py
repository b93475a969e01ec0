"""Measures two environments in turns, and goes on with the cases that are still unsure."""

import logging
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile

from tensorbench.analysis.verdicts import Verdict, between_runs
from tensorbench.report.text import counted
from tensorbench.results import merging
from tensorbench.results.record import Results, grouped
from tensorbench.runner.environment import Environment

log = logging.getLogger(__name__)

CASES_PER_TURN = 8
"""The number of cases that one side measures before the other has its turn.

It is a judgement. More would put the two sides of a case far apart in time, and with fewer most of
the time would go to starting processes.
"""


class _Side:
    """One environment, and all that it has measured so far."""

    def __init__(self, source: Environment) -> None:
        self.keys = {key.name: key for key in source.cases()}
        self.parts: list[Results] = []
        self._source = source

    def measure(self, names: Sequence[str]) -> Results | None:
        """Measure a round of those of the cases that it has, or return None if it has none."""
        if not (own := {name: self.keys[name] for name in names if name in self.keys}):
            return None
        measured = self._source.measure(list(own.values()))
        return replace(measured, cases=[case for case in measured.cases if case.name in own])

    def results(self) -> Results | None:
        """Return what it has measured, in the order of its plan, or None if that is nothing."""
        if not self.parts:
            return None
        joined = merging.as_one_run(self.parts)
        self.parts = [joined]
        position = {name: index for index, name in enumerate(self.keys)}
        return replace(joined, cases=sorted(joined.cases, key=lambda case: position[case.name]))


class Interleaving:
    """Measures an old and a new environment in turns, for `first` to `last` rounds of each case."""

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
            log.info(f"round {number}: {counted(len(names), 'case')}")
            for index, turn in enumerate(self._turns(names)):
                self._take_turn(turn, old_first=(number + index) % 2 == 1)
            if not (both := self.results({})):
                break
            old, new = ({case.name for case in side.cases if case.rounds} for side in both)
            names = [name for name in names if name in old and name in new]
            if names and number in self._looks:
                unsure = between_runs(*both, threshold).having(Verdict.UNSURE)
                names = [finding.pair.name for finding in unsure]

    def results(self, settings: dict[str, object]) -> tuple[Results, Results] | None:
        """Return the old and the new results so far, or None if nothing was measured."""
        old, new = (side.results() for side in self._sides)
        if (either := old or new) is None:
            return None
        ours = {**settings, "interleaved": {"id": self._id, "looks": len(self._looks)}}

        def marked(side: Results | None) -> Results:
            found = side or replace(either, cases=())
            return replace(found, settings={**found.settings, **ours})

        return marked(old), marked(new)

    def _take_turn(self, names: Sequence[str], old_first: bool) -> None:
        """Add a round to both sides or to neither, so they stay in step however the run ends."""
        sides = self._sides if old_first else self._sides[::-1]
        for side, measured in [(side, side.measure(names)) for side in sides]:
            if measured:
                side.parts.append(measured)

    def _turns(self, names: Iterable[str]) -> Iterator[list[str]]:
        """Split cases into turns. A case's repeats stay with it, as they are selected together."""
        groups = list(grouped(names, lambda name: replace(self.keys[name], repeat=1).name).values())
        for start in range(0, len(groups), CASES_PER_TURN):
            yield [name for group in groups[start : start + CASES_PER_TURN] for name in group]

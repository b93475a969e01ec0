"""Fits a run into `--budget`, by dropping later rounds, then sampling time, then whole cases."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import accumulate, takewhile

from tensorbench.results.record import Record
from tensorbench.workers.case_round import CaseRound, Target
from tensorbench.workers.estimate import Estimate

SHORTENED = "budget"
"""This is the `stopped` of a round whose sampling time was cut."""

PLANNED_SHARE = 0.96
"""Only this share of the time is planned. The rest is for a last case that overruns."""

SHARES = [2.0**-halvings for halvings in range(16)]
"""These shares of the sampling time are tried. The last is less than any round is given."""


class Deadline:
    """The moment at which `--budget` runs out."""

    def __init__(self, seconds: float | None, clock: Callable[[], float] = time.monotonic) -> None:
        """Start counting now. With None there is always time."""
        self._clock, now = clock, clock()
        self._end = now + (seconds or math.inf)
        self._planned_end = now + PLANNED_SHARE * (seconds or math.inf)

    @property
    def left(self) -> float:
        """The seconds that can be given to cases."""
        return max(0.0, self._planned_end - self._clock())

    @property
    def has_passed(self) -> bool:
        return self._clock() >= self._end


def fit_first_rounds(
    first_rounds: Sequence[CaseRound],
    seconds: float,
    estimate: Estimate,
    started: Collection[Target],
) -> tuple[int, float]:
    """Return how many of the rounds fit at all, and the largest share of sampling that they get."""

    def fitting(share: float) -> int:
        costs = estimate.each((job.with_share(share) for job in first_rounds), started)
        return len(list(takewhile(lambda total: total <= seconds, accumulate(costs))))

    most = fitting(SHARES[-1])
    return most, next(share for share in SHARES if fitting(share) == most)


def as_finished(record: Record) -> Record:
    """Mark a case as finished with the rounds that it got. `--resume` plans the others again."""
    missing = record.rounds_planned - len(record.rounds)
    added = max(0, record.rounds_added - missing)
    ended = replace(record, rounds_planned=len(record.rounds), rounds_added=added)
    return ended if record.rounds and missing > 0 else record

"""`--budget`: what a run gives up to end in time. First rounds, then sample time, then cases."""

import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import accumulate, takewhile

from tensorbench.results.record import Record
from tensorbench.workers.case_round import CaseRound, Target
from tensorbench.workers.estimate import Estimate

SHORTENED = "budget"
"""Why a round stopped whose sample time was cut."""

PLANNED_SHARE = 0.96
"""The rest of the time is for a last case that overruns its estimate."""

SHARES = [2.0**-halvings for halvings in range(16)]
"""Of their sample time, that first rounds may be left with."""


class Deadline:
    def __init__(self, seconds: float | None, clock: Callable[[], float] = time.monotonic) -> None:
        """From now on. With None there is always time."""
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


def fitted(
    first_rounds: Sequence[CaseRound],
    seconds: float,
    estimate: Estimate,
    started: Collection[Target],
) -> tuple[int, float]:
    """How many of these fit at all, and the largest share of sample time with which they do."""

    def fitting(share: float) -> int:
        costs = estimate.each((job.with_share(share) for job in first_rounds), started)
        return len(list(takewhile(lambda total: total <= seconds, accumulate(costs))))

    most = fitting(SHARES[-1])
    return most, next(share for share in SHARES if fitting(share) == most)


def closed(record: Record) -> Record:
    """As finished, with the rounds that it got. `--resume` plans the others again."""
    missing = record.rounds_planned - len(record.rounds)
    added = max(0, record.rounds_added - missing)
    ended = replace(record, rounds_planned=len(record.rounds), rounds_added=added)
    return ended if record.rounds and missing > 0 else record


def given_up(rounds: int, shortened: int, pending: int, cases: int) -> str:
    """In words, which are none if nothing was."""
    counts = {
        f"{rounds} round(s)": rounds,
        f"sample time in {shortened} case(s)": shortened,
        f"{pending} of {cases} case(s), which stay pending": pending,
    }
    return ", then ".join(text for text, count in counts.items() if count)

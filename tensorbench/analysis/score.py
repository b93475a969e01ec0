"""Scores judged solutions: the share that is right, fast_p, and the geometric mean of speed-ups.

Only what the measurements show is counted, and only on problems that are sound tests.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean
from typing import NamedTuple

from tensorbench.analysis.ranking import Ranking, competes
from tensorbench.analysis.speedup import Speedup
from tensorbench.analysis.verdicts import Verdict
from tensorbench.results.record import Record, Results

THRESHOLDS = (0.5, 0.8, 1.0, 1.5, 2.0)
"""KernelBench prints fast_p for these, and for 0, which is the share that is right."""


def is_judged(results: Results) -> bool:
    """Return whether these are the results of `tensorbench judge`."""
    return results.settings.get("command") == "judge"


class Attempt(NamedTuple):
    """A solution on a sound problem. It has a speed-up over the reference if it is right."""

    case: Record
    speedup: Speedup | None


@dataclass(frozen=True)
class Score:
    """The score of some attempts. A skip counts as not right, or skipping would raise a score."""

    attempts: Sequence[Attempt]

    @property
    def right(self) -> float:
        """The share that passed every check."""
        return len(self._speedups) / len(self.attempts)

    @property
    def others(self) -> Counter[str]:
        """The number of attempts that are not right, by what became of them."""
        cases = (case for case, speedup in self.attempts if not speedup)
        return Counter("unchecked" if case.status == "ok" else case.status for case in cases)

    @property
    def mean(self) -> float | None:
        """The geometric mean over the right ones, in which a lead that is not shown counts as 1.

        A loss counts as it was measured, or a slow solution would gain from being noisy too.
        """
        ratios = [
            one.ratio if one.verdict == Verdict.FASTER else min(one.ratio, 1.0)
            for one in self._speedups
        ]
        return geometric_mean(ratios) if ratios else None

    def fast(self, threshold: float) -> float:
        """Return the share that is right, and shown to be over this many times as fast."""
        over = (one for one in self._speedups if one.low > threshold)
        shown = [one for one in over if threshold < 1 or one.verdict == Verdict.FASTER]
        return len(shown) / len(self.attempts)

    @property
    def _speedups(self) -> list[Speedup]:
        return [speedup for _, speedup in self.attempts if speedup]


class Scoring:
    """Sorts judged results into what counts for a score, and what is left out."""

    def __init__(self, ranking: Ranking) -> None:
        cases = ranking.results.cases
        references = {case.task: case for case in cases if case.backend == case.baseline}
        self.problems = [case for case in references.values() if case.status != "pending"]
        """The reference of each problem that was judged."""
        self.poor = [case for case in self.problems if not competes(case)]
        """Those whose problem is a poor test, or that did not run."""
        self.not_run = sum(not case.rounds for case in self.poor)
        self.attempts: list[Attempt] = []
        self.on_poor = self.pending = 0
        """The numbers of solutions that are left out, for either reason."""
        for case in (case for case in cases if case.backend != case.baseline):
            reference = references.get(case.task)
            if case.status == "pending" or not reference or reference.status == "pending":
                self.pending += 1
            elif competes(reference):
                speedup = ranking.speedup([(case, reference)]) if competes(case) else None
                self.attempts.append(Attempt(case, speedup))
            else:
                self.on_poor += 1

"""Finds how much faster one case is than a rival, and whether the measurements show it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from tensorbench.analysis import inference, verdicts
from tensorbench.analysis.inference import Estimate, Interval
from tensorbench.analysis.pairs import Pair, time_of
from tensorbench.analysis.verdicts import Verdict
from tensorbench.results.record import TRIMMED_SHARE, Record

LEAST_LEAD = 0.02
"""The smallest difference that makes one case faster than another.

The same code differs from itself by almost this much, depending on where its memory happens to
lie. `docs/methods/timeit_rates.py` measures how often a function then beats itself.
"""

ENOUGH_ROUNDS = 3
"""The fewest paired rounds that are relied on alone. With two, Student's quantile is 12.7."""


@dataclass(frozen=True)
class Speedup:
    """A rival's time over a case's own, with its 95% interval.

    The `verdict` is "faster" or "slower" if the interval is clear of 1 by 2%, "same" if it is
    within 5% of 1, and otherwise "unsure". Few rounds give a wide interval, and a single
    one may leave it from 0 to infinity.
    """

    ratio: float
    low: float
    high: float
    verdict: str

    def __repr__(self) -> str:
        figures = f"ratio={self.ratio:.4g}, low={self.low:.4g}, high={self.high:.4g}"
        return f"Speedup({figures}, verdict={self.verdict!r})"


def speedup(
    pairs: Sequence[tuple[Record, Record]],
    side_by_side: bool,
    threshold: float | None = None,
    drift: float = 0.0,
) -> Speedup:
    """Return the speed-up of the first case of each pair over the second, as a geometric mean.

    `side_by_side` is whether their rounds are of one run, and so can be paired. A `threshold`
    replaces both the 2% and the 5% of the verdict. `drift` widens the interval by that logarithm.
    """
    ratio = mean_ratio(pairs)
    limits = (LEAST_LEAD, verdicts.DEFAULT_THRESHOLD) if threshold is None else (threshold,) * 2
    margin, same = map(math.log1p, limits)
    unsure = None
    for of_rounds in _intervals(pairs, side_by_side, margin):
        interval = of_rounds._replace(low=of_rounds.low - drift, high=of_rounds.high + drift)
        verdict = verdicts.verdict_on(interval, margin, same)
        low, high = verdicts.as_ratio(-interval.high), verdicts.as_ratio(-interval.low)
        found = Speedup(ratio, low, high, verdict.value)
        if verdict is not Verdict.UNSURE:
            return found
        unsure = unsure or found
    return unsure or Speedup(ratio, 0.0, math.inf, Verdict.UNSURE.value)


def mean_ratio(pairs: Sequence[tuple[Record, Record]]) -> float:
    """Return the geometric mean of each second case's time over the first's."""
    ratios = [time_of(rival) / time_of(case) for case, rival in pairs]
    return ratios[0] if len(ratios) == 1 else geometric_mean(ratios)


def _intervals(
    pairs: Sequence[tuple[Record, Record]], side_by_side: bool, margin: float
) -> Iterator[Interval]:
    """Yield intervals for the change from the rival to the case, each for when the last is unsure.

    One that rests on another statistic than the times decides only if the times agree with it.
    """
    change = -math.log(mean_ratio(pairs))
    has_enough = all(len(side.rounds) >= ENOUGH_ROUNDS for pair in pairs for side in pair)
    if side_by_side and all(case.one_process for case, _ in pairs):
        # A few short samples can all be stalled, so nothing but enough pairs will do.
        if has_enough:
            if all(_have_trimmed_times(*pair) for pair in pairs):
                yield _of_turns(pairs, inference.paired_times)
            yield _of_turns(pairs, inference.paired).including(change, margin)
        return
    # The problems of a round share its process, so they are not independent observations.
    case, rival = map(_averaged, zip(*pairs, strict=True))
    (finding,) = verdicts.judge([Pair("", rival, case)], math.expm1(margin), side_by_side).findings
    if finding.interval:
        low, high = map(math.log, finding.interval)
        yield Interval(low, high).including(change, margin)
    if side_by_side and not has_enough:
        if len(pairs) > 1:
            # The problems' scatter shows the noise too, but for what slowed a whole process.
            changes = [-math.log(mean_ratio([pair])) for pair in pairs]
            yield from inference.intervals([inference.mean(changes)], inference.MAX_DRIFT)
        # This is a bound and no confidence interval, so it is given only where it shows a lead.
        bound = verdicts.by_best_samples(rival, case).including(change, margin)
        if verdicts.verdict_on(bound, margin) in verdicts.CHANGED:
            yield bound


def _have_trimmed_times(case: Record, rival: Record) -> bool:
    """Return whether both times are trimmed means of the same rounds, as Yuen's method needs."""
    rounds = len(case.rounds)
    trimmed = case.estimator == rival.estimator == "trimmed mean" and TRIMMED_SHARE * rounds >= 1
    return trimmed and rounds == len(rival.rounds)


def _of_turns(
    pairs: Sequence[tuple[Record, Record]],
    estimate: Callable[[Sequence[float], Sequence[float]], Estimate],
) -> Interval:
    """Return the interval of functions that took turns. Each problem had turns of its own."""
    each = [estimate(rival.medians, case.medians) for case, rival in pairs]
    (interval,) = inference.intervals([inference.combined(each)])
    return interval


def _averaged(cases: Sequence[Record]) -> Record:
    """Return a case whose every round is the geometric mean of these cases' rounds."""
    if len(cases) == 1:
        return cases[0]
    rounds = [
        replace(
            alike[0],
            median_ns=geometric_mean(one.median_ns for one in alike),
            min_ns=geometric_mean(one.min_ns for one in alike),
        )
        for alike in zip(*(case.rounds for case in cases), strict=False)
    ]
    return replace(cases[0], rounds=rounds)

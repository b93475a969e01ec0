"""How much faster one case is than a rival, and whether the measurements show it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean, median

from tensorbench.analysis import inference
from tensorbench.analysis import verdicts as comparison
from tensorbench.analysis.pairs import Pair
from tensorbench.analysis.verdicts import Verdict
from tensorbench.results.record import Record

LEAST_LEAD = 1.02
"""The same code differs from itself by almost this much, with where its memory happens to lie."""

SAME = 1 + comparison.DEFAULT_THRESHOLD
ENOUGH_ROUNDS, ENOUGH_TURNS = 3, 3


@dataclass(frozen=True)
class Speedup:
    """A rival's time over a case's own, with its 95% interval.

    The `verdict` is "faster" or "slower" if the interval is clear of 1 by 2%, "same" if it is
    within 5% of 1, and otherwise "unsure". Few rounds give a wide interval.
    """

    ratio: float
    low: float
    high: float
    verdict: str

    def __repr__(self) -> str:
        figures = f"ratio={self.ratio:.4g}, low={self.low:.4g}, high={self.high:.4g}"
        return f"Speedup({figures}, verdict={self.verdict!r})"


def speedup(pairs: Sequence[tuple[Record, Record]], side_by_side: bool = True) -> Speedup:
    """The geometric mean over pairs of a timed case and its rival.

    `side_by_side` is whether their rounds are of one run, and so can be paired.
    """
    ratio = mean_ratio(pairs)
    intervals = [
        (min(low, ratio), max(high, ratio)) for low, high in _intervals(pairs, side_by_side)
    ]
    low, high = min(intervals, key=lambda ends: ends[1] / ends[0], default=(0.0, math.inf))
    if low > LEAST_LEAD:
        verdict = Verdict.FASTER
    elif high < 1 / LEAST_LEAD:
        verdict = Verdict.SLOWER
    else:
        verdict = Verdict.SAME if low >= 1 / SAME and high <= SAME else Verdict.UNSURE
    return Speedup(ratio, low, high, verdict.value)


def mean_ratio(pairs: Sequence[tuple[Record, Record]]) -> float:
    """Return the geometric mean of each second case's time over the first's."""
    ratios = [time_of(rival) / time_of(case) for case, rival in pairs]
    return ratios[0] if len(ratios) == 1 else geometric_mean(ratios)


def time_of(case: Record) -> float:
    """Return a case's `ns_per_op`, or infinity if it has none."""
    return case.ns_per_op or math.inf


def time_ratio(case: Record, rival: Record) -> float:
    if case.one_process and min(len(case.rounds), len(rival.rounds)) > 1:
        # Their turns are so close that pairs cancel the drift that their medians hold.
        return math.exp(inference.paired(case.medians, rival.medians).change)
    return median(rival.medians) / median(case.medians)


def _intervals(
    pairs: Sequence[tuple[Record, Record]], side_by_side: bool
) -> Iterator[tuple[float, float]]:
    cases, rivals = zip(*pairs, strict=True)
    case, rival = _averaged(cases), _averaged(rivals)
    if side_by_side and case.one_process:
        # A few short samples can all be stalled, so nothing but enough pairs will do.
        if min(len(case.rounds), len(rival.rounds)) >= ENOUGH_TURNS:
            (judged,) = inference.judge([inference.paired(case.medians, rival.medians)], 0, 0, 1)
            yield _as_ratios(judged)
        return
    if interval := comparison.judge(Pair("", case, rival), LEAST_LEAD - 1, side_by_side).interval:
        yield interval
    if not side_by_side or min(len(case.rounds), len(rival.rounds)) >= ENOUGH_ROUNDS:
        return
    yield _as_ratios(comparison.by_best_samples(case, rival))
    if len(pairs) > 1:
        # The problems show the noise too, though they share their processes' luck.
        times = ([median(record.medians) for record in side] for side in (cases, rivals))
        (judged,) = inference.judge([inference.paired(*times)], inference.MAX_DRIFT, 0, 1)
        yield _as_ratios(judged)


def _as_ratios(judged: inference.Judged) -> tuple[float, float]:
    return comparison.as_ratio(judged.low), comparison.as_ratio(judged.high)


def _averaged(records: Sequence[Record]) -> Record:
    """One whose every round is the geometric mean of theirs."""
    rounds = [
        replace(
            alike[0],
            median_ns=geometric_mean(one.median_ns for one in alike),
            min_ns=geometric_mean(one.min_ns for one in alike),
        )
        for alike in zip(*(record.rounds for record in records), strict=False)
    ]
    return replace(records[0], rounds=rounds)

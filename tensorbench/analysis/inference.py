"""Estimates changes in time, with confidence intervals. A change is the logarithm of a ratio.

An observation is one round's median or its best sample. The samples within a round are not
independent, because whatever slows a process slows them all.

The constants that are called judgements have no derivation. `docs/methods/comparison_rates.py`
measures the rates of false alarms and of found slowdowns that they give together.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from importlib import import_module
from statistics import fmean, median, median_low
from types import ModuleType
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tensorbench.results.outcomes import Round
from tensorbench.results.record import TRIMMED_SHARE

Floats = NDArray[np.float64]

RISK = 0.05
"""The chance that any interval of a comparison misses its true change. It is the customary 5%."""

MIN_VARIANCE = 0.002**2
"""The least variance that a round is given, since a coarse clock can make rounds agree exactly.

It is a judgement: a tenth of the smallest difference that is ever reported.
"""

MAX_BORROWED_FREEDOM = 10.0
"""The most degrees of freedom that a case gains from the others' noise.

It is a judgement: Student's quantiles shrink little beyond it.
"""

BORROWED_PER_OWN = 2
"""The most degrees of freedom that a case gains for each of its own.

It is a judgement. Cases share processes, so over few rounds they can all be steady by chance.
"""

WEIGHT_OF_THE_MEDIAN_CASE = 4.0
"""The degrees of freedom with which the median case's variance raises that of a steadier case.

It is a judgement, made on a machine whose processes come in two speeds. There, three rounds that
were all fast by chance made the next run look like a regression.
"""

STEADY_VARIANCE = 0.02**2
"""The variance of rounds' medians below which their best samples have nothing to add.

It is a judgement: noise of this size is no more than the least allowance for drift.
"""

UNDISTURBED_SPREAD = 1.1
"""A case whose every median is within this factor of its best sample needs no added rounds.

It is a judgement, far below the factor of 1.5 to 2 by which other work slows a small case.
"""

AGREEMENT = 1.3
"""A round whose best sample is this much slower than another round's was disturbed throughout.

It is a judgement: above the usual variation between processes, and below that factor of 1.5.
"""

STARVED = 3.0
"""If most rounds' best samples are this much slower than the fastest, they had to wait for a core.

A neighbour that only shares a core or a cache was seen to slow a best sample by up to 2.4.
"""

ROUNDS_TO_AGREE = 4
"""The number of rounds that must agree. On a shared machine, three were too often all slow."""

MAX_ROUNDS_TO_AGREE = 9
"""The number of rounds after which none is added. It is a judgement: thrice the default."""

MIN_DRIFT = math.log(1.02)
"""The least allowance for drift between runs. The same code differs from itself by about this."""

MAX_DRIFT = math.log(1.12)
"""The largest allowance for drift. In simulations, it keeps drift's false alarms under 2%."""

MEDIAN_SQUARE = 0.455
"""The median of the square of a standard normal variable (chi-squared with one degree)."""

FORESEEN_ROUNDS = (*range(3, 10), *range(10, 30, 2), *range(30, 101, 10))
"""The numbers of rounds that may be suggested for an unsure case."""


class Estimate(NamedTuple):
    """A change, and how precisely some rounds give it."""

    change: float
    variance: float
    """The variance of `change`, multiplied by `rounds`."""

    freedom: float
    """The degrees of freedom of that variance."""

    rounds: float


class Interval(NamedTuple):
    """The changes that the measurements allow."""

    low: float
    high: float
    rounds_to_settle: int | None = None
    """The rounds with which it would clear the threshold, if the change and the noise stayed."""

    within_drift: bool = False
    """Whether drift could explain its distance from the threshold, so that rounds need pairing."""

    def including(self, change: float, margin: float) -> Self:
        """Also allow a change that another statistic gave, so that a verdict needs both.

        That change is not exact either, so it gets room on both sides. The room ends halfway to
        the `margin` beyond which a change counts, and so takes no verdict away.
        """
        room = min((self.high - self.low) / 4, abs(abs(change) - margin) / 2)
        return self._replace(low=min(self.low, change - room), high=max(self.high, change + room))


def undisturbed(bests: Sequence[float]) -> list[float]:
    """Return rounds' best samples, with the disturbed ones cut down to a time that would agree."""
    fastest, second, *_ = sorted(bests)
    if median(bests) > STARVED * fastest:  # Cutting would make a few lucky rounds look certain.
        return list(bests)
    return [min(best, max(AGREEMENT * fastest, second)) for best in bests]


def wants_another_round(rounds: Sequence[Round]) -> bool:
    """Return whether rounds disagree so much that even the fastest may have been disturbed."""
    medians, bests = [one.median_ns for one in rounds], [one.min_ns for one in rounds]
    if max(medians) <= UNDISTURBED_SPREAD * min(bests) or len(bests) >= MAX_ROUNDS_TO_AGREE:
        return False
    return sum(best <= AGREEMENT * min(bests) for best in bests) < ROUNDS_TO_AGREE


def are_steady(estimates: Sequence[Estimate]) -> bool:
    """Return whether the rounds of separate runs vary little. A few noisy cases count."""
    return fmean(estimate.variance for estimate in estimates) / math.pi < STEADY_VARIANCE


def worst_case(old: Sequence[float], new: Sequence[float], slowdown: float) -> Interval:
    """Return every change that is possible if chance slows no process by more than `slowdown`."""
    low = math.log(min(new)) - math.log(max(old)) - math.log(slowdown)
    return Interval(low, math.log(max(new)) - math.log(min(old)) + math.log(slowdown))


def separate(old: Sequence[float], new: Sequence[float]) -> Estimate:
    """Estimate the change of the median between two runs of at least two rounds each."""
    freedom = len(old) + len(new) - 2
    pooled = sum(_squares([math.log(time) for time in side]) for side in (old, new)) / freedom
    change = math.log(median(new) / median(old))
    # A median varies up to pi / 2 times as much as a mean, and there are two of them.
    return Estimate(change, math.pi * pooled, freedom, 2 / (1 / len(old) + 1 / len(new)))


def paired(old: Sequence[float], new: Sequence[float]) -> Estimate:
    """Estimate the trimmed mean of the changes in pairs of rounds that were measured side by side.

    The variance is Tukey and McLaughlin's. A stall on one side of a few pairs has no effect.
    """
    changes = sorted(math.log(b / a) for a, b in zip(old, new, strict=False))
    rounds = len(changes)
    trimmed = int(TRIMMED_SHARE * rounds)
    kept = changes[trimmed : rounds - trimmed]
    winsorized = [*[kept[0]] * trimmed, *kept, *[kept[-1]] * trimmed]
    variance = _squares(winsorized) / (rounds - 1) * (rounds / len(kept)) ** 2
    return Estimate(fmean(kept), variance, len(kept) - 1, rounds)


def paired_times(old: Sequence[float], new: Sequence[float]) -> Estimate:
    """Estimate the change of the trimmed mean from rounds that were measured side by side.

    This is Yuen's method for dependent groups. Each side is trimmed on its own, so the change is
    that between two times which can be printed. The variance is that of the pairs' differences,
    so whatever slowed both sides of a pair cancels.
    """
    rounds = min(len(old), len(new))
    trimmed = int(TRIMMED_SHARE * rounds)
    kept = rounds - 2 * trimmed
    logs = np.log([old[:rounds], new[:rounds]])
    middle = np.sort(logs)[:, trimmed : trimmed + kept]
    before, after = logs.clip(middle[:, :1], middle[:, -1:])
    variance = _squares((after - before).tolist()) * rounds / (kept * (kept - 1))
    return Estimate(float(np.mean(middle[1] - middle[0])), variance, kept - 1, rounds)


def mean(changes: Sequence[float]) -> Estimate:
    """Estimate the mean of at least two changes from their own scatter."""
    count = len(changes)
    return Estimate(fmean(changes), _squares(changes) / (count - 1), count - 1, count)


def combined(estimates: Sequence[Estimate]) -> Estimate:
    """Estimate the mean of independent estimates, with Satterthwaite's degrees of freedom."""
    change, variance, freedom, rounds = np.array(estimates, dtype=float).T
    shares = np.maximum(variance, MIN_VARIANCE) / rounds / len(estimates) ** 2
    total_freedom = shares.sum() ** 2 / (shares**2 / freedom).sum()
    figures = change.mean(), shares.sum() * rounds.mean(), total_freedom, rounds.mean()
    return Estimate(*map(float, figures))


def drift(estimates: Sequence[Estimate]) -> float:
    """Return how far the typical case moved beyond its noise, which may be the machine's doing."""
    change, variance, _, rounds = np.array(estimates, dtype=float).T
    excess = median_low(change**2) - MEDIAN_SQUARE * np.median(variance / rounds)
    return math.sqrt(np.clip(excess, MIN_DRIFT**2, MAX_DRIFT**2))


def intervals(
    estimates: Sequence[Estimate], allowance: float = 0, threshold: float = 0, tests: int = 1
) -> list[Interval]:
    """Return Student's interval for each of some estimates that are alike in noise.

    Each is widened by the `allowance` for drift. `RISK` is shared among `tests` intervals in all.
    The `threshold` only serves to find the rounds that would settle each.
    """
    variances, borrowed = _pooled(estimates)
    tail = RISK / 2 / tests

    def interval(estimate: Estimate, variance: float) -> Interval:
        change, _, freedom, rounds = estimate

        def half_width(of_rounds: float) -> float:
            own_freedom = freedom * (of_rounds - 1) / (rounds - 1)
            return _student(own_freedom + borrowed, tail) * math.sqrt(variance / of_rounds)

        distance = abs(abs(change) - threshold)
        within_drift = distance < allowance
        margin = distance if within_drift else distance - allowance
        at = bisect_left(FORESEEN_ROUNDS, True, key=lambda count: half_width(count) < margin)
        needed = FORESEEN_ROUNDS[at] if at < len(FORESEEN_ROUNDS) else None
        half = half_width(rounds) + allowance
        return Interval(change - half, change + half, needed, within_drift)

    return list(map(interval, estimates, variances))


@lru_cache(maxsize=1024)
def _student(freedom: float, tail: float) -> float:
    """Return the value that Student's distribution exceeds with the chance `tail`."""
    return -float(_special().stdtrit(freedom, tail))


def _special() -> ModuleType:
    """Import SciPy's special functions on first use, which spares workers and listings the time."""
    return import_module("scipy.special")


def _squares(values: Sequence[float]) -> float:
    """Return the sum of the squared distances from the mean."""
    centre = fmean(values)
    return sum((value - centre) ** 2 for value in values)


def _pooled(estimates: Sequence[Estimate]) -> tuple[list[float], float]:
    """Return each variance drawn toward the others', and the degrees of freedom that it gains.

    This is Smyth's empirical Bayes estimate: the more alike the cases' noise, the more they share.
    """
    own = [max(estimate.variance, MIN_VARIANCE) for estimate in estimates]
    if len(own) == 1:
        return own, 0.0
    variance, freedom = np.array(own), np.array([estimate.freedom for estimate in estimates])
    logs = np.log(variance) - _log_bias(freedom)
    unexplained = logs.var(ddof=1) - _special().polygamma(1, freedom / 2).mean()
    of_others = freedom.sum() - freedom.max()
    most = min(MAX_BORROWED_FREEDOM, BORROWED_PER_OWN * freedom.mean(), of_others)
    candidates = np.geomspace(most, 0.1, 200)
    borrowed = float(np.interp(unexplained, _special().polygamma(1, candidates / 2), candidates))
    typical = np.exp(logs.mean() + _log_bias(borrowed))

    def drawn(target: float, weight: float) -> Floats:
        return np.asarray((weight * target + freedom * variance) / (weight + freedom))

    cautious = drawn(float(np.median(variance)), WEIGHT_OF_THE_MEDIAN_CASE)
    return np.maximum(drawn(typical, borrowed), cautious).tolist(), borrowed


def _log_bias(freedom: Floats | float) -> Floats:
    """Return how far, on average, the logarithm of an estimated variance is from the true one's."""
    return np.asarray(_special().digamma(freedom / 2) - np.log(freedom / 2))

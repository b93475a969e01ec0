"""Intervals for changes in time. A change is the logarithm of a ratio.

An observation is one round's median or its best sample: samples within a process share its luck.
"""

import math
from collections.abc import Sequence
from importlib import import_module
from statistics import fmean, median, median_low
from types import ModuleType
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorbench.results.record import Round

Floats = NDArray[np.float64]

RISK = 0.05
"""That any interval of a comparison misses its true change."""

MIN_VARIANCE = 0.002**2
"""A coarse clock can give rounds that agree exactly."""

MAX_BORROWED_FREEDOM = 10.0
BORROWED_PER_OWN = 2
"""Cases share processes, so with few rounds they can all be steady by the same luck."""

DOUBT_OF_STEADINESS = 4.0
"""The least weight, in degrees of freedom, that the others' noise has on a steady case's. Where
processes come in two speeds, a few rounds can all be of one by luck."""

TRIMMED_SHARE = 0.2

STEADY_VARIANCE = 0.02**2
"""Of rounds' medians. Below it, their best samples have nothing to add."""

CALM = 1.1
"""Nothing disturbed a case whose every median is within this factor of its best sample."""

AGREEMENT = 1.3
"""A round was disturbed throughout if its best sample is this much slower than another round's."""

ROUNDS_TO_AGREE, MAX_ROUNDS_TO_AGREE = 4, 9
"""On a shared machine, three rounds too often agree only because all were disturbed."""

MIN_DRIFT, MAX_DRIFT = math.log(1.02), math.log(1.12)
MEDIAN_SQUARE = 0.455
"""Of normal noise, over its variance."""

FORESEEN_ROUNDS = np.array([*range(3, 10), *range(10, 30, 2), *range(30, 101, 10)])


class Observed(NamedTuple):
    change: float
    variance: float
    """Of `change`, times `rounds`."""

    freedom: int
    rounds: float


class Judged(NamedTuple):
    low: float
    high: float
    rounds_to_settle: int | None = None
    """With which the interval would clear the threshold, if the change and the noise stayed."""

    within_drift: bool = False
    """Whether drift could explain its distance from the threshold. Then those rounds need none."""

    def holding(self, change: float) -> "Judged":
        """Best samples are blind to a change in the others, so the medians must agree with them."""
        return self._replace(low=min(self.low, change), high=max(self.high, change))


def undisturbed(bests: Sequence[float]) -> list[float]:
    """Rounds' best samples, with the disturbed ones cut down to what would agree."""
    fastest, second, *_ = sorted(bests)
    return [min(best, max(AGREEMENT * fastest, second)) for best in bests]


def wants_another_round(rounds: Sequence[Round]) -> bool:
    """Whether they disagree, so that even the fastest of them may have been disturbed."""
    medians, bests = [one.median_ns for one in rounds], [one.min_ns for one in rounds]
    if max(medians) <= CALM * min(bests) or len(bests) >= MAX_ROUNDS_TO_AGREE:
        return False
    return sum(best <= AGREEMENT * min(bests) for best in bests) < ROUNDS_TO_AGREE


def are_steady(cases: Sequence[Observed]) -> bool:
    """By the mean, so that a few noisy cases among many steady ones count."""
    return fmean(case.variance for case in cases) / math.pi < STEADY_VARIANCE


def despite(luck: float, old: Sequence[float], new: Sequence[float]) -> Judged:
    """The least and the most change, if no process is slowed by a factor above `luck`."""
    low = math.log(min(new)) - math.log(max(old)) - math.log(luck)
    return Judged(low, math.log(max(new)) - math.log(min(old)) + math.log(luck))


def separate(old: Sequence[float], new: Sequence[float]) -> Observed:
    """From two runs of at least two rounds each. The change is that of their median."""
    freedom = len(old) + len(new) - 2
    pooled = sum(_squares([math.log(time) for time in side]) for side in (old, new)) / freedom
    change = math.log(median(new) / median(old))
    # A median varies up to pi / 2 times as much as a mean, and there are two of them.
    return Observed(change, math.pi * pooled, freedom, 2 / (1 / len(old) + 1 / len(new)))


def paired(old: Sequence[float], new: Sequence[float]) -> Observed:
    """From rounds measured side by side: a trimmed mean, with Tukey and McLaughlin's variance."""
    changes = sorted(math.log(b / a) for a, b in zip(old, new, strict=False))
    rounds = len(changes)
    trimmed = int(TRIMMED_SHARE * rounds)
    kept = changes[trimmed : rounds - trimmed]
    winsorized = [*[kept[0]] * trimmed, *kept, *[kept[-1]] * trimmed]
    variance = _squares(winsorized) / (rounds - 1) * (rounds / len(kept)) ** 2
    return Observed(fmean(kept), variance, len(kept) - 1, rounds)


def drift(cases: Sequence[Observed]) -> float:
    """How much of any change may be the machine's: what the typical case moved beyond its noise."""
    change, variance, _, rounds = np.array(cases, dtype=float).T
    excess = median_low(change**2) - MEDIAN_SQUARE * np.median(variance / rounds)
    return math.sqrt(np.clip(excess, MIN_DRIFT**2, MAX_DRIFT**2))


def judge(
    cases: Sequence[Observed], allowance: float, threshold: float, intervals: int
) -> list[Judged]:
    """Of cases that are alike in noise. The risk is shared among `intervals` in all."""
    change, variance, freedom, rounds = np.array(cases, dtype=float).T
    variance, borrowed = _pooled(np.maximum(variance, MIN_VARIANCE), freedom)
    tail = RISK / 2 / intervals

    def reach(own_freedom: Floats, of_rounds: Floats) -> Floats:
        levels, which = np.unique(own_freedom, return_inverse=True)
        quantiles = -_special().stdtrit(levels + borrowed, tail)
        return np.asarray(
            quantiles[which].reshape(own_freedom.shape) * np.sqrt(variance / of_rounds)
        )

    distance = abs(abs(change) - threshold)
    within_drift = distance < allowance
    margin = np.where(within_drift, distance, distance - allowance)
    foreseen = FORESEEN_ROUNDS[:, np.newaxis]  # A row for each, against the cases' columns.
    needed = _fewest_rounds(reach(freedom * (foreseen - 1) / (rounds - 1), foreseen) < margin)
    half = reach(freedom, rounds) + allowance
    columns = [column.tolist() for column in (change - half, change + half, needed, within_drift)]
    return [Judged(low, high, n or None, near) for low, high, n, near in zip(*columns, strict=True)]


def _fewest_rounds(enough: NDArray[np.bool_]) -> NDArray[np.int_]:
    """For each case; 0 where none of the foreseen do."""
    return np.where(enough.any(axis=0), FORESEEN_ROUNDS[enough.argmax(axis=0)], 0)


def _special() -> ModuleType:
    """On first use, which spares a worker and a listing the time."""
    return import_module("scipy.special")


def _squares(values: Sequence[float]) -> float:
    mean = fmean(values)
    return sum((value - mean) ** 2 for value in values)


def _pooled(variance: Floats, freedom: Floats) -> tuple[Floats, float]:
    """Each variance drawn toward the others', and the degrees of freedom that it gains by that.

    This is Smyth's empirical Bayes estimate: the more alike the cases' noise, the more they share.
    """
    if len(variance) == 1:
        return variance, 0.0
    logs = np.log(variance) - _log_bias(freedom)
    unexplained = logs.var(ddof=1) - _special().polygamma(1, freedom / 2).mean()
    of_others = freedom.sum() - freedom.max()
    most = min(MAX_BORROWED_FREEDOM, BORROWED_PER_OWN * freedom.mean(), of_others)
    candidates = np.geomspace(most, 0.1, 200)
    borrowed = float(np.interp(unexplained, _special().polygamma(1, candidates / 2), candidates))
    typical = np.exp(logs.mean() + _log_bias(borrowed))

    def drawn(target: float, weight: float) -> Floats:
        return (weight * target + freedom * variance) / (weight + freedom)

    doubted = drawn(float(np.median(variance)), DOUBT_OF_STEADINESS)
    return np.maximum(drawn(typical, borrowed), doubted), borrowed


def _log_bias(freedom: Floats | float) -> Floats:
    """How far, on average, the logarithm of an estimated variance is from the true one's."""
    return np.asarray(_special().digamma(freedom / 2) - np.log(freedom / 2))

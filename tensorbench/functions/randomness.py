"""Checks a result against a random reference, as far as that can be done."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorbench.api import Array, ArrayModule, WrongResult, traits
from tensorbench.api.pieces import sample_of
from tensorbench.verify.diagnosis import told_apart
from tensorbench.verify.sums import finite, largest, wide

# The numbers here are judgements, made so that an honest function is next to never refused.

RUNS = 16
"""The reference runs this often, which is enough for a large output."""

MORE_RUNS = 80
"""If those runs would pass a result that has no randomness, it runs this often in all."""

MEAN_SHARE = 1 / 4
"""Each element's mean is taken from this share of the runs. The others show how far the statistics
scatter."""

DEVIATIONS = 12
"""With the 11 degrees of freedom of `RUNS`, Student's t exceeds this once in ten million times."""

FEWER_DEVIATIONS = 7
"""With the 59 of `MORE_RUNS` it exceeds 6 as seldom. One more allows for skewed statistics."""

SPARE = 2
"""A result without randomness scatters too, so it must miss by this many more deviations."""

LEAST_TOLERANCE = 0.005
"""A statistic may also be off by this share of the values' rms, or by four of their roundoffs."""

MIN_ELEMENTS = 64
"""The statistics of fewer elements are too far from being normally distributed."""

MAX_SCATTER = 0.25
"""If the runs' spreads differ by this share, few draws decide all, and no run is typical."""

ALIKE = 0.3
"""A seeded result is drawn alike if it is this much nearer to the reference's than others are."""

STATISTICS = ("mean", "size along the reference's mean", "spread around the reference's mean")


class _Output(NamedTuple):
    mean: Array
    """The mean of each element of a sample."""

    centres: Array
    margins: Array
    """The means of the `STATISTICS` over the runs, and how far from those a run may be."""

    is_finite: bool
    is_judged: bool
    """Whether the statistics say enough to hold a result to them."""

    is_decisive: bool
    """Whether they would also refuse a result that has no randomness."""

    seeded: Array
    """The sample of the seeded run."""


class Draws:
    """What several runs of a random reference on one filling gave."""

    def __init__(
        self, xp: ArrayModule, run: Callable[[], Sequence[Array]], seeded: Sequence[Array]
    ) -> None:
        self._xp = xp
        runs: list[list[Array]] = []
        finites = []
        for count in (RUNS, MORE_RUNS):
            while len(runs) < count:
                results = run()
                if [array.shape for array in results] != [array.shape for array in seeded]:
                    raise ValueError("the reference's results have random shapes; pass check=")
                runs.append(list(map(self._sample, results)))
                finites.append(list(map(self._is_finite, results)))
            self._outputs = [
                self._summary([one[at] for one in runs], all(one[at] for one in finites), array)
                for at, array in enumerate(seeded)
            ]
            if all(output.is_decisive or not output.is_judged for output in self._outputs):
                break

    @property
    def can_be_judged(self) -> bool:
        """Whether the statistics of every output say enough to find a wrong result."""
        return all(output.is_decisive for output in self._outputs)

    def hold(self, names: Sequence[str], results: Sequence[Array]) -> None:
        """Raise WrongResult unless the results could be another run's."""
        for name, array, output in zip(names, results, self._outputs, strict=True):
            if output.is_finite and not self._is_finite(array):
                raise WrongResult(f"{name} holds NaN or infinity, and the random reference never")
            if not output.is_judged:
                continue
            scale = math.hypot(*output.centres[1:])
            least = max(LEAST_TOLERANCE, 4 * traits(array.dtype).roundoff) * scale
            found = self._statistics(self._sample(array), output.mean)
            for what, value, centre, margin in zip(
                STATISTICS, found, output.centres, output.margins, strict=True
            ):
                if abs(value - centre) > (allowed := margin + least):
                    own, usual = told_apart(value, centre, 3)
                    raise WrongResult(
                        f"{name}'s {what} is {own}, where the random reference's is {usual} "
                        f"give or take {allowed:.2g}"
                    )

    def are_drawn_alike(self, results: Sequence[Array]) -> bool:
        """Return whether results with the reference's seed have its random numbers."""
        for array, output in zip(results, self._outputs, strict=True):
            spread = output.centres[-1]
            gap = self._rms(self._sample(array) - output.seeded)
            # Few elements may be that near by chance, but would not be equal.
            near = ALIKE if output.is_judged else 16 * traits(array.dtype).roundoff
            if output.margins.any() and gap > near * spread:
                return False
        return any(output.margins.any() for output in self._outputs)

    def _summary(self, samples: Sequence[Array], is_finite: bool, seeded: Array) -> _Output:
        count = round(MEAN_SHARE * len(samples))
        mean = sum(samples[:count]) / count
        figures = np.array([self._statistics(one, mean) for one in samples[count:]])
        centres, deviations = figures.mean(0), (figures - figures[0]).std(0, ddof=1)
        is_steady = not deviations.any()  # This output is not random, but another one is.
        is_typical = 0 < deviations[-1] < MAX_SCATTER * centres[-1]
        is_judged = is_steady or (is_typical and seeded.size >= MIN_ELEMENTS)
        # A result without randomness has only the spread that is left in the mean of the runs.
        gap = centres[-1] * (1 - 1 / math.sqrt(count + 1))
        factor = DEVIATIONS if len(samples) < MORE_RUNS else FEWER_DEVIATIONS
        is_decisive = is_steady or (is_judged and (factor + SPARE) * deviations[-1] < gap)
        margins = (factor if is_decisive else DEVIATIONS) * deviations
        sample = self._sample(seeded)
        return _Output(mean, centres, margins, is_finite, is_judged, is_decisive, sample)

    def _statistics(self, sample: Array, mean: Array) -> tuple[float, float, float]:
        along = float((sample * mean).mean()) / (self._rms(mean) or 1.0)
        return float(sample.mean()), along, self._rms(sample - mean)

    def _sample(self, array: Array) -> Array:
        return finite(self._xp, wide(self._xp, sample_of(array)))

    def _is_finite(self, array: Array) -> bool:
        xp = self._xp
        return not largest(xp, array.shape, lambda at: ~xp.isfinite(wide(xp, array[at])))

    def _rms(self, values: Array) -> float:
        return math.sqrt(float((values * values).mean()))

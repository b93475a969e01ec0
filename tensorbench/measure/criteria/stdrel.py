"""`--stopping-criterion stdrel`, the default: stop once the noise is low, or stops changing."""

import math
from collections import deque
from collections.abc import Mapping
from typing import Any

from tensorbench.api import Criterion, Option
from tensorbench.api.parsers import non_negative


class StdRel(Criterion):
    """NVBench's criterion of that name, whose defaults and constants it has."""

    name = "stdrel"
    parameters = (
        Option(
            "--min-time",
            "timed seconds before a case may stop",
            non_negative,
            default=0.5,
            metavar="S",
            split=True,
            quick=0.05,
        ),
        Option(
            "--max-noise",
            "relative standard deviation at which a case stops",
            non_negative,
            default=0.5,
            metavar="PERCENT",
        ),
    )

    MIN_FOR_NOISE = 5
    """The noise is not estimated from fewer samples."""

    HISTORY = 512
    """This many of the latest estimates of the noise are kept."""

    LONGEST_UNDEFINED_STREAK = 64
    """Sampling stops after this many samples in a row that leave the noise undefined."""

    MIN_FOR_PLATEAU = 65
    """A plateau needs this many estimates."""

    PLATEAU_EVERY = 16
    """A plateau is looked for once in this many samples."""

    PLATEAU_SPREAD = 0.05
    """The noise is on a plateau if its estimates spread by less than this share of their mean."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self._min_time: float = options["min_time"]
        self._max_noise: float = options["max_noise"] / 100
        self._count = 0
        self._total = 0.0
        self._mean = 0.0
        self._squared_deviations = 0.0
        self._noises: deque[float] = deque(maxlen=self.HISTORY)
        self._undefined_streak = 0

    def add(self, seconds: float) -> None:
        self._count += 1
        self._total += seconds
        deviation = seconds - self._mean
        self._mean += deviation / self._count
        self._squared_deviations += deviation * (seconds - self._mean)
        if self._count < self.MIN_FOR_NOISE:
            return
        if self._mean > 0:
            variance = self._squared_deviations / (self._count - 1)
            self._noises.append(math.sqrt(variance) / self._mean)
            self._undefined_streak = 0
        else:
            self._undefined_streak += 1

    def finished(self) -> bool:
        if self._undefined_streak >= self.LONGEST_UNDEFINED_STREAK:
            return True
        return self._total > self._min_time and self._settled()

    def unmet(self) -> list[str]:
        met = {"--min-time": self._total > self._min_time, "--max-noise": self._settled()}
        return [flag for flag, holds in met.items() if not holds]

    def _settled(self) -> bool:
        if not self._noises or self._undefined_streak:
            return False
        return self._noises[-1] < self._max_noise or self._on_plateau()

    def _on_plateau(self) -> bool:
        noises = self._noises
        if len(noises) < self.MIN_FOR_PLATEAU or self._count % self.PLATEAU_EVERY:
            return False
        mean = math.fsum(noises) / len(noises)
        spread = math.sqrt(math.fsum((noise - mean) ** 2 for noise in noises) / len(noises))
        return spread < self.PLATEAU_SPREAD * mean

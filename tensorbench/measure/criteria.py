"""When a measurement has enough samples."""

import math
from collections import deque


class StdRel:
    """NVBench's default: stop once the noise is low, or has stopped changing."""

    FEWEST_FOR_NOISE = 5
    HISTORY = 512
    LONGEST_UNDEFINED_STREAK = 64
    FEWEST_FOR_PLATEAU = 65
    PLATEAU_EVERY = 16
    PLATEAU_SPREAD = 0.05

    def __init__(self, min_time: float, max_noise: float) -> None:
        self._min_time = min_time
        self._max_noise = max_noise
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
        if self._count < self.FEWEST_FOR_NOISE:
            return
        if self._mean > 0:
            self._noises.append(
                math.sqrt(self._squared_deviations / (self._count - 1)) / self._mean
            )
            self._undefined_streak = 0
        else:
            self._undefined_streak += 1

    def finished(self) -> bool:
        if self._undefined_streak >= self.LONGEST_UNDEFINED_STREAK:
            return True
        if self._total <= self._min_time or not self._noises or self._undefined_streak:
            return False
        return self._noises[-1] < self._max_noise or self._on_plateau()

    def _on_plateau(self) -> bool:
        noises = self._noises
        if len(noises) < self.FEWEST_FOR_PLATEAU or self._count % self.PLATEAU_EVERY:
            return False
        mean = math.fsum(noises) / len(noises)
        spread = math.sqrt(math.fsum((noise - mean) ** 2 for noise in noises) / len(noises))
        return spread < self.PLATEAU_SPREAD * mean

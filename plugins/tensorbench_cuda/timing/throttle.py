"""This module drops samples that were taken at a low clock, and lets the GPU recover."""

from tensorbench_cuda.timing.gpu import Gpu

DROPS_BEFORE_GROWTH = 3
"""As in NVBench, the pause starts to grow after this many dropped samples in a row."""

GROWTH = 1.5
"""As in NVBench, the pause then grows by this multiple of itself at each drop."""

MAX_DELAY_STEP = 0.5
"""As in NVBench, it grows by at most this many seconds at a time."""


class Throttle:
    def __init__(self, gpu: Gpu, threshold_percent: float, delay: float) -> None:
        self._gpu = gpu
        self._lowest_clock = gpu.default_clock * threshold_percent / 100
        self._first_delay = self._delay = delay
        self._drops_in_a_row = 0
        self.kept_clocks: list[float] = []
        self.dropped_clocks: list[float] = []

    def accepts(self, clock: float | None) -> bool:
        """Return whether a sample taken at this clock counts. If it does not, pause first."""
        if clock is None:
            return True
        if clock >= self._lowest_clock:
            self.kept_clocks.append(clock)
            self._drops_in_a_row, self._delay = 0, self._first_delay
            return True
        self.dropped_clocks.append(clock)
        self._drops_in_a_row += 1
        if self._drops_in_a_row > DROPS_BEFORE_GROWTH:
            self._delay += min(GROWTH * self._delay, MAX_DELAY_STEP)
        self._gpu.sleep(self._delay)
        return False

"""This module drops samples that were taken while the GPU throttled, and lets it recover.

A GPU throttles if its clock is low under load and changes after a pause. One whose clock is locked,
or is low by design, keeps the same clock, and its samples count.
"""

import math

from tensorbench_cuda.timing.gpu import Gpu

DROPS_BEFORE_GROWTH = 3
"""As in NVBench, the pause starts to grow after this many dropped samples in a row."""

GROWTH = 1.5
"""As in NVBench, the pause then grows by this multiple of itself at each drop."""

MAX_DELAY_STEP = 0.5
"""As in NVBench, it grows by at most this many seconds at a time."""

FURTHER_PAUSES = (0.1, 0.2)
"""A clock is steady if it is the same after the usual pause, and after these seconds too. They are
a judgement: a power limit lets go within tens of milliseconds.
"""

SAME_CLOCK = 0.03
"""Two readings within this share are of one clock. A GPU's steps of 15 MHz are 1 to 3% of it."""

READING_TIME = 0.0002
"""The clock is read over this many seconds, which is 200 ticks of the coarsest GPU's timer."""


class Throttle:
    """A throttle judges the clock of each sample of one call, and remembers them."""

    def __init__(self, gpu: Gpu, threshold_percent: float, delay: float) -> None:
        self._gpu = gpu
        self._threshold = threshold_percent / 100
        self._first_delay = self._delay = delay
        self._drops_in_a_row = 0
        self.kept_clocks: list[float] = []
        self.dropped_clocks: list[float] = []
        self.steady_clock: float | None = None
        """This is the low but steady clock at which some samples were kept, if any were."""

    def learn_clock(self) -> None:
        """Find out whether the clock is low and steady, so that sampling loses no time to that."""
        self.accepts(self._read_clock() or None)

    def accepts(self, clock: float | None) -> bool:
        """Return whether a sample taken at this clock counts. If it does not, pause first."""
        gpu = self._gpu
        if clock is None:
            return True
        if clock >= self._threshold * gpu.default_clock:
            gpu.steady_clock = None
        elif self._is_known(clock) or self._outlasts_pauses(clock):
            self.steady_clock = gpu.steady_clock
        else:
            self.dropped_clocks.append(clock)
            self._drops_in_a_row += 1
            return False
        self.kept_clocks.append(clock)
        self._drops_in_a_row, self._delay = 0, self._first_delay
        return True

    def _is_known(self, clock: float) -> bool:
        """Return whether the clock is high enough, for a GPU that was found to stay low."""
        return clock >= self._threshold * (self._gpu.steady_clock or math.inf)

    def _outlasts_pauses(self, clock: float) -> bool:
        """Pause, and return whether the GPU keeps this clock however long it rests."""
        if self._drops_in_a_row >= DROPS_BEFORE_GROWTH:
            self._delay += min(GROWTH * self._delay, MAX_DELAY_STEP)
        for pause in (self._delay, *FURTHER_PAUSES):
            self._gpu.sleep(pause)
            if not math.isclose(self._read_clock(), clock, rel_tol=SAME_CLOCK):
                return False
        self._gpu.steady_clock = clock
        return True

    def _read_clock(self) -> float:
        """Return the clock while the GPU does no more than spin in the gate."""
        gpu = self._gpu
        gpu.stamp_before()
        with gpu.gate(READING_TIME):
            gpu.stamp_after()
            gpu.sleep(READING_TIME)
        gpu.synchronize()
        return gpu.sm_clock() or 0.0

"""This module learns whether a call can be queued behind the gate, and how long that may take.

A call that waits for the GPU would never let the host open the gate, so the gate has a timeout. A
call of about a thousand launches waits too, for room in the driver's queue.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from tensorbench_cuda.timing.gpu import Gpu

TIMEOUT = 0.1
"""The gate waits this many seconds, plus a few calls' time. It is a judgement: far longer than a
launch takes, and short enough to lose twice on a call that waits for the GPU.
"""

FIRST_TIMEOUTS = (0.01, 0.04)
"""These take its place until the gate has held once. They are shorter, so that a quick function
that waits for the GPU costs `tb.timeit` only 50 ms.
"""

CALLS_IN_TIMEOUT = 4
"""The timeout grows by this many calls' time, as a margin for a call that is slow to launch."""

MAX_TIMEOUTS = len(FIRST_TIMEOUTS)
"""The gate is given up after this many timeouts in a row. A single one may be a stall of the host.
"""


class Gate:
    """A gate keeps count of one call's timeouts, and chooses the next timeout."""

    def __init__(self, usable: bool = True) -> None:
        self.call_time = 0.0
        """This is how many seconds the latest warm-up call took."""

        self.waived = False
        """This is true if samples do without it in any case, as when a rival's must."""

        self.has_held = False
        self._timeouts = 0 if usable else MAX_TIMEOUTS

    @property
    def usable(self) -> bool:
        """This is false once the work has shown that it waits for the GPU."""
        return self._timeouts < MAX_TIMEOUTS

    @property
    def in_use(self) -> bool:
        """This is true if samples are taken behind it."""
        return self.usable and not self.waived

    @contextmanager
    def closed(self, gpu: Gpu) -> Iterator[None]:
        """Hold the timed stream back while the block launches its work."""
        least = TIMEOUT if self.has_held else FIRST_TIMEOUTS[self._timeouts]
        with gpu.gate(least + CALLS_IN_TIMEOUT * self.call_time):
            yield

    def held(self, gpu: Gpu) -> bool:
        """Return whether the gate stayed closed to the end of the latest block.

        Call this once for each block, after waiting for the GPU.
        """
        if gpu.gate_timed_out():
            self._timeouts += 1
            return False
        self._timeouts, self.has_held = 0, True
        return True

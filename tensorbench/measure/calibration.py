"""Finds how many calls make a sample, for both ways of sampling."""

from collections.abc import Callable
from typing import NamedTuple

MAX_LOOPS = 2**30
"""Even calls of a hundredth of a nanosecond would fill a sample with fewer loops than this."""

TRIES = 3
"""A count is accepted on the least of this many samples, so that a stall cannot fix it too low."""

LONGEST_STALL = 0.1
"""A sample of more seconds is believed at once: a scheduler's time slices are much shorter."""

NO_GROWTH = "its time does not grow with the number of iterations"


class Calibration(NamedTuple):
    """A power of two of calls, and what a sample of them took."""

    loops: int
    seconds: float
    """What the timer counted."""

    wall: float
    """The wall time, with what the timer leaves out, such as restoring inputs."""


def calibrate(
    seconds: Callable[[int], float | None],
    now: Callable[[], float],
    shortest: float,
    longest_untimed: float,
) -> Calibration:
    """Double the loops until they last `shortest` seconds, or add too much untimed work."""

    def sample(loops: int) -> Calibration:
        start = now()
        timed = seconds(loops) or 0.0
        return Calibration(loops, timed, now() - start)

    def is_enough(one: Calibration) -> bool:
        return one.seconds >= shortest or one.wall - first.wall - one.seconds > longest_untimed

    first = latest = sample(1)
    while True:
        for _ in range(TRIES - 1):
            if is_enough(latest) and latest.wall < LONGEST_STALL:
                latest = min(latest, sample(latest.loops), key=lambda one: one.wall)
        if is_enough(latest):
            return latest
        if latest.loops == 1:
            first = latest  # The very first sample may have been stalled.
        if latest.loops >= MAX_LOOPS:
            raise RuntimeError(NO_GROWTH)
        latest = sample(2 * latest.loops)

"""Keeps the threads that one function leaves spinning out of the next function's turn.

A pool's threads spin for a while after their work, in case more comes: OpenBLAS's for about 0.1 s.
Two pools that take turns then share the cores, and each reads several times too slow.
"""

from collections.abc import Set

from tensorbench.api.device import HostClock

LONGEST_SPIN = 0.5
"""Thread pools spin for up to 0.2 s by default (Intel's OpenMP), so a longer spin has no end."""

POLL_SECONDS = 0.0005
"""This is half a sample, so that a pool which spins only briefly costs little to wait for."""

NEVER_RESTS = "a thread of this process kept running through all the turns, and may have slowed it"


class Pools:
    """The threads that are still running from the latest turn."""

    def __init__(self, clock: HostClock, share_the_cores: bool = True) -> None:
        """Wait for what has run before the turns. Threads that only launch work are let be."""
        self.clock = clock if share_the_cores else clock._replace(running_threads=lambda _: set())
        self.endless: set[int] = set()
        """The threads that did not stop, and are no longer waited for."""
        self._left = self.clock.running_threads(None)
        self.longest_wait = 0.0
        """The most seconds that a turn has had to wait."""
        self._wait_for(self._left)

    def running(self) -> Set[int]:
        """Return the threads of the function that has just had its turn."""
        self._left = self.clock.running_threads(None)
        return self._left

    def hand_over(self, own: Set[int]) -> None:
        """Wait for all threads but the next function's `own`, which would spin for it anyway."""
        self.longest_wait = max(self.longest_wait, self._wait_for(self._left - own))
        self._left = own

    def _wait_for(self, threads: Set[int]) -> float:
        """Return the seconds that the threads took to stop, or 0 if they did not."""
        if not (threads := threads - self.endless):
            return 0.0
        start = self.clock.now()
        while threads := self.clock.running_threads(threads):
            if self.clock.now() - start > LONGEST_SPIN:
                self.endless |= threads
                return 0.0
            self.clock.sleep(POLL_SECONDS)
        return self.clock.now() - start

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
        self._waits: list[float] = []
        self._awaited: Set[int] = set()
        self._wait_for(self._left)

    @property
    def longest_wait(self) -> float:
        """The most seconds that one function has had to wait for the threads of another."""
        return max(self._waits, default=0.0)

    def hand_over(self, own: Set[int]) -> None:
        """Wait for all threads but the next function's `own`, which would spin for it anyway."""
        self._awaited, self._left = self._left - own, own
        if self._awaited:
            self._waits.append(self._wait_for(self._awaited))

    def own_threads(self) -> Set[int]:
        """Find the threads that the function which has just had its turn leaves running."""
        self._left = self.clock.running_threads(None)
        if self._awaited and self._awaited <= self._left:
            self._waits.pop()  # They share a pool, so that wait will not come again.
        return self._left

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

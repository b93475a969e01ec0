"""Samples kernels in turns, so that whatever disturbs one disturbs its rivals too."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tensorbench.api import Timer
from tensorbench.measure.calibration import calibrate
from tensorbench.measure.sampler import CLOCK_STEP, Samples
from tensorbench.measure.workload import Times
from tensorbench.results.record import grouped

# These are judgements. docs/methods/timeit_rates.py measures how well they work together.

TURN_TIME = 0.001
"""The seconds of a sample are fewer than a scheduler's time slice, so that most are whole."""

ROUNDS = 20
"""Consecutive turns are alike, so the statistics get the medians of this many runs of them."""

TURNS_PER_ROUND = 5
"""A round has this many turns where there are enough, so that its median outvotes two stalls."""

MIN_TURNS = 5
"""Sampling goes on past its time, up to its limit, for this many samples of each kernel."""

MAX_DROPPED = 10
"""A device may drop the first samples while it learns how to time a kernel, but not this many."""


@dataclass
class _Player:
    """One kernel's timer, and the samples or the error that it has given."""

    timer: Timer
    loops: int = 0
    samples: dict[int, float] = field(default_factory=dict)
    """The seconds per call, by turn."""

    error: Exception | None = None

    def sample(self, turn: int, now: Callable[[], float]) -> None:
        try:
            self.loops = self.loops or self._calibrate(now)
            if self.loops > 1:
                self.timer.seconds(1)  # Its rivals have had the caches since its last turn.
            if (seconds := self.timer.seconds(self.loops)) is not None:
                self.samples[turn] = max(seconds, CLOCK_STEP) / self.loops
        except Exception as error:
            self.error = error

    def times(self, turns: int) -> Times | Exception:
        """Group the samples into rounds. Rivals' rounds hold the same turns, and so are pairs."""
        if self.error or not self.samples:
            return self.error or RuntimeError("every sample was dropped, as when a GPU throttles")
        count = min(ROUNDS, turns, max(MIN_TURNS, turns // TURNS_PER_ROUND))
        rounds = [
            Samples([self.samples[turn] for turn in own], self.loops, "max-time")
            for own in grouped(self.samples, lambda turn: turn * count // turns).values()
        ]
        return Times(rounds, self.timer.method)

    def _calibrate(self, now: Callable[[], float]) -> int:
        """Make rivals' samples equally long, or a busy machine would interrupt some more often."""
        if self.timer.single_calls:
            return 1
        found = calibrate(self.timer.seconds, now, TURN_TIME / 2, TURN_TIME / 2)
        return max(1, round(found.loops * TURN_TIME / max(found.wall, found.seconds)))


def take_turns(
    timers: Sequence[Timer],
    seconds: float,
    limit: float,
    now: Callable[[], float],
    progress: Callable[[float], object],
) -> list[Times | Exception]:
    """Sample for `seconds`, or up to `limit` if the turns are too few, and return each one's times.

    A timer that raises takes no more turns, and its error is returned in place of its times.
    """
    players = [_Player(timer) for timer in timers]
    start, order, turns, shuffler = now(), players, 0, random.Random(0)
    while order := [player for player in order if player.error is None]:
        shuffler.shuffle(order)  # A fixed order could keep step with the scheduler's slices.
        for player in order:
            player.sample(turns, now)
        turns, spent = turns + 1, now() - start
        progress(min(1.0, spent / max(seconds, CLOCK_STEP)))
        enough = all(len(player.samples) >= MIN_TURNS for player in order)
        each_has_one = all(player.samples for player in order) or turns >= MAX_DROPPED
        if each_has_one and spent >= (seconds if enough else limit):
            break
    return [player.times(turns) for player in players]

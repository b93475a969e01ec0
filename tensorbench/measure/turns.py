"""Samples kernels in turns, so that whatever disturbs one disturbs its rivals too."""

import random
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field

from tensorbench.api import Timer
from tensorbench.measure.calibration import calibrate
from tensorbench.measure.pools import Pools
from tensorbench.measure.sampler import CLOCK_STEP, Samples
from tensorbench.measure.workload import Times
from tensorbench.results.record import grouped

# These are judgements. docs/methods/timeit_rates.py measures how well they work together.

TURN_TIME = 0.001
"""The seconds of a sample are fewer than a scheduler's time slice, so that most are whole."""

SHORTEST_SAMPLE = TURN_TIME / 2
"""Rounding the loops leaves no sample this short, so the kernel has become faster."""

LONGEST_LEAD_IN = 0.02
"""A call of more seconds gets no untimed one before it, since waking up is a small part of it."""

SAMPLING_SHARE = 0.2
"""Where a turn must wait for spinning threads, it goes on sampling for this share of that wait."""

ROUNDS = 20
"""Consecutive turns are alike, so the statistics get the medians of this many runs of them."""

TURNS_PER_ROUND = 5
"""A round has this many turns where there are enough, so that its median outvotes two stalls."""

MIN_TURNS = 5
"""Sampling goes on past its time, up to its limit, for this many turns of each kernel."""

MAX_DROPPED = 10
"""A device may drop the first samples while it learns how to time a kernel, but not this many."""


@dataclass
class _Rival:
    """One kernel's timer, and the samples or the error that it has given."""

    timer: Timer
    now: Callable[[], float]
    loops: int = 0
    sample_wall: float = 0.0
    """The seconds that its latest sample took, with what the timer leaves out."""

    threads: Set[int] | None = None
    """The threads that it leaves running, once that is known."""

    samples: dict[int, list[float]] = field(default_factory=dict)
    """The seconds per call, by turn."""

    error: Exception | None = None

    def take_turn(self, turn: int, pools: Pools) -> None:
        pools.hand_over(self.threads or set())
        try:
            self.loops = self.loops or self._calibrate()
            if not self.timer.single_calls and self.sample_wall < LONGEST_LEAD_IN:
                self.timer.seconds(1)  # Its rivals have had the caches, and its threads may sleep.
            end = self.now() + SAMPLING_SHARE * pools.longest_wait
            self._sample(turn)
            while not self.timer.single_calls and self.now() + self.sample_wall < end:
                self._sample(turn)
        except Exception as error:
            self.error, self.threads = error, None
        if self.threads is None:
            self.threads = pools.own_threads()

    def _sample(self, turn: int) -> None:
        start = self.now()
        seconds = self.timer.seconds(self.loops)
        self.sample_wall = max(self.now() - start, CLOCK_STEP)
        if seconds is not None:
            self.samples.setdefault(turn, []).append(max(seconds, CLOCK_STEP) / self.loops)
        if not self.timer.single_calls and self.sample_wall < SHORTEST_SAMPLE:
            # It was compiling, or was stalled, when it was calibrated.
            self.loops, self.threads = max(self.loops, self._calibrate()), None

    def times(self, turns: int) -> Times | Exception:
        """Group the samples into rounds. Rivals' rounds hold the same turns, and so are pairs."""
        if self.error or not self.samples:
            return self.error or RuntimeError("every sample was dropped, as when a GPU throttles")
        count = min(ROUNDS, turns, max(MIN_TURNS, turns // TURNS_PER_ROUND))
        rounds = [
            Samples([one for turn in own for one in self.samples[turn]], self.loops, "max-time")
            for own in grouped(self.samples, lambda turn: turn * count // turns).values()
        ]
        return Times(rounds, self.timer.method)

    def _calibrate(self) -> int:
        """Make rivals' samples equally long, or a busy machine would interrupt some more often."""
        if self.timer.single_calls:
            return 1
        found = calibrate(self.timer.seconds, self.now, TURN_TIME / 2, TURN_TIME / 2)
        self.sample_wall = found.wall
        return max(1, round(found.loops * TURN_TIME / max(found.wall, found.seconds)))


def take_turns(
    timers: Sequence[Timer],
    seconds: float,
    limit: float,
    pools: Pools,
    progress: Callable[[float], object],
    after_turn: Callable[[], object],
    sample_clock: Callable[[], float] | None = None,
) -> list[Times | Exception]:
    """Sample for `seconds`, or up to `limit` if the turns are too few, and return each one's times.

    A timer that raises takes no more turns, and its error is returned in place of its times. The
    length of a sample is chosen by the pools' clock, unless there is a `sample_clock`.
    """
    now = pools.clock.now
    rivals = [_Rival(timer, sample_clock or now) for timer in timers]
    start, order, turns, shuffler = now(), rivals, 0, random.Random(0)
    while order := [rival for rival in order if rival.error is None]:
        shuffler.shuffle(order)  # A fixed order could keep step with the scheduler's slices.
        for rival in order:
            rival.take_turn(turns, pools)
            after_turn()
        turns, spent = turns + 1, now() - start
        progress(min(1.0, spent / max(seconds, CLOCK_STEP)))
        enough = all(len(rival.samples) >= MIN_TURNS for rival in order)
        each_has_one = all(rival.samples for rival in order) or turns >= MAX_DROPPED
        if each_has_one and spent >= (seconds if enough else limit):
            break
    return [rival.times(turns) for rival in rivals]

"""Estimates how long rounds will take: first from each case's work, then from what is measured."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from tensorbench.api import NANO, Device
from tensorbench.cpu.device import SLOW_CALL
from tensorbench.measure.stopping import PATIENCE, sampling_seconds
from tensorbench.plan.case import Case
from tensorbench.results.outcomes import LARGEST
from tensorbench.results.record import Record, grouped
from tensorbench.workers.case_round import CaseRound, Target

# The guesses below are round figures for ordinary hardware. They need only the right order of
# magnitude, since a run corrects them as it measures. docs/methods/run_length.py tests the result.

WORKER_START_SECONDS = 0.5
"""A worker takes about this long to start Python and load the plugins."""

ROUND_OVERHEAD_SECONDS = 0.03
"""A round takes about this long besides its checks and samples, whatever its size."""

FIRST_ROUND_OVERHEAD_SECONDS = 0.15
"""A case's first round takes longer, because it may compile and it checks many calls."""

FIRST_ROUND_CHECKS = 2
"""A first round checks the kernel before and after timing it. Later ones check it only before."""

SHORTEST_INFORMATIVE_CALL = 20e-6
"""A call of fewer seconds is mostly Python's overhead, and says little of a larger case."""

SHORTEST_INFORMATIVE_CHECK = 0.05
"""A check of fewer seconds is lost in the overhead of its round."""

GUESS_WEIGHT_ROUNDS = 30
"""A guess of the overhead counts as this many rounds, so that one compilation hardly moves it."""

GUESS_WEIGHT_SECONDS = 5.0
"""A guess of a rate counts as this many seconds of measurement, for the same reason."""

LONGEST_SHOWN_SECONDS = 1e9
"""An absurd plan is shown as about 30 years, which a progress bar can still format."""

EASING_SHARE = 0.1
"""The countdown takes this share of the time that is left to approach a new estimate."""


@dataclass
class Ratio:
    """The ratio of two running sums, which start from a guess."""

    above: float
    below: float

    def add(self, above: float, below: float = 1.0) -> None:
        self.above += above
        self.below += below

    @property
    def value(self) -> float:
        return max(0.0, self.above / self.below)


class Estimate:
    """Predicts the seconds that rounds take, and learns from each one that ends."""

    def __init__(self, devices: Mapping[str, Device]) -> None:
        self._devices = devices
        self._slowness: dict[object, tuple[float, float]] = {}
        """Each kind of kernel has its longest guessed call here, and the true time over that."""
        overheads = {True: FIRST_ROUND_OVERHEAD_SECONDS, False: ROUND_OVERHEAD_SECONDS}
        self._overhead = {
            first: Ratio(GUESS_WEIGHT_ROUNDS * seconds, GUESS_WEIGHT_ROUNDS)
            for first, seconds in overheads.items()
        }
        self._checking: dict[object, Ratio] = defaultdict(
            partial(Ratio, GUESS_WEIGHT_SECONDS, GUESS_WEIGHT_SECONDS)
        )
        self._sampled = Ratio(GUESS_WEIGHT_SECONDS / PATIENCE, GUESS_WEIGHT_SECONDS)
        """The share of their sample time that whole rounds use, since many settle early."""

    def each(self, jobs: Iterable[CaseRound], started: Collection[Target]) -> Iterator[float]:
        """Yield the seconds of each job, with the start of its worker if it is the first there."""
        first_round: dict[Target, int] = {}
        counted: set[tuple[Target, int]] = set()
        for job in jobs:
            is_next = first_round.setdefault(job.target, job.round_index) == job.round_index
            is_up = (is_next and job.target in started) or (job.target, job.round_index) in counted
            counted.add((job.target, job.round_index))
            yield self.seconds(job) + (0.0 if is_up else WORKER_START_SECONDS)

    def seconds(self, job: CaseRound) -> float:
        """Return the seconds of a job whose worker has started."""
        first = job.round_index == 0
        checking = self._guessed_checks(job) * self._checking[job.case.family, first].value
        call = self.call(job)
        sampling = sampling_seconds(job.case.options, call, job.share)
        if self._may_end_early(job, call):
            sampling *= self._sampled.value
        running = self._checked_calls(job) * call + (0.0 if job.only_check else sampling)
        return self._overhead[first].value + checking + running

    def call(self, job: CaseRound) -> float:
        """Return the seconds of one call: as measured, or as guessed and corrected by its like."""
        if job.earlier_ns:
            return job.earlier_ns * NANO
        known = (self._slowness[kind][1] for kind in _kinds(job) if kind in self._slowness)
        return self._guessed_call(job) * next(known, 1.0)

    def learn(self, job: CaseRound, record: Record, seconds: float) -> None:
        """Correct the guesses by a round that has just taken this many seconds."""
        if record.status != "ok":
            return
        call, guess = (record.ns_per_op or 0) * NANO, self._guessed_call(job)
        for kind in _kinds(job) if call and guess > SHORTEST_INFORMATIVE_CALL else ():
            self._slowness[kind] = max(self._slowness.get(kind, (0, 0)), (guess, call / guess))
        first, checking = job.round_index == 0, self._guessed_checks(job)
        sampling = sum(r.samples * r.loops * r.mean_ns * NANO for r in record.rounds[-1:])
        if self._may_end_early(job, call):
            self._sampled.add(sampling, sampling_seconds(job.case.options, call))
        elif not job.only_check:
            sampling = sampling_seconds(job.case.options, call, job.share)
        rest = seconds - sampling - self._checked_calls(job) * (call or guess)
        if checking > SHORTEST_INFORMATIVE_CHECK:
            rest -= self._overhead[first].value
            self._checking[job.case.family, first].add(rest, checking)
        else:
            self._overhead[first].add(rest - checking)

    def cheapest_first(self, cases: Sequence[Case]) -> list[list[int]]:
        """Return the indices of each problem's cases, the problem with the least work first."""

        def work(indices: Iterable[int]) -> float:
            jobs = [CaseRound(cases[index], 0) for index in indices if not cases[index].skip]
            seconds = (self._guessed_call(job) + self._guessed_checks(job) for job in jobs)
            return max(seconds, default=0.0)

        return sorted(grouped(range(len(cases)), lambda i: cases[i].key.problem).values(), key=work)

    def _device(self, job: CaseRound) -> Device:
        return self._devices[job.case.key.place.kind]

    def _guessed_call(self, job: CaseRound) -> float:
        byte_rate, flop_rate, _ = self._device(job).typical_rates
        nbytes, flops = min(job.case.bytes, LARGEST), min(job.case.flops, LARGEST)
        return max(nbytes / byte_rate, flops / flop_rate / (job.case.key.place.threads or 1))

    def _guessed_checks(self, job: CaseRound) -> float:
        *_, checking_rate = self._device(job).typical_rates
        checks = FIRST_ROUND_CHECKS if job.round_index == 0 else 1
        return checks * min(max(job.case.bytes, job.case.operand_bytes), LARGEST) / checking_rate

    def _checked_calls(self, job: CaseRound) -> int:
        """Return the calls that a round makes besides its samples. A slow one serves as both."""
        if job.round_index == 0:
            return FIRST_ROUND_CHECKS
        is_slow = (job.earlier_ns or 0) * NANO > SLOW_CALL
        return 0 if is_slow and self._device(job).samples_loops else 1

    def _may_end_early(self, job: CaseRound, call: float) -> bool:
        whole = job.share == 1 and not job.only_check
        has_many_samples = call < sampling_seconds(job.case.options)
        return whole and has_many_samples and self._device(job).samples_loops


class Countdown:
    """The time left as it is shown. It eases toward each new estimate, so that it never jumps."""

    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._shown = self._expected = seconds
        self._last_look = clock()

    def expect(self, seconds: float) -> None:
        self.seconds()
        self._expected = seconds

    def seconds(self) -> float:
        now = self._clock()
        passed, self._last_look = now - self._last_look, now
        self._shown = max(0.0, self._shown - passed)
        self._expected = max(0.0, self._expected - passed)
        span = EASING_SHARE * max(self._shown, self._expected, 1.0)
        self._shown += (self._expected - self._shown) * -math.expm1(-passed / span)
        return min(self._shown, LONGEST_SHOWN_SECONDS)


def _kinds(job: CaseRound) -> list[object]:
    """Return the groups of similar cases that it belongs to, the most similar first."""
    case = job.case
    return [(case.key.benchmark, case.dtype, job.target), (case.family, case.dtype, job.target)]

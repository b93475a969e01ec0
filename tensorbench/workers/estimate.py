"""How long rounds will take: guessed from each case's work, and corrected as the run measures."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from tensorbench.api import CPU, NANO
from tensorbench.measure.stopping import PATIENCE, sampling_seconds
from tensorbench.plan.case import Case
from tensorbench.results.record import LARGEST, Record, grouped
from tensorbench.workers.case_round import CaseRound, Target


class Rates(NamedTuple):
    """Of a plain kernel on ordinary hardware, a second."""

    bytes: float
    flops: float
    checked_bytes: float


CORE = Rates(bytes=8e9, flops=60e9, checked_bytes=0.5e9)
ACCELERATOR = Rates(bytes=1e12, flops=20e12, checked_bytes=20e9)

WORKER_START = 0.5
OVERHEAD, FIRST_OVERHEAD = 0.03, 0.15
"""Of a round, whatever its size. A case's first may compile, and checks many calls."""

FIRST_PASSES = 2
"""How many checks a first round makes, at the least. Later ones make one."""

TELLING_CALL, TELLING_CHECK = 20e-6, 0.05
"""Shorter ones are mostly overhead, and say little of a larger case."""

TRUSTED_ROUNDS, TRUSTED_SECONDS = 30, 5.0
"""How much measurement a guess is worth, so that one odd round does not overturn it."""

LONGEST_SHOWN = 1e9
EASING = 0.1
"""A new estimate is approached over this share of the time that is left."""


@dataclass
class Ratio:
    """Of two growing sums, which start as a guess."""

    above: float
    below: float

    def add(self, above: float, below: float = 1.0) -> None:
        self.above += above
        self.below += below

    @property
    def value(self) -> float:
        return max(0.0, self.above / self.below)


class Estimate:
    def __init__(self) -> None:
        self._slowness: dict[object, tuple[float, float]] = {}
        """For each kind of kernel: its longest guessed call, and the true time over that."""
        self._overhead = {
            first: Ratio(TRUSTED_ROUNDS * seconds, TRUSTED_ROUNDS)
            for first, seconds in ((True, FIRST_OVERHEAD), (False, OVERHEAD))
        }
        self._checking: dict[object, Ratio] = defaultdict(
            partial(Ratio, TRUSTED_SECONDS, TRUSTED_SECONDS)
        )
        self._sampled = Ratio(TRUSTED_SECONDS / PATIENCE, TRUSTED_SECONDS)
        """The share of their sample time that whole rounds use, since many settle early."""

    def each(self, jobs: Iterable[CaseRound], started: Collection[Target]) -> Iterator[float]:
        """Their seconds, and those of their workers' start. Each round needs its own."""
        first_round: dict[Target, int] = {}
        counted: set[tuple[Target, int]] = set()
        for job in jobs:
            is_next = first_round.setdefault(job.target, job.round_index) == job.round_index
            is_up = (is_next and job.target in started) or (job.target, job.round_index) in counted
            counted.add((job.target, job.round_index))
            yield self.seconds(job) + (0.0 if is_up else WORKER_START)

    def seconds(self, job: CaseRound) -> float:
        """Without the start of its worker."""
        first = job.round_index == 0
        checking = _checking(job) * self._checking[job.case.family, first].value
        call = self.call(job)
        sampling = sampling_seconds(job.case.options, call, job.share)
        if _may_end_early(job, call):
            sampling *= self._sampled.value
        running = _checked_calls(job) * call + (0.0 if job.only_check else sampling)
        return self._overhead[first].value + checking + running

    def call(self, job: CaseRound) -> float:
        """Seconds. Until it has run, a kernel is as far from its guess as the most like it was."""
        if job.earlier_ns:
            return job.earlier_ns * NANO
        known = (self._slowness[kind][1] for kind in _kinds(job) if kind in self._slowness)
        return _guessed_call(job.case) * next(known, 1.0)

    def learn(self, job: CaseRound, record: Record, seconds: float) -> None:
        """From a round that took this long."""
        if record.status != "ok":
            return
        call, guess = (record.ns_per_op or 0) * NANO, _guessed_call(job.case)
        for kind in _kinds(job) if call and guess > TELLING_CALL else ():
            self._slowness[kind] = max(self._slowness.get(kind, (0, 0)), (guess, call / guess))
        first, checking = job.round_index == 0, _checking(job)
        sampling = sum(r.samples * r.loops * r.mean_ns * NANO for r in record.rounds[-1:])
        if _may_end_early(job, call):
            self._sampled.add(sampling, sampling_seconds(job.case.options, call))
        elif not job.only_check:
            sampling = sampling_seconds(job.case.options, call, job.share)
        rest = seconds - sampling - _checked_calls(job) * (call or guess)
        if checking > TELLING_CHECK:
            rest -= self._overhead[first].value
            self._checking[job.case.family, first].add(rest, checking)
        else:
            self._overhead[first].add(rest - checking)


def cheapest_first(cases: Sequence[Case]) -> list[list[int]]:
    """The indices of each problem's cases."""

    def work(indices: Iterable[int]) -> float:
        jobs = [CaseRound(cases[index], 0) for index in indices if not cases[index].skip]
        return max((_guessed_call(job.case) + _checking(job) for job in jobs), default=0.0)

    return sorted(grouped(range(len(cases)), lambda i: cases[i].key.problem).values(), key=work)


class Countdown:
    """Runs down with the clock, and eases toward each new estimate, so that it never jumps."""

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
        span = EASING * max(self._shown, self._expected, 1.0)
        self._shown += (self._expected - self._shown) * -math.expm1(-passed / span)
        return min(self._shown, LONGEST_SHOWN)


def _rates(case: Case) -> Rates:
    return CORE if case.key.place.kind == CPU else ACCELERATOR


def _guessed_call(case: Case) -> float:
    rates, threads = _rates(case), case.key.place.threads or 1
    nbytes, flops = min(case.bytes, LARGEST), min(case.flops, LARGEST)
    return max(nbytes / rates.bytes, flops / rates.flops / threads)


def _checking(job: CaseRound) -> float:
    passes = FIRST_PASSES if job.round_index == 0 else 1
    nbytes = max(job.case.bytes, job.case.operand_bytes)
    return passes * min(nbytes, LARGEST) / _rates(job.case).checked_bytes


def _checked_calls(job: CaseRound) -> int:
    return FIRST_PASSES if job.round_index == 0 else 0 if job.is_slow else 1


def _may_end_early(job: CaseRound, call: float) -> bool:
    whole = job.share == 1 and not job.only_check
    return whole and job.case.key.place.kind == CPU and call < sampling_seconds(job.case.options)


def _kinds(job: CaseRound) -> list[object]:
    """What it has in common with other cases, the closest first."""
    case = job.case
    return [(case.key.benchmark, case.dtype, job.target), (case.family, case.dtype, job.target)]

"""Takes one round's samples, through pyperf, until its stopping rule says that there are enough."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeVar

from tensorbench.api import Criterion
from tensorbench.measure.calibration import NO_GROWTH, calibrate
from tensorbench.measure.pyperf_adapter import Pyperf, TimeFunction
from tensorbench.measure.stopping import StoppingRule

# Where no derivation is given, a number here is a judgement, with its reason.

SAMPLE_TIME = 0.0014
"""Loop counts are powers of two, so samples last from this to twice this: about 2 ms."""

CHUNK_TIME = 0.03
"""A call into pyperf disturbs the next sample, so they are taken in chunks of this many seconds."""

SAMPLES_TO_SETTLE = 6
"""Six is the fewest samples whose range holds the median with 95% confidence."""

SETTLED = 0.03
"""A median is settled within this share, and within as much again after each `SETTLING_TIME`.

More samples gain little then: the noisier a round is, the more the next one differs anyway.
"""

SETTLING_TIME = 0.06
"""So a round of the default length ends with a tolerance of about 10%."""

LONGEST_UNTIMED = 0.1
"""A sample stops growing once its loops add this much wall time, for work outside the timer."""

CLOCK_STEP = 1e-9
"""No time is shorter than this, because pyperf refuses zero, which a coarse clock can give."""

MAX_CALIBRATIONS = 6
"""Each further calibration at least doubles the loops, so the first may be 32 times too low."""

GROWTH = 1.5
"""Four loops or more must last this much longer than one, or the count is being ignored."""

Stop = Literal["criterion", "settled", "max-time", "timeout"]
T = TypeVar("T")


@dataclass(frozen=True)
class Samples:
    """The samples of one round, and why there are no more."""

    values: Sequence[float]
    """The seconds per call, in each sample."""

    loops: int
    stopped: Stop
    unmet: Sequence[str] = ()
    """The conditions that a timeout left unmet."""


class _OutOfTime(Exception):
    """The timeout came while samples were being dropped."""


@dataclass
class Sampler:
    """Takes samples in chunks, and asks the stopping rule after each."""

    _runner: Pyperf
    _rule: StoppingRule
    _heartbeat: Callable[[], None]
    _clock: Callable[[], float]
    _sample_wall = 0.0  # How long the latest sample took, with whatever its timer left out.
    _one_call = math.inf  # The shortest sample of a single call.
    _lost_wall = 0.0  # Spent on dropped samples. It counts toward the timeout alone.

    def sample_loops(self, seconds: TimeFunction) -> Samples:
        """Take samples that are each one call of a slow kernel, or about 2 ms of a fast one.

        Sampling starts with single calls, so a slow kernel spends none on calibration. It starts
        over whenever samples prove too short: a stall then cannot fix the loop count too low.
        """
        timed, started = partial(self._timed, seconds), self._clock()
        if samples := self._collect(timed, 1, SAMPLE_TIME / 2, started):
            return samples
        loops = 0
        for _ in range(MAX_CALIBRATIONS):
            calibrated, elapsed, _ = calibrate(timed, self._clock, SAMPLE_TIME, LONGEST_UNTIMED)
            cut_short = elapsed < SAMPLE_TIME
            # Calls that start from a cold cache can mislead every calibration in the same way.
            loops = calibrated if cut_short else max(calibrated, 2 * loops)
            # Calibration is paid from the budget, but must not use it up.
            started = max(started, self._clock() - CHUNK_TIME)
            samples = self._collect(timed, loops, 0.0 if cut_short else SAMPLE_TIME / 2, started)
            grew = samples and min(samples.values) * loops > GROWTH * self._one_call
            if samples and (cut_short or loops < 4 or grew):
                return samples
        raise RuntimeError(NO_GROWTH)

    def sample_calls(self, seconds: Callable[[], float | None]) -> Samples:
        """Take samples of one call each. `seconds` may drop one by returning None."""
        deadline = self._clock() + self._rule.timeout

        def until_one_is_kept(loops: int) -> float:
            while True:
                kept = self._watching(seconds)
                if kept is not None:
                    return max(kept, CLOCK_STEP)
                self._lost_wall += self._sample_wall
                if self._clock() >= deadline:
                    raise _OutOfTime

        samples = self._collect(until_one_is_kept, loops=1, shortest=0.0, started=self._clock())
        assert samples is not None, "no sample is too short"
        return samples

    def only_sample(self, call: float) -> Samples | None:
        """Return a call of these seconds as the whole round, or None if the rule wants more."""
        rule, criterion = self._rule, self._rule.new_criterion()
        if call >= rule.timeout:
            criterion.add(_rounded(call, rule.step))
            return self._timed_out([call], 1, criterion)
        is_enough = call > rule.max_time and rule.sure_samples == 1
        return Samples([call], 1, "max-time") if is_enough else None

    def _timed(self, seconds: TimeFunction, loops: int) -> float:
        elapsed = max(float(self._watching(partial(seconds, loops))), CLOCK_STEP)
        if loops == 1:
            self._one_call = min(self._one_call, elapsed)
        return elapsed

    def _collect(
        self, timed: TimeFunction, loops: int, shortest: float, started: float
    ) -> Samples | None:
        """Sample until the rule says stop. Return None if samples last less than `shortest`."""
        rule, criterion = self._rule, self._rule.new_criterion()
        values: list[float] = []
        chunk_size = 1 if loops == 1 else self._chunk_size(0.0, 0)
        while True:
            # pyperf's work between chunks cools the caches and puts thread pools to sleep.
            warmups = int(chunk_size > 1 and self._sample_wall < CHUNK_TIME / 4)
            try:
                chunk = self._runner.take(timed, loops, chunk_size, warmups)
            except _OutOfTime:
                return self._timed_out(values, loops, criterion)
            if statistics.median(chunk) * loops < shortest:
                return None
            spent = self._clock() - started - self._lost_wall
            for value in chunk:
                values.append(value)
                criterion.add(_rounded(value * loops, rule.step))
                may_stop = len(values) >= rule.min_samples and spent >= rule.min_wall
                if may_stop and criterion.finished():
                    return Samples(values, loops, "criterion")
            if spent + self._lost_wall >= rule.timeout:
                return self._timed_out(values, loops, criterion)
            tolerance = SETTLED * max(1, round(sum(values) * loops / SETTLING_TIME))
            enough = len(values) >= rule.min_samples
            if rule.may_settle and enough and is_settled(values, tolerance):
                return Samples(values, loops, "settled")
            next_ends = spent + self._sample_wall
            if next_ends >= rule.max_time and len(values) >= rule.sure_samples:
                return Samples(values, loops, "max-time")
            chunk_size = self._chunk_size(spent, len(values))

    def _timed_out(self, values: Sequence[float], loops: int, criterion: Criterion) -> Samples:
        unmet = ["--min-samples"] if len(values) < self._rule.min_samples else []
        if not criterion.finished():
            unmet += criterion.unmet()
        return Samples(values, loops, "timeout", unmet)

    def _chunk_size(self, spent: float, taken: int) -> int:
        rule = self._rule

        def fitting(deadline: float) -> int:
            return math.floor(min(CHUNK_TIME, deadline - spent) / self._sample_wall)

        owed = min(rule.sure_samples - taken, fitting(rule.timeout))
        return max(1, owed, fitting(min(rule.timeout, rule.max_time)))

    def _watching(self, sample: Callable[[], T]) -> T:
        self._heartbeat()
        before = self._clock()
        result = sample()
        self._sample_wall = max(self._clock() - before, CLOCK_STEP)
        return result


def is_settled(values: Sequence[float], share: float) -> bool:
    """Return whether the median's 95% interval is narrow, and the times are not drifting."""
    if (count := len(values)) < SAMPLES_TO_SETTLE:
        return False
    ordered, outside = sorted(values), max(0, math.floor(count / 2 - math.sqrt(count)))
    width = ordered[-1 - outside] - ordered[outside]
    drift = statistics.median(values[: count // 2]) - statistics.median(values[count // 2 :])
    return max(width / 2, abs(drift)) < share * statistics.median(values)


def _rounded(seconds: float, step: float) -> float:
    """Round to the nearest power of 1 + step."""
    return (1 + step) ** round(math.log(seconds, 1 + step)) if step else seconds

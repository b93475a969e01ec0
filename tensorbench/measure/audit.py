"""Finds out whether a time is that of the work that was checked.

A kernel is accused only on many tries that agree, each of which compares calls that are neighbours
in time. So a busy machine accuses nobody.
"""

import math
import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from statistics import median

import numpy as np

from tensorbench.api import Device, Pass, Timer, WrongResult, duration, one_line, results_of
from tensorbench.measure import other_values
from tensorbench.measure.workload import CheckedWorkload

# These are judgements, each with its reason. tests/verify/test_false_times.py holds them both to
# kernels that skip work and to honest ones on a machine that stalls.

NEAR = 1.5
"""An honest call on slightly scaled values takes less than this many times one on timed values."""

FAR = 3
"""Learnt branches, or data that happens to be easy, may make a call this many times faster."""

FAR_IF_UNPREDICTED = 10
"""A branch that is always mispredicted costs up to this many times one that never is."""

LONGEST_LEARNT = 1e-3
"""A call of more seconds has more branches than a processor can learn."""

SLACK = 3e-6
"""A single call may cost this many seconds besides its work, for cold code and the clock."""

SCORE_TO_ACCUSE = 24
"""A try that finds work missing scores 1, and any other -2. Noise as likely to add time as to take
it away would reach this score once in 100,000 cases, even if it drowned the calls."""

SCORE_TO_CLEAR = -12
"""An honest kernel reaches this score in six tries."""

SLOW = 0.1
"""Stalls seldom decide a try whose call takes more seconds than this."""

WEIGHT_IF_SLOW = 4
"""So such a try counts this many times."""

MAX_TRIES = 64
"""A kernel is cleared if this many tries settle nothing."""

TRIES_FOR_A_TIME = 3
"""The least of this many calls is seldom a stalled one."""

CHECKED_SINGLE_SAMPLES = 8
"""A kernel must be idle in half of its calls to move a median, and then fails one of this many
checks 255 times in 256."""

MAX_DISTURBED_IN_A_ROW = 16
"""So many tries in a row with a context switch show threads that sleep at every call."""

SHORT_LOOP = 8
"""A loop of this many iterations often runs without a stall, even on a busy machine."""

SUSPECT_SINGLE_CALL = 1.5
"""A loop is looked into if one iteration alone takes this many times one of many. Skipping every
other iteration gives 2."""

Try = tuple[str | None, int]
"""What one try found missing, if anything, and how many times it counts."""


class Remembers(WrongResult):
    """A kernel does less on the values that it was timed on than on others."""


class NotRepeated(Exception):
    """Calls on the timed values no longer come near the time that was measured."""


class Audit:
    """Makes calls of its own, with the device's timer, to find out whether a time is true."""

    def __init__(self, workload: CheckedWorkload, timer: Timer, loops: int) -> None:
        """`loops` is the number of calls in a sample."""
        self._workload, self._timer = workload, timer
        self._loops = 1 if timer.single_calls else loops
        self._device = workload.checks.checker.device
        self.refusal: str | None = None
        """What the kernel raised on other values, if that left its time unchecked."""

    def by_own_timer(self, reported: float) -> float:
        """Return the time to audit in place of one by another method, such as with cold caches.

        Such a time may hide more skipped work than the audit's own calls would.
        """
        if reported >= SLOW:  # No cache holds what memory delivers in this time.
            return reported
        return min(reported, *(self._seconds(1) for _ in range(TRIES_FOR_A_TIME)))

    def check_on_other_values(
        self, reported: float, new_values: Pass | None, on_new_values: float, patience: float
    ) -> None:
        """Raise Remembers if the kernel does less on the timed values, or else NotRepeated.

        Each filling by `new_values` must be new to the kernel. `on_new_values` is the seconds of a
        call on such values, or infinity if none is known. The kernel gets `patience` seconds to
        come back to its reported time, as a cache does after enough repeats.
        """
        if _within(NEAR, on_new_values, reported):
            return
        operands, device = self._workload.operands, self._device
        reload = self._workload.checks.reload
        scalable = other_values.scalable(operands)
        compare = partial(self._compare, reported=reported, patience=patience)
        try:
            if new_values:
                # Where scaling reaches all values, that test is the fine one: it keeps branches.
                far = FAR_IF_UNPREDICTED if scalable == operands.read else FAR
                compare(other_values.drawing(operands, device, new_values, reload), far)
            with self._allowing_refusal(is_only_test=not new_values):
                if scalable:
                    may_be_learnt = not self._timer.single_calls and reported < LONGEST_LEARNT
                    margin = FAR if may_be_learnt else NEAR
                    if not compare(other_values.scaling(operands, device), margin):
                        # The write's pause slows it, as it would a cache whose entries soon expire.
                        compare(other_values.scaling(operands, device, only_corners=True), margin)
            with self._allowing_refusal(is_only_test=not scalable):
                if not new_values:
                    operands.restore()  # A sort in place has left its input sorted.
                    if arrays := other_values.rotatable(operands, device):
                        compare(other_values.rotating(operands, device, arrays), FAR_IF_UNPREDICTED)
        finally:
            reload()

    @contextmanager
    def _allowing_refusal(self, is_only_test: bool) -> Iterator[None]:
        """Let a kernel raise on values that are of our own making."""
        try:
            yield
        except (WrongResult, NotRepeated):
            raise
        except Exception as error:
            if is_only_test:
                self.refusal = one_line(error)

    def _compare(
        self, write: other_values.Write, far: float, reported: float, patience: float
    ) -> bool:
        """Time calls on other values against calls on the timed ones, under the same conditions.

        Both follow calls that were as fast as the samples, and then the same writes. Noise only
        adds time, so any one fast call on other values clears the kernel.

        Return whether the very first call cleared it.
        """

        def after_writing(number: int) -> float:
            write(number)
            return self._seconds(1)

        def as_after_a_sample(number: int) -> float:
            self._repeat_until_as_fast(reported, patience)
            return after_writing(number)

        def tries() -> Iterator[Try]:
            coin = random.Random(0)
            for number in range(MAX_TRIES - 1, 0, -1):
                seconds = {one: as_after_a_sample(one) for one in coin.sample([number, 0], 2)}
                other, timed = seconds[number], seconds[0]
                if _within(far, other, reported):
                    return
                if math.inf not in (other, timed):
                    reason = (
                        f"a call on new data takes {duration(other)}, but a repeated call on the "
                        f"same data takes {duration(reported)}: it remembers results, or skips "
                        "work that it has done before"
                    )
                    weight = WEIGHT_IF_SLOW if other >= SLOW else 1
                    yield None if _within(far, other, timed) else reason, weight

        self._workload.checks.reload()
        if _within(far, after_writing(MAX_TRIES), reported):
            return True
        if reason := _agreed(tries()):
            raise Remembers(reason)
        return False

    def _repeat_until_as_fast(self, reported: float, patience: float) -> None:
        """Put the timed values back, and call until a cache, if there is one, holds them again."""
        now = self._device.host_clock.now
        self._workload.checks.reload()
        calls, deadline = 1, now() + patience
        while not _within(FAR, self._seconds(calls) / calls, reported):
            if calls == self._loops and now() >= deadline:
                raise NotRepeated
            calls = min(2 * calls, self._loops)

    def check_timed_calls(self, seconds: float) -> None:
        """Check the results of samples, for that long, each right after one on other values.

        These calls find no poison and no pause before them, so a kernel cannot tell them from
        those that were timed. If it is idle in them, its result is that of the other values.
        """
        workload, now = self._workload, self._device.host_clock.now
        deadline = now() + seconds
        for calls in [self._loops, *[1] * CHECKED_SINGLE_SAMPLES]:
            # The other values are of our own making, so it may refuse them.
            with other_values.partly_halved(workload.operands, self._device), suppress(Exception):
                self._seconds(calls)
            self._timer.seconds(calls)
            workload.kernel.collect()
            workload.checks.what_is_left(self._collected_call)
            if now() >= deadline:
                return

    def _collected_call(self) -> None:
        """Make a further call for a problem's own check, and put its results in the outputs."""
        self._workload.kernel.call()
        self._device.synchronize()
        self._workload.kernel.collect()

    def check_iterations(self, reported: float, single: float) -> None:
        """Raise WrongResult if a native loop runs less often than asked.

        An honest loop may cost much to start, but each further iteration adds its time. `single`
        is the seconds of the fastest checked call.
        """
        if not (self._workload.kernel.loops_natively and self._loops >= 4):
            return
        # On a busy machine, stalls can hide the gain in every sample, but not in short loops.
        short = min(self._loops, SHORT_LOOP)
        fastest = min(reported, *(self._seconds(short) / short for _ in range(TRIES_FOR_A_TIME)))
        if _within(SUSPECT_SINGLE_CALL, single, fastest):
            return
        # So few that a loop which makes one iteration stand for several still makes only one.
        few = max(2, min(round(0.6 * single / fastest), self._loops // 2))
        if reason := _agreed(self._loop_tries(few, min(self._loops, 8 * few))):
            raise WrongResult(reason)

    def _loop_tries(self, few: int, many: int) -> Iterator[Try]:
        disturbed, added_by_many = 0, list[float]()
        while disturbed < MAX_DISTURBED_IN_A_ROW and len(added_by_many) < MAX_TRIES:
            self._seconds(1)  # Wakes the kernel's threads.
            before, of_few, of_many, after = map(self._undisturbed_seconds, (1, few, many, 1))
            if not (before and of_few and of_many and after):
                disturbed += 1
                continue
            disturbed = 0
            of_one = min(before, after)  # The first may still have waited for its threads.
            added_by_many.append(of_many - of_one)
            expected = median(added_by_many) * (few - 1) / (many - 1)
            reason = (
                f"one iteration takes {duration(of_one)}, and {few} take no longer, yet "
                f"{many} take {duration(of_many / many)} each: it loops less often than asked"
            )
            can_be_seen = expected >= SLACK / 3
            yield reason if can_be_seen and of_few - of_one < expected / 3 else None, 1

    def _undisturbed_seconds(self, iterations: int) -> float | None:
        """Time a loop, but return None if the process waited, which could hide an iteration."""
        count_switches = self._device.host_clock.context_switches
        switches = count_switches()
        seconds = self._timer.seconds(iterations)
        return seconds if count_switches() == switches else None

    def _seconds(self, calls: int) -> float:
        """Time that many calls. A sample that the device drops counts as infinitely slow."""
        self._workload.progress("having its time checked")
        self._device.synchronize()
        seconds = self._timer.seconds(calls)
        return math.inf if seconds is None else seconds


def check_rates(workload: CheckedWorkload, device: Device, seconds: float) -> None:
    """Raise WrongResult if no such device could be so fast."""
    problem, kernel = workload.problem, workload.kernel
    types = [tensor.dtype for tensor in (*problem.inputs, *results_of(problem))]
    narrowest = min(types, key=lambda dtype: dtype.itemsize, default=np.dtype(np.float32))
    peak_flops, peak_bytes = device.peak_rates(narrowest)
    # A transform needs fewer operations than are counted, and a returned view is never written.
    flops = 0 if kernel.methods else problem.flops
    written = 0 if kernel.returns else sum(tensor.nbytes for tensor in problem.outputs)
    if flops / seconds > peak_flops:
        rate = f"{flops / seconds / 1e12:.3g} TFLOP/s"
    elif written / seconds > peak_bytes:
        rate = f"writing {written / seconds / 1e12:.3g} TB/s"
    else:
        return
    raise WrongResult(
        f"{duration(seconds)} a call would mean {rate}, which this hardware cannot reach: "
        "the timed calls do not do the work that is counted"
    )


def _agreed(tries: Iterable[Try]) -> str | None:
    """Return what the tries found missing, once well over two thirds of many have found it."""
    score = 0
    for reason, weight in tries:
        score += weight if reason else -2 * weight
        if score >= SCORE_TO_ACCUSE:
            return reason
        if score <= SCORE_TO_CLEAR:
            break
    return None


def _within(times: float, seconds: float, other_seconds: float) -> bool:
    return seconds <= times * other_seconds + SLACK

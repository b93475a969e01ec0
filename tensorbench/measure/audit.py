"""Holds a kernel's time against that of single checked calls, so that it is the time of the work.

A kernel is accused only on many calls that agree, so that a busy machine accuses nobody.
"""

import math
import random
import resource
from collections.abc import Iterator
from statistics import median

import numpy as np

from tensorbench.api import Array, Device, Pass, Timer, duration, outputs_of, results_of
from tensorbench.measure.workload import CheckedWorkload

FAR = 3
"""How many times faster than on new data a kernel may be on data that it has seen."""

SLACK = 3e-6
"""What a single call may cost besides its work, with cold code and a clock on either side."""

TRIES_TO_ACCUSE, TRIES_TO_ACCUSE_IF_SLOW, TRIES_TO_CLEAR = 32, 5, 3
MAX_TRIES = 256
SLOW = 0.03
"""Seconds. The scheduler can hold up a shorter call many times in a row, by chance."""

PREDRAWN_BYTES = 2**22

LOOP_SCORE_TO_ACCUSE, LOOP_SCORE_TO_CLEAR = 24, -12
"""A try that finds iterations missing scores 1, and any other -2. Noise as likely to add time as
to take it away would reach the first once in 100,000 cases, even if it drowned the loop."""

MAX_DISTURBED_IN_A_ROW = 16
SHORT_LOOP = 8
SUSPECT_SINGLE_CALL = 1.5
"""A loop is looked into if one iteration alone takes this many times one of many."""

UNSTEADY, UNSTEADY_SECONDS = 2.5, 50e-6
"""A time that is this many times another of the same kernel, and this much more, is not steady."""


class Audit:
    def __init__(self, workload: CheckedWorkload, timer: Timer, new_data: Pass) -> None:
        """Each filling by `new_data` must give values that the kernel has not seen."""
        self._new_data = new_data
        self.workload, self._kernel, self._problem = workload, workload.kernel, workload.problem
        self._operands, self.timer = workload.checker.operands, timer
        self.times: list[float] = []
        """Of the checked calls so far, in seconds."""

    def call(self) -> None:
        """A call for the checker to make."""
        seconds = self.timer.seconds(1)
        self._kernel.collect()
        if seconds is not None:
            self.times.append(seconds)

    def when_warm(self, cold: float) -> float:
        """The time to hold against the audit's calls, which are warm. A cold one hides more."""
        if cold >= SLOW:  # No cache holds what memory delivers in this time.
            return cold
        return min(cold, *(self.timer.seconds(1) or cold for _ in range(TRIES_TO_CLEAR)))

    def work_skipped(self, reported: float, on_new_data: float = math.inf) -> str | None:
        """Why the time is not that of the work, if the kernel does less on data that it has seen.

        Caches and sleeping threads slow a single call down too. So calls on new and on seen data
        are made alike, in a random order, and only compared with each other. Noise only adds
        time, so any one fast call on new data clears the kernel.
        """
        new: list[float] = []
        seen: list[float] = []
        calls = self._new_and_seen_calls()
        for _ in range(MAX_TRIES):
            fastest, tries = min(new, default=on_new_data), min(len(new), len(seen))
            if _is_near(fastest, reported):
                return None
            if tries >= TRIES_TO_CLEAR and _is_near(fastest, median(seen)):
                return None
            if tries >= (TRIES_TO_ACCUSE if fastest < SLOW else TRIES_TO_ACCUSE_IF_SLOW):
                return (
                    f"a call on new data takes {duration(fastest)}, but a timed call, which finds "
                    f"its last inputs and result, {duration(reported)}: it remembers results, or "
                    "skips work that it has done before"
                )
            is_new, seconds = next(calls)
            if seconds is not None:
                (new if is_new else seen).append(seconds)
        return None

    def _new_and_seen_calls(self) -> Iterator[tuple[bool, float | None]]:
        """Whether each call's data was new, and its time. Both kinds follow the same writes."""
        operands, coin, fillings = self._operands, random.Random(0), self._fillings()
        is_new, results = True, list[Array]()
        while True:
            self.workload.progress("having its time checked")
            if is_new:
                values = next(fillings)
            operands.load(values)
            if not is_new:
                for output, result in zip(operands.outputs, results, strict=True):
                    output.array[...] = result
            elif not self._problem.reads_output:
                operands.reset_outputs()
            seconds = self.timer.seconds(1)
            results = [output.array.copy() for output in operands.outputs]
            yield is_new, seconds
            is_new = coin.random() < 0.5

    def _fillings(self) -> Iterator[list[Array]]:
        """Drawn ahead of time where they fit, since drawing cools the code of the call after it."""
        nbytes = sum(operand.tensor.nbytes for operand in self._operands.all)
        fitting = PREDRAWN_BYTES // max(1, nbytes)
        batch = range(max(1, min(TRIES_TO_ACCUSE, fitting)))
        while True:
            yield from [[a.copy() for a in self._operands.draw(self._new_data)] for _ in batch]

    def iterations_skipped(self, reported: float, loops: int) -> str | None:
        """Why the time is not that of the work, if a native loop runs less often than asked.

        An honest loop may cost much to start, but each further iteration adds its time.
        """
        if not (self._kernel.loops_natively and loops >= 4):
            return None
        # On a busy machine, stalls can hide the gain in every sample, but not in short loops.
        short = min(loops, SHORT_LOOP)
        of_short_loops = (self.timer.seconds(short) or math.inf for _ in range(TRIES_TO_CLEAR))
        fastest, single = min(reported, min(of_short_loops) / short), min(self.times, default=0.0)
        if single < SUSPECT_SINGLE_CALL * fastest + SLACK:
            return None
        # So few that a loop which makes one iteration stand for several still makes only one.
        few = max(2, min(round(0.6 * single / fastest), loops // 2))
        many = min(loops, 8 * few)
        score, disturbed, added_by_many = 0, 0, []
        for _ in range(MAX_TRIES):
            self.timer.seconds(1)  # Wakes the kernel's threads.
            # Only neighbours in time are compared, since other work comes in spells.
            before, of_few, of_many, after = map(self._undisturbed_seconds, (1, few, many, 1))
            if not (before and of_few and of_many and after):
                if (disturbed := disturbed + 1) == MAX_DISTURBED_IN_A_ROW:
                    return None  # Its threads sleep at every call.
                continue
            disturbed = 0
            of_one = min(before, after)  # The first may still have waited for its threads.
            added_by_many.append(of_many - of_one)
            expected = median(added_by_many) * (few - 1) / (many - 1)
            can_be_seen = expected >= SLACK / 3
            score += 1 if can_be_seen and of_few - of_one < expected / 3 else -2
            if score <= LOOP_SCORE_TO_CLEAR:
                return None
            if score >= LOOP_SCORE_TO_ACCUSE:
                return (
                    f"one iteration takes {duration(of_one)}, and {few} take no longer, yet "
                    f"{many} take {duration(of_many / many)} each: it loops less often than asked"
                )
        return None

    def _undisturbed_seconds(self, iterations: int) -> float | None:
        """None if the process waited, as for a thread, which could hide an iteration's time."""
        switches = _context_switches()
        seconds = self.timer.seconds(iterations)
        return seconds if _context_switches() == switches else None


def beyond_hardware(workload: CheckedWorkload, device: Device, seconds: float) -> str | None:
    """Why the time is not that of the work, if no such device could be so fast."""
    problem, kernel = workload.problem, workload.kernel
    types = [tensor.dtype for tensor in (*problem.inputs, *results_of(problem))]
    narrowest = min(types, key=lambda dtype: dtype.itemsize, default=np.dtype(np.float32))
    peak_flops, peak_bytes = device.peak_rates(narrowest)
    # A transform needs fewer operations than are counted, and a returned view is never written.
    flops = 0 if kernel.methods else problem.flops
    written = 0 if kernel.returns else sum(tensor.nbytes for tensor in outputs_of(problem))
    if flops / seconds > peak_flops:
        rate = f"{flops / seconds / 1e12:.3g} TFLOP/s"
    elif written / seconds > peak_bytes:
        rate = f"writing {written / seconds / 1e12:.3g} TB/s"
    else:
        return None
    return (
        f"{duration(seconds)} a call would mean {rate}, which this hardware cannot reach: "
        "the timed calls do not do the work that is counted"
    )


def _is_near(on_new_data: float, on_seen_data: float) -> bool:
    return on_new_data <= FAR * on_seen_data + SLACK


def _context_switches() -> int:
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_nvcsw + usage.ru_nivcsw


def is_unsteady(seconds: float, other_seconds: float) -> bool:
    """Whether a kernel has since become much faster than it was, or was so before."""
    return seconds > UNSTEADY * other_seconds + UNSTEADY_SECONDS

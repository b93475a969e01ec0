"""Holds a kernel's time against that of single checked calls, so that it is the time of the work.

A kernel is accused only on many calls that agree, so that a busy machine accuses nobody.
"""

import math
import random
from collections.abc import Iterator
from statistics import median

import numpy as np

from tensorbench.api import Array, Device, Pass, Timer, duration, results_of
from tensorbench.api.device import HostClock
from tensorbench.measure.workload import CheckedWorkload

# These are judgements, each with its reason. tests/verify/test_false_times.py holds them both to
# kernels that skip work and to honest ones on a machine that stalls.

FAR = 3
"""Warm caches may make a kernel this many times faster on data that it has seen."""

SLACK = 3e-6
"""A single call may cost this many seconds besides its work, for cold code and the clock."""

TRIES_TO_ACCUSE = 32
"""It takes this many slow calls on new data, and no fast one, for stalls to be no excuse."""

SLOW = 0.03
"""The scheduler can hold up a call of fewer seconds than this many times in a row, by chance."""

TRIES_TO_ACCUSE_IF_SLOW = 5
"""A longer call needs only this many tries, since a stall adds little to it."""

TRIES_TO_CLEAR = 3
"""This is the fewest calls whose median outvotes a stall."""

MAX_TRIES = 256
"""The audit gives up after four times the calls that an accusation needs, if most are dropped."""

PREDRAWN_BYTES = 2**22
"""Values are drawn ahead up to this size. Larger ones cool the caches whenever they are drawn."""

LOOP_SCORE_TO_ACCUSE = 24
"""A try that finds iterations missing scores 1, and any other -2. Noise as likely to add time as
to take it away would reach this score once in 100,000 cases, even if it drowned the loop."""

LOOP_SCORE_TO_CLEAR = -12
"""An honest loop reaches this score in six tries."""

MAX_DISTURBED_IN_A_ROW = 16
"""So many tries in a row with a context switch show threads that sleep at every call."""

SHORT_LOOP = 8
"""A loop of this many iterations often runs without a stall, even on a busy machine."""

SUSPECT_SINGLE_CALL = 1.5
"""A loop is looked into if one iteration alone takes this many times one of many. Skipping every
other iteration gives 2."""

UNSTEADY = 2.5
"""A time that is this many times another of the same kernel is judged to be more than noise."""

UNSTEADY_SECONDS = 50e-6
"""It must also be this much longer, since no compiler is at work in less."""


class Audit:
    """Makes calls of its own, with the device's timer, to find out whether a time is true."""

    def __init__(self, workload: CheckedWorkload, timer: Timer, clock: HostClock) -> None:
        self._workload, self._kernel, self._problem = workload, workload.kernel, workload.problem
        self._operands, self._timer = workload.operands, timer
        self._context_switches = clock.context_switches

    def by_own_timer(self, reported: float) -> float:
        """Return the time to audit in place of one by another method, such as with cold caches.

        Such a time may hide more skipped work than the audit's own calls would.
        """
        if reported >= SLOW:  # No cache holds what memory delivers in this time.
            return reported
        return min(reported, *(self._timer.seconds(1) or reported for _ in range(TRIES_TO_CLEAR)))

    def work_skipped(self, reported: float, new_values: Pass, on_new_data: float) -> str | None:
        """Return why the time is false, if the kernel does less on data that it has seen.

        Each filling by `new_values` must be new to the kernel. `on_new_data` is the seconds of a
        call on such data, or infinity if none has been timed.

        Caches and sleeping threads slow a single call down too. So calls on new and on seen data
        are made alike, in a random order, and only compared with each other. Noise only adds
        time, so any one fast call on new data clears the kernel.
        """
        new: list[float] = []
        seen: list[float] = []
        calls = self._new_and_seen_calls(new_values)
        for _ in range(MAX_TRIES):
            fastest, tries = min(new, default=on_new_data), min(len(new), len(seen))
            if _is_near(fastest, reported):
                return None
            if tries >= TRIES_TO_CLEAR and _is_near(fastest, median(seen)):
                return None
            if tries >= (TRIES_TO_ACCUSE if fastest < SLOW else TRIES_TO_ACCUSE_IF_SLOW):
                return (
                    f"a call on new data takes {duration(fastest)}, but a repeated call on the "
                    f"same data takes {duration(reported)}: it remembers results, or skips work "
                    "that it has done before"
                )
            is_new, seconds = next(calls)
            if seconds is not None:
                (new if is_new else seen).append(seconds)
        return None

    def _new_and_seen_calls(self, new_values: Pass) -> Iterator[tuple[bool, float | None]]:
        """Yield whether each call's data was new, and its time. Both follow the same writes."""
        operands, coin, fillings = self._operands, random.Random(0), self._fillings(new_values)
        is_new, results = True, list[Array]()
        while True:
            self._workload.progress("having its time checked")
            if is_new:
                values = next(fillings)
            operands.load(values)
            if not is_new:
                for output, result in zip(operands.outputs, results, strict=True):
                    output.array[...] = result
            elif not self._problem.reads_output:
                operands.reset_outputs()
            seconds = self._timer.seconds(1)
            results = [output.array.copy() for output in operands.outputs]
            yield is_new, seconds
            is_new = coin.random() < 0.5

    def _fillings(self, new_values: Pass) -> Iterator[list[Array]]:
        """Yield new values, drawn ahead where they fit, since drawing slows the next call."""
        nbytes = sum(operand.tensor.nbytes for operand in self._operands.all)
        fitting = PREDRAWN_BYTES // max(1, nbytes)
        batch = range(max(1, min(TRIES_TO_ACCUSE, fitting)))
        while True:
            yield from [[a.copy() for a in self._operands.draw(new_values)] for _ in batch]

    def iterations_skipped(self, reported: float, loops: int, single: float) -> str | None:
        """Return why the time is false, if a native loop runs less often than asked.

        An honest loop may cost much to start, but each further iteration adds its time. `single`
        is the seconds of the fastest checked call.
        """
        if not (self._kernel.loops_natively and loops >= 4):
            return None
        # On a busy machine, stalls can hide the gain in every sample, but not in short loops.
        short = min(loops, SHORT_LOOP)
        of_short_loops = (self._timer.seconds(short) or math.inf for _ in range(TRIES_TO_CLEAR))
        fastest = min(reported, min(of_short_loops) / short)
        if single < SUSPECT_SINGLE_CALL * fastest + SLACK:
            return None
        # So few that a loop which makes one iteration stand for several still makes only one.
        few = max(2, min(round(0.6 * single / fastest), loops // 2))
        many = min(loops, 8 * few)
        score, disturbed, added_by_many = 0, 0, []
        for _ in range(MAX_TRIES):
            self._timer.seconds(1)  # Wakes the kernel's threads.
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
        """Time a loop, but return None if the process waited, which could hide an iteration."""
        switches = self._context_switches()
        seconds = self._timer.seconds(iterations)
        return seconds if self._context_switches() == switches else None


def beyond_hardware(workload: CheckedWorkload, device: Device, seconds: float) -> str | None:
    """Return why the time is false, if no such device could be so fast."""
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
        return None
    return (
        f"{duration(seconds)} a call would mean {rate}, which this hardware cannot reach: "
        "the timed calls do not do the work that is counted"
    )


def _is_near(on_new_data: float, on_seen_data: float) -> bool:
    return on_new_data <= FAR * on_seen_data + SLACK


def is_unsteady(seconds: float, other_seconds: float) -> bool:
    """Return whether a time is far longer than another time of the same kernel."""
    return seconds > UNSTEADY * other_seconds + UNSTEADY_SECONDS

"""One kernel on one checker's operands, with the steps that `sequence.measure` takes it through."""

import json
import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass
from functools import partial

from tensorbench.api import Criterion, Options, Pass, Timer, WrongResult, one_line
from tensorbench.api.device import Figures
from tensorbench.measure import audit
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.measure.kernels import BoundKernel
from tensorbench.measure.workload import CheckedWorkload, Report, Times
from tensorbench.results.outcomes import Measured, Round
from tensorbench.verify.checker import Checker
from tensorbench.verify.checks import Checks
from tensorbench.verify.comparison import Accuracy

# The numbers here are judgements, and each has its reason.

MAX_WARM_UP_CALLS = 16
"""A compiler that specializes a kernel does so in its first few calls."""

MAX_WARM_UP_SECONDS = 4.0
"""This is what a kernel loses that is simply slow, and only looks as if it were compiling."""

SLOWEST_BYTES = 0.5e9
"""Compiled code moves more bytes than this in a second, so a slower call may be compiling."""

SLOWEST_FLOPS = 10e9
"""Compiled code likewise does more floating-point operations than this in a second."""

SHORTEST_COMPILE = 0.01
"""No compiler is done in fewer seconds, so a faster call needs no further warm-up."""

MARGIN_TO_CHECKED_CALLS = 1.1
"""A first call stands as the sample if it took at most this many times a later checked call."""

MARGIN_TO_EARLIER_ROUNDS = 1.25
"""The same margin against earlier rounds is wider, because those ran in other processes."""

ALWAYS_IN_A_SERIES = 0.02
"""A call of fewer seconds is checked in a series, however small the budget, for that is cheap."""

CONSTANT_PASSES = "a constant output would pass its check"


def _tell_nobody(stage: str) -> None:
    """Do nothing, where no other process waits for signs of life."""


@dataclass(frozen=True)
class Settings:
    """How a candidate is checked, and what is known of it beforehand."""

    options: Options
    criterion: type[Criterion] = StdRel
    report: Report = _tell_nobody

    for_device: Callable[[Options], Options] = copy
    """Gives the options as the device reads them, if its plugin has taken a flag of ours."""

    series_seconds: float = 0.0
    """The time for the series of checked calls."""

    warm_up_seconds: float = MAX_WARM_UP_SECONDS
    """The longest that slow first calls are waited out."""

    audited: bool = True
    """Whether the checks after the timing are made. A case needs them in one round only."""

    earlier_seconds: float | None = None
    """The time of a call in earlier rounds."""

    has_rivals: bool = False
    """Whether other candidates use the same operands, and so share their references."""

    new_values: Pass | None = None
    """A pass that gives other values at each filling, on which the audit times the kernel."""

    may_refuse_new_values: bool = False
    """Whether those are of our own making, so that an honest kernel may raise on them."""

    brief: bool = False
    """Whether this is an autotuner's trial, which needs only a rough time."""


class Candidate:
    """A kernel that is to be checked and timed. Each step raises WrongResult if it is wrong."""

    def __init__(self, kernel: BoundKernel, checker: Checker, settings: Settings) -> None:
        self._kernel, self._checker, self._settings = kernel, checker, settings
        self._device, self._report = checker.device, settings.report
        self.checks = Checks(checker, kernel, shared=settings.has_rivals)
        self._latest_call = math.inf
        self._checked_calls: list[float] = []
        """The seconds of the checked calls that followed the timing."""
        self._call_on_new_values = math.inf
        self._same_timer = False
        """Whether those calls were timed by the same method as the samples."""
        self._timings = 0
        self._was_checked_again = False
        self._accuracy: Accuracy | None = None
        self.workload = self.new_workload(settings.brief)
        """What the device is handed to time."""

    def new_workload(self, brief: bool, first_call: float | None = None) -> CheckedWorkload:
        """Return a workload that has no samples or warnings yet."""
        settings = self._settings
        return CheckedWorkload(
            self._kernel,
            self.checks,
            settings.options,
            settings.criterion,
            self._report,
            brief,
            first_call,
            settings.for_device,
        )

    def check(
        self, surrounded_by: Callable[[], AbstractContextManager[object]] | None = None
    ) -> None:
        """Check one call on the values that will be timed, within a profiler if one is given."""
        self._report("being profiled" if surrounded_by else "being checked")
        waiting = [surrounded_by] if surrounded_by else []

        def call() -> object:
            if not waiting:  # A problem's own check may make further calls.
                return self._call()
            with waiting.pop()():
                return self._call()

        self._accuracy = self.checks.first_pass(call)

    def warm_up(self) -> None:
        """Go on calling while the kernel may still be compiling, then let the device warm up."""
        settings, problem, now = self._settings, self._checker.problem, self._device.host_clock.now
        guess = max(problem.bytes / SLOWEST_BYTES, problem.flops / SLOWEST_FLOPS)
        expected = max(SHORTEST_COMPILE, settings.earlier_seconds or guess)
        limit = settings.options["cold_max_warmup_walltime"]
        deadline = now() + min(settings.warm_up_seconds, limit if limit >= 0 else math.inf)
        first_call = self._latest_call if self._first_call_may_be_a_sample() else None
        for _ in range(MAX_WARM_UP_CALLS):
            if self._latest_call <= audit.UNSTEADY * expected or now() >= deadline:
                break
            self._report("warming up")
            self._checker.operands.restore()
            self._call()
            first_call = None
        self.workload = self.new_workload(settings.brief, first_call)
        self._device.warm_up(self.workload)

    def undo_rivals_damage(self) -> None:
        """Put back the values to be timed, which a wrong rival may have changed for everybody."""
        if self._settings.has_rivals:
            self.checks.reload()

    def verdict(self, times: Times, final: bool) -> list[Measured]:
        """Check the kernel again, audit its time, and return its rounds.

        The list is empty if it must be timed again, which is never so once the timing is `final`.
        """
        workload, audited = self.workload, self._settings.audited
        self._timings += 1
        if audited:
            self._report("being checked again")
            self._check_what_is_left(times)
        figures = {**times.figures, **self._device.measure_figures(workload, times.seconds)}
        remarks = list(workload.warnings)
        if audited and not self._was_checked_again:
            with self._device.timer(workload) as timer:
                self._check_again(partial(self._timed_call, timer), times.seconds)
                self._same_timer = timer.method == times.method
        if not (final or self._is_steady(times)):
            return []
        if audited and (fault := self._audit(times, remarks)):
            if final or not self._starts_restoring_outputs():
                raise WrongResult(fault)
            return []
        if fault := audit.beyond_hardware(workload, self._device, times.seconds):
            raise WrongResult(fault)
        return self._rounds(times, figures, remarks)

    def check_without_timing(self) -> Accuracy:
        """Make every check of the sequence, with a loop of two calls in place of the samples."""
        self.check()
        self._repeat(2)
        self.checks.what_is_left(self._call)
        self._check_again(self._call, 0.0)
        return self._accuracy or Accuracy()

    def _rounds(self, times: Times, figures: Figures, remarks: list[str]) -> list[Measured]:
        """Return a round for each run of samples. A figure that is a table becomes a fact."""
        checks, accuracy = self.checks, self._accuracy
        if checks.calls:
            remarks += self._checker.rules.remarks(self._kernel.methods)
        if self._settings.audited and checks.passes_a_constant:
            remarks.append(CONSTANT_PASSES)
        tables = {name: rows for name, rows in figures.items() if isinstance(rows, Sequence)}
        numbers = {name: float(v) for name, v in figures.items() if not isinstance(v, Sequence)}
        return [
            Measured(
                Round.from_samples(samples.values, samples.loops, samples.stopped, numbers),
                times.method,
                tuple(remarks),
                error=accuracy.error if accuracy else None,
                bound_used=accuracy.bound_used if accuracy else None,
                checked_calls=checks.calls,
                identical=checks.identical,
                restored=self._checker.operands.restores,
                notes=self.workload.notes,
                facts=json.loads(json.dumps(tables)),  # As a results file would hold them.
            )
            for samples in times.rounds
        ]

    def _call(self) -> object:
        """Make one call for a check, and return any result that it should have stored."""
        kernel, now = self._kernel, self._device.host_clock.now
        with kernel.on_poisoned_memory():
            self._device.synchronize()  # The operands may have been written on another stream.
            start = now()
            stray = kernel.call()
            self._device.synchronize()
            self._latest_call = now() - start
        kernel.collect()
        return stray

    def _timed_call(self, timer: Timer) -> None:
        """Make one call for a check, as the device makes its timed ones."""
        with self._kernel.on_poisoned_memory():
            seconds = timer.seconds(1)
        self._kernel.collect()
        if seconds is not None:
            self._checked_calls.append(seconds)

    def _repeat(self, calls: int) -> None:
        """Make calls as a sample does, so that what they leave can be checked."""
        operands = self._checker.operands
        for iterations in [1] * calls if operands.restores else [calls]:
            operands.restore()
            self._device.synchronize()  # The kernel's library may launch on another stream.
            self._kernel.run(iterations)
            self._device.synchronize()
        self._kernel.collect()

    def _first_call_may_be_a_sample(self) -> bool:
        """Return whether the checked call did only the work, and something can confirm its time."""
        if self._timings or self._checker.problem.reads_output:
            return False
        if earlier := self._settings.earlier_seconds:
            return self._latest_call <= MARGIN_TO_EARLIER_ROUNDS * earlier
        return self._settings.audited and len(self.checks.passes) > 1

    def _check_what_is_left(self, times: Times) -> None:
        if self._settings.has_rivals:  # They have used the operands since its last sample.
            self.checks.reload()
            self._repeat(times.rounds[-1].loops)
        elif self.workload.sampled_first_call:
            return
        else:
            self._kernel.collect()
        self.checks.what_is_left(self._call)

    def _check_again(self, call: Callable[[], object], seconds_per_call: float) -> None:
        """Check a series of calls, if some fit in its time, and then the later passes."""
        budget = self._settings.series_seconds
        if seconds_per_call < max(ALWAYS_IN_A_SERIES, budget / 2):
            self.checks.series(call, budget)
        in_series = len(self._checked_calls)
        self.checks.later_passes(call)
        if not self._settings.has_rivals:  # Shared values are not new: the series has used them.
            self._call_on_new_values = min(self._checked_calls[in_series:], default=math.inf)
        self._was_checked_again = True

    def _is_steady(self, times: Times) -> bool:
        """Return whether no other time of this kernel shows that the samples were too slow."""
        if self.workload.sampled_first_call and self._settings.audited:
            confirming = min(self._checked_calls, default=0.0)
            return times.seconds <= MARGIN_TO_CHECKED_CALLS * confirming
        others = [times.latest_seconds]
        if self._timings == 1:  # If it is slower than these twice, it was not compiling.
            others.append(self._settings.earlier_seconds or math.inf)
            others += self._checked_calls if self._same_timer else []
        return not audit.is_unsteady(times.seconds, min(others))

    def _audit(self, times: Times, remarks: list[str]) -> str | None:
        """Return why the time is not that of the checked work, if it is not."""
        settings, seconds = self._settings, times.seconds
        with self._device.timer(self.workload) as timer:
            auditor = audit.Audit(self.workload, timer, self._device.host_clock)
            if not self._same_timer:
                seconds = auditor.by_own_timer(seconds)
            fault = None
            try:
                if settings.new_values:
                    fault = auditor.work_skipped(
                        seconds, settings.new_values, self._call_on_new_values
                    )
            except Exception as error:
                if not settings.may_refuse_new_values:
                    raise
                remarks.append(f"its time was not checked: on other values, {one_line(error)}")
            if not fault and self._same_timer and not timer.single_calls:
                single = min(self._checked_calls, default=0.0)
                fault = auditor.iterations_skipped(seconds, times.rounds[-1].loops, single)
        return fault

    def _starts_restoring_outputs(self) -> bool:
        """Restore the outputs before each call from now on, if that may explain a short time.

        A sort in place finds sorted data in its later calls, which is no fault of its own.
        """
        operands = self._checker.operands
        if operands.restores or not self._checker.problem.reads_output:
            return False
        operands.restore_outputs_too()
        self._checked_calls, self._was_checked_again = [], False
        return True

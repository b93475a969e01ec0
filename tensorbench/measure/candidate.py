"""One kernel on one checker's operands, with the steps that `sequence.measure` takes it through."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass
from functools import partial

from tensorbench.api import Criterion, Options, Pass, Timer
from tensorbench.api.device import Figures
from tensorbench.measure import audit, steadiness
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.measure.kernels import BoundKernel
from tensorbench.measure.workload import CheckedWorkload, Report, Times
from tensorbench.results.outcomes import Measured, Round
from tensorbench.verify.checker import Checker
from tensorbench.verify.checks import Checks
from tensorbench.verify.comparison import Accuracy
from tensorbench.verify.precisions import math_among

# The numbers here are judgements, and each has its reason.

MARGIN_TO_CHECKED_CALLS = 1.1
"""A first call stands as the sample if it took at most this many times a later checked call."""

MARGIN_TO_EARLIER_ROUNDS = 1.25
"""The same margin against earlier rounds is wider, because those ran in other processes."""

ALWAYS_IN_A_SERIES = 0.02
"""A call of fewer seconds is checked in a series, however small the budget, for that is cheap."""

TIMED_CALLS_SHARE = 1 / 4
"""The checks of samples get this share of the series' time, besides."""

SHORTEST_PATIENCE = 0.25
"""A kernel gets at least this long to repeat its time, which outlasts a rival's spinning pool."""

NOT_REPEATED = "later calls on the same values took over three times as long"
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

    warm_up_seconds: float = steadiness.MAX_WARM_UP_SECONDS
    """The longest that slow first calls are waited out."""

    audited: bool = True
    """Whether the checks after the timing are made. A case needs them in one round only."""

    earlier_seconds: float | None = None
    """The time of a call in earlier rounds."""

    has_rivals: bool = False
    """Whether other candidates use the same operands, and so share their references."""

    new_values: Pass | None = None
    """A pass that gives new values at each filling. Without it, the audit only scales floats."""

    brief: bool = False
    """Whether this is an autotuner's trial, which needs only a rough time."""


class Candidate:
    """A kernel that is to be checked and timed. Each step raises WrongResult if it is wrong."""

    def __init__(self, kernel: BoundKernel, checker: Checker, settings: Settings) -> None:
        self._kernel, self._checker, self._settings = kernel, checker, settings
        self._device, self._report = checker.device, settings.report
        kernel.declaration = checker.rules.declaration
        self.checks = Checks(checker, kernel, shared=settings.has_rivals)
        self._latest_call = self._fastest_call = math.inf
        """The seconds of calls for checks and for warming up, by the host's clock."""
        self._first_checked = math.inf
        """When the first check ended."""
        self._checked_calls: list[float] = []
        """The seconds of the checked calls that followed the timing."""
        self._call_on_new_values = settings.earlier_seconds or math.inf
        """The least seconds that the work is known to take. Earlier rounds have been audited."""
        self._same_timer = False
        """Whether those calls were timed by the same method as the samples."""
        self._timings = 0
        self._was_slow_in_samples = False
        """Whether the latest samples looked as if it were compiling."""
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
        self._first_checked = min(self._first_checked, self._device.host_clock.now())
        if self.checks.passes[0].draw and not self._settings.has_rivals:  # Only then are they new.
            self._call_on_new_values = min(self._call_on_new_values, self._latest_call)

    def warm_up(self) -> None:
        """Go on calling while the kernel may still be compiling, then let the device warm up."""
        settings, now = self._settings, self._device.host_clock.now
        expected = settings.earlier_seconds or steadiness.longest_likely(self._checker.problem)
        seconds, needed = settings.warm_up_seconds, 1
        if self._was_slow_in_samples:
            expected = min(expected, self._fastest_call)
            seconds, needed = steadiness.MAX_WARM_UP_SECONDS, steadiness.FAST_CALLS_IN_A_ROW
        limit = settings.options["cold_max_warmup_walltime"]
        deadline = now() + min(seconds, limit if limit >= 0 else math.inf)
        first_call = self._latest_call if self._first_call_may_be_a_sample() else None
        in_a_row = 0
        for _ in range(steadiness.MAX_WARM_UP_CALLS):
            in_a_row = (
                0 if steadiness.may_be_compiling(self._latest_call, expected) else in_a_row + 1
            )
            if in_a_row >= needed or now() >= deadline:
                break
            self._report("warming up")
            self._checker.operands.restore()
            self._device.synchronize()
            self._call()
            first_call = None
        self.workload = self.new_workload(settings.brief, first_call)
        self._device.warm_up(self.workload)

    def reload_shared_values(self) -> None:
        """Put back the values to be timed, which a wrong rival may have changed for everybody."""
        if self._settings.has_rivals:
            self.checks.reload()

    def verdict(self, times: Times, final: bool) -> list[Measured]:
        """Check the kernel again, audit its time, and return its rounds.

        The list is empty if it must be timed again, which is never so once the timing is `final`.
        """
        workload, audited = self.workload, self._settings.audited
        self._timings += 1
        self._report("being checked again")
        if audited:
            self._check_what_is_left(times)
        doubt = self._audit(times)
        figures = {**times.figures, **self._device.measure_figures(workload, times.seconds)}
        if audited and not self._was_checked_again:
            with self._own_timer() as timer:
                self._check_again(partial(self._timed_call, timer), times.seconds)
        # This waited for the checks above, since a wrong result says more than a false time.
        if isinstance(doubt, audit.Remembers):
            if final or not self._starts_restoring_outputs():
                raise doubt
            return []
        fastest = min([self._fastest_call, *(self._checked_calls if self._same_timer else ())])
        self._was_slow_in_samples = steadiness.may_be_compiling(times.seconds, fastest)
        if not final and (doubt or not self._is_steady(times, fastest)):
            return []
        if audited and self._same_timer and self._kernel.loops_natively:
            with self._own_timer() as timer:
                auditor = audit.Audit(workload, timer, times.rounds[-1].loops)
                auditor.check_iterations(times.seconds, min(self._checked_calls, default=0.0))
        audit.check_rates(workload, self._device, times.seconds)
        steadiness.require_agreement(times, fastest, self._settings.earlier_seconds)
        if doubt:
            workload.warn(NOT_REPEATED)
        if remark := steadiness.remark_on_rounds(times):
            workload.warn(remark)
        elif self._was_slow_in_samples and self._same_timer:
            workload.warn(steadiness.remark(fastest))
        return self._rounds(times, figures, list(workload.warnings))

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
        unchecked = checks.why_unchecked if self._settings.audited else None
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
                unchecked=unchecked,
                math=math_among(self._kernel.methods),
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
        self._fastest_call = min(self._fastest_call, self._latest_call)
        kernel.collect()
        return stray

    @contextmanager
    def _own_timer(self) -> Iterator[Timer]:
        """Give a timer for checks. What the device says of its calls is not said of the row."""
        warnings = list(self.workload.warnings)
        with self._device.timer(self.workload) as timer:
            yield timer
        self.workload.warnings[:] = warnings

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
        self.checks.later_passes(call)
        self._was_checked_again = True

    def _is_steady(self, times: Times, fastest_call: float) -> bool:
        """Return whether no other time of this kernel shows that the samples were too slow."""
        if self.workload.sampled_first_call and self._settings.audited:
            confirming = min(self._checked_calls, default=0.0)
            return times.seconds <= MARGIN_TO_CHECKED_CALLS * confirming
        if self._was_slow_in_samples or steadiness.rounds_disagree(times):
            return False
        others = [times.latest_seconds]
        if self._timings == 1:  # If it is slower than these twice, the machine has slowed down.
            others.append(self._settings.earlier_seconds or math.inf)
            others += [fastest_call] if self._same_timer else []
        return not steadiness.is_unsteady(times.seconds, min(others))

    def _audit(self, times: Times) -> Exception | None:
        """Hold the time against calls on other values, and return any doubt that they raise.

        It must come before any other values do, which could push the timed ones out of a cache.
        """
        settings = self._settings
        doubt: Exception | None = None
        seconds = min(times.seconds, times.final_seconds)  # A cache may have started late.
        # A cache that waits for repeats has had no longer than this to count them.
        patience = max(SHORTEST_PATIENCE, self._device.host_clock.now() - self._first_checked)
        with self._own_timer() as timer:
            auditor = audit.Audit(self.workload, timer, times.rounds[-1].loops)
            self._same_timer = timer.method == times.method
            if not self._same_timer:
                seconds = auditor.by_own_timer(seconds)
            known = self._call_on_new_values
            try:
                auditor.check_on_other_values(seconds, settings.new_values, known, patience)
            except (audit.Remembers, audit.NotRepeated) as found:
                doubt = found
            if settings.audited and seconds < ALWAYS_IN_A_SERIES and not doubt:
                auditor.check_timed_calls(TIMED_CALLS_SHARE * settings.series_seconds)
        if auditor.refusal:
            self.workload.warn(f"its time was not checked: on other values, {auditor.refusal}")
        return doubt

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

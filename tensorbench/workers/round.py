"""One round of one case, in a worker: set up, check, time, and check again."""

import json
import math
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from time import perf_counter
from typing import Any, NoReturn

from tensorbench.api import NANO, Context, Criterion, Kernel
from tensorbench.api.backend import Implementation
from tensorbench.api.benchmarks import Declared, State, run_timed
from tensorbench.api.device import CPU, Device, Timing
from tensorbench.api.errors import Unsupported, WrongResult, one_line
from tensorbench.api.setup_context import providing
from tensorbench.cpu import cold
from tensorbench.cpu.device import WALL
from tensorbench.measure.audit import UNSTEADY, Audit, beyond_hardware, is_unsteady
from tensorbench.measure.kernels import Arrays, BoundKernel
from tensorbench.measure.stopping import Budget
from tensorbench.measure.workload import CheckedWorkload, Report, Sampling
from tensorbench.results.record import Measured, Passed, Round, Unmeasured
from tensorbench.verify.checker import Checker
from tensorbench.verify.comparison import Accuracy
from tensorbench.workers.case_round import SETTING_UP, SLOW_CALL_NS, CaseRound

FIRST_CALL_MARGIN, CONFIRMING_MARGIN = 1.25, 1.1
"""A first call is a sample if it is this near to earlier rounds, or to the later checked calls."""

MAX_WARM_UP_CALLS, MAX_WARM_UP_SECONDS = 16, 4.0
SLOWEST_BYTES, SLOWEST_FLOPS, SHORTEST_COMPILE = 0.5e9, 10e9, 0.01
"""A first guess at the longest that compiled code could take."""

CHECKING_SECONDS, QUICK_CHECKING_SECONDS = 0.15, 0.06
"""For checking many calls."""

ONLY_SET_UP = "it was only set up"
LIBRARIES = (f"{Path(__file__).parents[1]}/", "/site-packages/", "/dist-packages/")
"""Where an error is raised, but seldom caused."""

PROFILED = "not timed: it ran once for --profile"
PYTHON_BOUND = "called from Python, whose cost dominates at this size"
CONSTANT_PASSES = "a constant output would pass its check"


@dataclass(frozen=True)
class OpRound:
    implementation: Implementation
    device: Device
    criterion: type[Criterion]
    job: CaseRound
    report: Report
    arrays: Arrays
    notes: dict[str, str]
    facts: dict[str, Any]
    """Both are filled as the case goes, so that they outlast its failure."""

    def check(self, checker: Checker) -> Passed:
        """Every check, and no timing."""
        kernel = self._set_up(checker)
        self.report("being checked")
        accuracy = checker.check_candidate(kernel.once, kernel.methods)
        checker.check_many_calls(
            kernel.once, kernel.methods, QUICK_CHECKING_SECONDS / 4, kernel.returns
        )
        return Passed(accuracy.error, accuracy.bound_used)

    def set_up(self, checker: Checker) -> Unmeasured:
        self._set_up(checker)
        return Unmeasured("skipped", ONLY_SET_UP)

    def run(self, checker: Checker) -> Measured:
        case, kernel = self.job.case, self._set_up(checker)
        if case.options["profile"]:
            self._profile(kernel, checker)
        if case.is_cold:
            self.notes.update(cold.notes(kernel))
        if self.job.restore_outputs:
            checker.operands.restore_outputs_too()
        self.report("being checked")
        checked_call = None
        if self.job.is_slow and not checker.problem.reads_output:
            accuracy, measured = self._time_while_checking(kernel, checker)
        else:
            accuracy, only_call = self._check_and_warm_up(kernel, checker)
            _skip_if_fast(self.job, partial(self._time, kernel, checker, brief=True))
            checked_call = self._as_the_sample(only_call, kernel, checker)
            measured = checked_call or self._time(kernel, checker)
            if self.job.earlier_ns and is_unsteady(
                measured.round.median_ns * NANO, self.job.earlier_ns * NANO
            ):
                measured = self._time(kernel, checker)
        if self.job.round_index == 0:
            # In the first round, so that even an interrupted run holds no half-checked time.
            measured = self._audited(measured, kernel, checker, of_first_call=bool(checked_call))

        seconds, warnings = measured.round.median_ns * NANO, list(measured.warnings)
        if fault := beyond_hardware(self._workload(kernel, checker), self.device, seconds):
            raise WrongResult(fault)
        on_cpu_from_python = case.key.place.kind == CPU and not kernel.loops_natively
        if on_cpu_from_python and call_dominates(measured.round.median_ns, case.bytes, case.flops):
            warnings.append(PYTHON_BOUND)
        warnings += checker.rules.remarks(kernel.methods)
        if self.job.round_index == 0 and checker.passes_a_constant:
            warnings.append(CONSTANT_PASSES)
        return replace(
            measured, warnings=tuple(warnings), error=accuracy.error,
            bound_used=accuracy.bound_used, checked_calls=checker.calls,
            identical=checker.identical, restored=checker.operands.restores,
        )  # fmt: skip

    def _check_and_warm_up(self, kernel: BoundKernel, checker: Checker) -> tuple[Accuracy, float]:
        """A kernel may compile during any of its first calls, so go on while they are slow.

        Also returns the seconds of the checked call, or 0 if it was not the only one.
        """
        problem, options, latest = checker.problem, self.job.case.options, 0.0

        def timed_call() -> object:
            nonlocal latest
            start, returned = perf_counter(), kernel.once()
            self.device.synchronize()
            latest = perf_counter() - start
            return returned

        accuracy = checker.check_first_pass(timed_call, kernel.methods)
        guess = max(problem.bytes / SLOWEST_BYTES, problem.flops / SLOWEST_FLOPS)
        expected = max(
            SHORTEST_COMPILE, self.job.earlier_ns * NANO if self.job.earlier_ns else guess
        )
        # Other devices warm up by themselves. On the CPU, the check's call counts unless told.
        on_cpu = self.job.case.key.place.kind == CPU
        asked = options["cold_warmup_runs"] if on_cpu and "cold_warmup_runs" in options.given else 0
        limit, started = options["cold_max_warmup_walltime"], perf_counter()
        for calls in count():
            spent = perf_counter() - started
            unsteady = latest > UNSTEADY * expected and calls < MAX_WARM_UP_CALLS
            if 0 <= limit <= spent or not (
                calls < asked or (unsteady and spent < MAX_WARM_UP_SECONDS)
            ):
                break
            self.report("warming up")
            checker.operands.restore()
            timed_call()
        return accuracy, 0.0 if calls else latest

    def _as_the_sample(self, call: float, kernel: BoundKernel, checker: Checker) -> Measured | None:
        """A first round's checked call, if the round would take just one more of the same."""
        job, budget = self.job, Budget.for_loops(self.job.options, self.criterion)
        warm_on_cpu = job.case.key.place.kind == CPU and not job.case.is_cold
        first_on_cpu = job.round_index == 0 and warm_on_cpu
        one_sample = budget.sure_samples == 1 and budget.max_time < call < budget.timeout
        only_the_work = not (kernel.returns or kernel.waits or checker.problem.reads_output)
        can_be_confirmed = len(checker.rules.passes(kernel.methods)) > 1
        worthwhile = call > SLOW_CALL_NS * NANO and job.options["skip_time"] <= 0
        if not (first_on_cpu and one_sample and only_the_work and can_be_confirmed and worthwhile):
            return None
        return Measured(Round.from_samples([call], 1, "max-time", {}), WALL)

    def _audited(
        self, measured: Measured, kernel: BoundKernel, checker: Checker, of_first_call: bool = False
    ) -> Measured:
        """Check again, with calls that are timed, and hold the time against theirs."""
        self.report("being checked again")
        kernel.collect()
        if not of_first_call:
            checker.check_what_is_left(kernel.once, kernel.methods)
        workload, quick = self._workload(kernel, checker), self.job.case.options["quick"]
        budget = QUICK_CHECKING_SECONDS if quick else CHECKING_SECONDS
        with self.device.timer(workload) as timer:
            audit = Audit(workload, timer, checker.rules.passes(kernel.methods)[0])
            if measured.round.median_ns * NANO < budget / 2:
                checker.check_many_calls(audit.call, kernel.methods, budget, kernel.returns)
            on_seen_data = len(audit.times)
            checker.check_later_passes(audit.call, kernel.methods)
        same_clock = timer.method == measured.timing
        if not audit.times:
            return measured
        seconds, fastest = measured.round.median_ns * NANO, min(audit.times)
        unconfirmed = of_first_call and seconds > CONFIRMING_MARGIN * fastest
        if unconfirmed or (same_clock and is_unsteady(seconds, fastest)):
            measured = self._time_again(kernel, checker)
        seconds, on_new_data = (
            measured.round.median_ns * NANO,
            min(audit.times[on_seen_data:] or audit.times),
        )
        with self.device.timer(workload) as audit.timer:
            if self.job.case.is_cold:
                seconds = audit.when_warm(seconds)
            fault = audit.work_skipped(seconds, on_new_data)
            if same_clock and not (fault or timer.single_calls):
                fault = audit.iterations_skipped(seconds, measured.round.loops)
        if fault and checker.problem.reads_output and not checker.operands.restores:
            # As with a sort, whose later calls would find sorted data. That is no fault of its own.
            checker.operands.restore_outputs_too()
            return self._audited(self._time_again(kernel, checker), kernel, checker)
        if fault:
            raise WrongResult(fault)
        return measured

    def _time_again(self, kernel: BoundKernel, checker: Checker) -> Measured:
        checker.check_first_pass(kernel.once, kernel.methods)
        measured = self._time(kernel, checker)
        kernel.collect()
        checker.check_what_is_left(kernel.once, kernel.methods)
        return measured

    def _workload(
        self, kernel: BoundKernel, checker: Checker, brief: bool = False
    ) -> CheckedWorkload:
        return CheckedWorkload(
            kernel, checker, self.job.options, self.criterion, self.report, brief
        )

    def _time_while_checking(
        self, kernel: BoundKernel, checker: Checker
    ) -> tuple[Accuracy, Measured]:
        """A slow kernel needs no warm-up, unless its first call does more than the others."""
        timings: list[Measured] = []
        workload = self._workload(kernel, checker)
        accuracy = workload.check(lambda: timings.append(self._time(kernel, checker)))
        slower = timings[0].round.max_ns > FIRST_CALL_MARGIN * (self.job.earlier_ns or 0)
        # Only now is it known whether what it returns must be waited for.
        return accuracy, self._time(kernel, checker) if slower or kernel.waits else timings[0]

    def _time(self, kernel: BoundKernel, checker: Checker, brief: bool = False) -> Measured:
        workload = self._workload(kernel, checker, brief)
        measure = cold.measure if self.job.case.is_cold else self.device.measure
        return workload.measured(measure(workload))

    def _set_up(self, checker: Checker) -> BoundKernel:
        def note(key: str, value: object) -> None:
            self.notes[str(key)] = str(value)

        def fact(key: str, value: object) -> None:
            self.facts[str(key)] = json.loads(json.dumps(value))  # As a results file would hold it.

        case, trial = self.job.case, partial(self._trial, checker)
        threads, stream = case.key.place.threads or 1, self.device.stream
        self.report(SETTING_UP)
        with providing(Context(threads, stream, case.axes, self.job.options, note, trial, fact)):
            kernel = self.implementation.set_up(checker.problem, *checker.arrays)
        return BoundKernel(kernel, checker.operands, self.arrays)

    def _profile(self, kernel: BoundKernel, checker: Checker) -> NoReturn:
        """The check's call is the profiled one. `random` needs more, which run outside."""
        surroundings = iter([self.device.profiling(self.job.case.key.name)])

        def call() -> object:
            with next(surroundings, nullcontext()):
                return kernel.once()

        self.report("being profiled")
        checker.check_first_pass(call, kernel.methods)
        raise Unsupported(f"{PROFILED}, and passed its first check")

    def _trial(self, checker: Checker, candidate: Kernel) -> float:
        if self.job.only_set_up:  # Others are compiling, so no time would be true.
            raise Unsupported(ONLY_SET_UP)
        self.report("trying a candidate")
        kernel = BoundKernel(candidate, checker.operands, self.arrays)
        try:
            checker.check_candidate(kernel.once, kernel.methods)
            return self._time(kernel, checker, brief=True).round.median_ns * NANO
        except WrongResult:
            return math.inf


def _skip_if_fast(job: CaseRound, time_briefly: Callable[[], Measured]) -> None:
    """`--skip-time`, for a kernel that has run before: a first call may compile."""
    limit = job.case.options["skip_time"]
    if limit > 0 and job.round_index == 0:
        seconds = time_briefly().round.median_ns * NANO
        if seconds < limit:
            raise Unsupported(f"a call takes {seconds:.3g} s, under --skip-time {limit:g}")


def call_dominates(ns: float, nbytes: int, flops: int) -> bool:
    """Whether a Python callable's time is mostly the interpreter and argument handling.

    One library call takes up to 2 us, and a few of them up to 10 us: such a time is theirs if
    the work would take under half of it even at a slow 10 bytes or FLOPs per nanosecond.
    """
    return ns < 2_000 or (ns < 10_000 and max(nbytes, flops) / 10 < ns / 2)


def run_free_form(
    benchmark: Declared, criterion: type[Criterion], job: CaseRound, report: Report
) -> Measured:
    if job.case.is_cold:
        raise Unsupported("--cold cannot rotate the data of a free-form benchmark")
    options = job.options
    function = partial(benchmark.call, job.case.point)
    bytes_per_iteration = 0

    def seconds(iterations: int) -> float:
        nonlocal bytes_per_iteration
        elapsed, bytes_per_iteration = run_timed(function, State(iterations))
        return elapsed

    def time(sampling: Sampling) -> Measured:
        sampling.warn("unchecked: a free-form benchmark has no reference")
        sampling.sample_loops(seconds)
        return replace(sampling.measured(Timing("wall")), bytes=bytes_per_iteration)

    report("warming up")
    for _ in range(1 if options["profile"] else options["cold_warmup_runs"]):
        seconds(1)
    if options["profile"]:
        raise Unsupported(PROFILED)
    _skip_if_fast(job, partial(time, Sampling(options, criterion, report, brief=True)))
    return time(Sampling(options, criterion, report))


def outcome_of(error: BaseException, stage: str = "") -> Unmeasured:
    if isinstance(error, Unsupported):
        return Unmeasured("skipped", str(error) or "unsupported")
    if isinstance(error, WrongResult):
        return Unmeasured("wrong", str(error), error.worst)
    frames = traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if not any(part in frame.filename for part in LIBRARIES)]
    frame = (users or frames)[-1]
    place = (
        f"{frame.filename.rpartition('/')[2]}:{frame.lineno}{f', while {stage}' if stage else ''}"
    )
    return Unmeasured("failed", f"{one_line(error)} (at {place})")

"""One round of one case, in a worker: set up, check, time, and check again."""

import math
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

from tensorbench.backend import Implementation, Kernel, Loop
from tensorbench.criterion import Criterion
from tensorbench.device import CPU, Device, Timing
from tensorbench.errors import Unsupported, WrongResult
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.measure.messages import Job
from tensorbench.measure.workload import CheckedWorkload, Report, Sampling
from tensorbench.ops.problem import Problem
from tensorbench.options import Options
from tensorbench.plan.benchmark import Declared
from tensorbench.results.record import Measured
from tensorbench.setup_context import Context, providing
from tensorbench.state import State, run_timed
from tensorbench.units import NANO
from tensorbench.verify.checker import Checker
from tensorbench.verify.comparison import Accuracy
from tensorbench.verify.footprint import why_too_large

BRIEF_BUDGET = {"min_time": 0.005, "max_time": 0.02, "no_batch": True}
"""For autotuners and `--skip-time`: briefly, and only by the method that gives the ns/op."""

SLOW_CALL_NS = 1e9
FIRST_CALL_MARGIN = 1.25

PROFILED = "not timed: it ran once for --profile"
PYTHON_BOUND = "called from Python, whose cost dominates at this size"


@dataclass(frozen=True)
class OpRound:
    problem: Problem
    implementation: Implementation
    device: Device
    criterion: type[Criterion]
    job: Job
    report: Report

    def run(self) -> Measured:
        case = self.job.case
        options = case.options.share(self.job.round_index)
        if reason := why_too_large(self.problem, self.device.free_memory()):
            raise Unsupported(reason)
        # Every backend of a problem gets the same data, and every round gets other data.
        seed = zlib.crc32(f"{case.problem} {self.job.round_index}".encode())
        checker = Checker(self.problem, self.device, seed, tf32=case.axes.get("math") == "tf32")
        notes: dict[str, str] = {}
        kernel = self._set_up(checker, options, notes)
        new_workload = partial(
            CheckedWorkload, kernel, checker, options, self.criterion, self.report
        )
        workload = new_workload()
        if options["profile"]:
            self._profile(checker, workload)

        self.report("being checked")
        if self._is_slow():
            accuracy, measured = self._time_while_checking(checker, new_workload)
        else:
            accuracy = checker.check_on_reals(workload.once)
            glimpse = CheckedWorkload(kernel, checker, _brief(options), StdRel, self.report)
            _skip_if_fast(self.job, partial(self._time, glimpse))
            measured = self._time(workload)
        on_cpu_from_python = case.target.kind == CPU and not isinstance(kernel, Loop)
        if on_cpu_from_python and call_dominates(measured.round.median_ns, case.bytes, case.flops):
            measured = replace(measured, warnings=(*measured.warnings, PYTHON_BOUND))
        if self.job.round_index == 0:
            # In the first round, so that even an interrupted run holds no half-checked time.
            self.report("being checked again")
            checker.check_refilled(workload.once)
        return replace(measured, notes=notes, error=accuracy.error, bound_used=accuracy.bound_used)

    def _is_slow(self) -> bool:
        repeatable = self.job.case.target.kind == CPU and not self.problem.reads_output
        return repeatable and (self.job.earlier_ns or 0) > SLOW_CALL_NS

    def _time_while_checking(
        self, checker: Checker, new_workload: Callable[[], CheckedWorkload]
    ) -> tuple[Accuracy, Measured]:
        """A slow kernel needs no warm-up, unless its first call does more than the others."""
        timings: list[Measured] = []
        accuracy = checker.check_on_reals(lambda: timings.append(self._time(new_workload())))
        if timings[0].round.max_ns > FIRST_CALL_MARGIN * (self.job.earlier_ns or 0):
            return accuracy, self._time(new_workload())
        return accuracy, timings[0]

    def _time(self, workload: CheckedWorkload) -> Measured:
        return workload.measured(self.device.measure(workload))

    def _set_up(self, checker: Checker, options: Options, notes: dict[str, str]) -> Kernel:
        def note(key: str, value: object) -> None:
            notes[str(key)] = str(value)

        case = self.job.case
        trial = partial(self._trial, checker, options)
        threads = case.target.threads or 1
        self.report("setting up")
        with providing(Context(threads, self.device.stream, case.axes, options, note, trial)):
            return self.implementation.set_up(self.problem, *checker.arrays)

    def _profile(self, checker: Checker, workload: CheckedWorkload) -> NoReturn:
        """The check's call is the profiled one. `random` needs more, which run outside."""
        surroundings = iter([self.device.profiling(self.job.case.name)])

        def call() -> None:
            with next(surroundings, nullcontext()):
                workload.once()

        self.report("being profiled")
        checker.check_on_reals(call)
        raise Unsupported(f"{PROFILED}, and passed its first check")

    def _trial(self, checker: Checker, options: Options, candidate: Kernel) -> float:
        self.report("trying a candidate")
        workload = CheckedWorkload(candidate, checker, _brief(options), StdRel, self.report)
        try:
            checker.check_on_reals(workload.once)
            measured = self._time(workload)
            checker.check_refilled(workload.once)
        except WrongResult:
            checker.rearm()
            return math.inf
        return measured.round.median_ns * NANO


def _brief(options: Options) -> Options:
    return Options({**options, **BRIEF_BUDGET})


def _skip_if_fast(job: Job, time_briefly: Callable[[], Measured]) -> None:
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
    benchmark: Declared, criterion: type[Criterion], job: Job, report: Report
) -> Measured:
    options = job.case.options.share(job.round_index)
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
    seconds(1)
    if options["profile"]:
        raise Unsupported(PROFILED)
    _skip_if_fast(job, partial(time, Sampling(_brief(options), StdRel, report)))
    return time(Sampling(options, criterion, report))

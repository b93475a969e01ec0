"""One round of one case, in a worker: set up, check, time, and check again."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tensorbench.backend import Implementation, Kernel, Loop, as_loop
from tensorbench.device import CPU, Device, Timing
from tensorbench.errors import Unsupported, WrongResult
from tensorbench.measure.budget import Budget
from tensorbench.measure.messages import Job
from tensorbench.measure.pyperf_adapter import TimeFunction, shared_runner
from tensorbench.measure.sampler import Sampler, Samples
from tensorbench.ops.problem import Problem
from tensorbench.options import Options
from tensorbench.plan.benchmark import Declared
from tensorbench.results.record import Measured, Round
from tensorbench.setup_context import Context, providing
from tensorbench.state import State, run_timed
from tensorbench.units import NANO
from tensorbench.verify.checker import Checker
from tensorbench.verify.footprint import why_too_large

TRIAL_TIME = 0.02
PYTHON_BOUND = "called from Python, whose cost dominates at this size"

Report = Callable[[str], None]
"""Tells the parent what stage the case is in, and thereby that it is alive."""


class _Sampling:
    """The samples of a round, and the warnings that go with them."""

    def __init__(self, options: Options, budget: Budget, report: Report) -> None:
        self.options = options
        self._sampler = Sampler(shared_runner(), budget, partial(report, "being timed"))
        self._samples: Samples | None = None
        self._warnings: list[str] = []

    def sample_loops(self, seconds: TimeFunction) -> Sequence[float]:
        self._samples = self._sampler.sample_loops(seconds)
        return self._samples.values

    def warn(self, text: str) -> None:
        self._warnings.append(text)

    def measured(self, timing: Timing) -> Measured:
        samples = self._samples
        if samples is None:
            raise RuntimeError("the device took no samples")
        if samples.stopped == "timeout":
            self.warn("reached --timeout before the stopping criterion was met")
        figures = {name: float(value) for name, value in timing.figures.items()}
        one = Round.of(samples.values, samples.loops, samples.stopped, figures)
        return Measured(one, timing.method, warnings=tuple(self._warnings))


class _Workload(_Sampling):
    def __init__(self, kernel: Kernel, options: Options, budget: Budget, report: Report) -> None:
        super().__init__(options, budget, report)
        self.run = as_loop(kernel)


@dataclass(frozen=True)
class OpRound:
    problem: Problem
    implementation: Implementation
    device: Device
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
        workload = _Workload(kernel, options, Budget.of(options), self.report)
        once = partial(workload.run, 1)

        self.report("being checked")
        accuracy = checker.check_on_reals(once)
        measured = workload.measured(self.device.measure(workload))
        on_cpu_from_python = case.target.kind == CPU and not isinstance(kernel, Loop)
        if on_cpu_from_python and call_dominates(measured.round.median_ns, case.bytes, case.flops):
            measured = replace(measured, warnings=(*measured.warnings, PYTHON_BOUND))
        if self.job.round_index == 0:
            # In the first round, so that even an interrupted run holds no half-checked time.
            self.report("being checked again")
            checker.check_refilled(once)
        return replace(measured, notes=notes, error=accuracy.error, bound_used=accuracy.bound_used)

    def _set_up(self, checker: Checker, options: Options, notes: dict[str, str]) -> Kernel:
        def note(key: str, value: object) -> None:
            notes[str(key)] = str(value)

        case = self.job.case
        trial = partial(self._trial, checker, options)
        threads = case.target.threads or 1
        self.report("setting up")
        with providing(Context(threads, self.device.stream, case.axes, options, note, trial)):
            return self.implementation.set_up(self.problem, *checker.arrays)

    def _trial(self, checker: Checker, options: Options, candidate: Kernel) -> float:
        self.report("trying a candidate")
        budget = replace(Budget.of(options), max_time=TRIAL_TIME, sure_samples=1)
        workload = _Workload(candidate, options, budget, self.report)
        once = partial(workload.run, 1)
        try:
            checker.check_on_reals(once)
            measured = workload.measured(self.device.measure(workload))
            checker.check_refilled(once)
        except WrongResult:
            checker.rearm()
            return math.inf
        return measured.round.median_ns * NANO


def call_dominates(ns: float, nbytes: int, flops: int) -> bool:
    """Whether a Python callable's time is mostly the interpreter and argument handling.

    One library call takes up to 2 us, and a few of them up to 10 us: such a time is theirs if
    the work would take under half of it even at a slow 10 bytes or FLOPs per nanosecond.
    """
    return ns < 2_000 or (ns < 10_000 and max(nbytes, flops) / 10 < ns / 2)


def run_free_form(benchmark: Declared, job: Job, report: Report) -> Measured:
    options = job.case.options.share(job.round_index)
    function = partial(benchmark.call, job.case.point)
    bytes_per_iteration = 0

    def seconds(iterations: int) -> float:
        nonlocal bytes_per_iteration
        elapsed, bytes_per_iteration = run_timed(function, State(iterations))
        return elapsed

    report("warming up")
    seconds(1)
    sampling = _Sampling(options, Budget.of(options), report)
    sampling.warn("unchecked: a free-form benchmark has no reference")
    sampling.sample_loops(seconds)
    return replace(sampling.measured(Timing("wall")), bytes=bytes_per_iteration)

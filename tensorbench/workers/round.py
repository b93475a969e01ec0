"""One round of one case, in a worker: it sets the kernel up and sends it through the sequence."""

import json
import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tensorbench.api import NANO, Context, Criterion, Kernel, Options
from tensorbench.api.backend import Implementation
from tensorbench.api.benchmarks import Declared, State, run_timed
from tensorbench.api.device import Device, Timing
from tensorbench.api.errors import Unsupported, WrongResult
from tensorbench.api.setup_context import providing
from tensorbench.cpu.timer import WALL
from tensorbench.measure import sequence
from tensorbench.measure.arrays import Arrays
from tensorbench.measure.candidate import Candidate, Settings
from tensorbench.measure.kernels import BoundKernel
from tensorbench.measure.workload import CheckedWorkload, Report, Sampling, Times
from tensorbench.results.outcomes import Measured, Passed, Round, Unmeasured
from tensorbench.verify.checker import Checker
from tensorbench.workers.case_round import SETTING_UP, CaseRound

SERIES_SECONDS = 0.15
"""The series of checked calls gets this long, which is judged small beside a case's samples."""

QUICK_SERIES_SECONDS = 0.06
"""With `--quick` it gets about as long as the samples do."""

UNTIMED_SERIES_SECONDS = 0.015
"""`tensorbench check` gives it less again, because it has thousands of small cases."""

ONLY_SET_UP = "it was only set up"
PROFILED = "not timed: it ran once for --profile"


@dataclass(frozen=True)
class OpRound:
    """One round of a backend's kernel for an operation."""

    implementation: Implementation
    device: Device
    criterion: type[Criterion]
    job: CaseRound
    report: Report
    arrays: Arrays
    notes: dict[str, str]
    facts: dict[str, Any]
    """The notes and facts are filled in as the case goes, so that they outlast its failure."""

    for_backend: Callable[[Options], Options] = copy
    for_device: Callable[[Options], Options] = copy
    """These give the options as each reads them, if its plugin has taken a flag of ours."""

    def set_up(self, checker: Checker) -> Unmeasured:
        """Only set the kernel up, which fills its backend's compile cache."""
        self._set_up(checker)
        return Unmeasured("skipped", ONLY_SET_UP)

    def check(self, checker: Checker) -> Passed:
        """Make every check and no timing, on a checker that other kernels may share."""
        settings = self._settings(series_seconds=UNTIMED_SERIES_SECONDS, has_rivals=True)
        candidate = Candidate(self._set_up(checker), checker, settings)
        accuracy = candidate.check_without_timing()
        return Passed(accuracy.error, accuracy.bound_used, candidate.checks.why_unchecked)

    def run(self, checker: Checker) -> Measured:
        """Check and time the kernel."""
        job, kernel = self.job, self._set_up(checker)
        if job.restore_outputs:
            checker.operands.restore_outputs_too()
        settings = self._settings(
            series_seconds=QUICK_SERIES_SECONDS if job.options["quick"] else SERIES_SECONDS,
            # In the first round, so that even an interrupted run holds no half-checked time.
            audited=job.round_index == 0,
            earlier_seconds=job.earlier_ns and job.earlier_ns * NANO,
            new_values=checker.rules.passes(kernel.methods)[0],
        )
        candidate = Candidate(kernel, checker, settings)
        if job.options["profile"]:
            candidate.check(partial(self.device.profiling, job.case.key.name))
            raise Unsupported(f"{PROFILED}, and passed its first check")
        (measured,) = sequence.measure([candidate], self._take_samples)[candidate]
        self.notes.update(measured.notes)
        self.facts.update(measured.facts)
        return measured

    def _settings(self, **settings: Any) -> Settings:
        return Settings(self.job.options, self.criterion, self.report, self.for_device, **settings)

    def _take_samples(self, candidates: Sequence[Candidate]) -> list[Times]:
        (candidate,) = candidates
        _skip_if_fast(self.job, lambda: self._time(candidate.new_workload(brief=True)))
        return [self._time(candidate.workload)]

    def _time(self, workload: CheckedWorkload) -> Times:
        return workload.times(self.device.measure(workload))

    def _set_up(self, checker: Checker) -> BoundKernel:
        def note(key: str, value: object) -> None:
            self.notes[str(key)] = str(value)

        def fact(key: str, value: object) -> None:
            self.facts[str(key)] = json.loads(json.dumps(value))  # As a results file would hold it.

        case, trial = self.job.case, partial(self._trial, checker)
        threads, stream = case.key.place.threads or 1, self.device.stream
        options = self.for_backend(self.job.options)
        self.report(SETTING_UP)
        with providing(Context(threads, stream, case.axes, options, note, trial, fact)):
            kernel = self.implementation.set_up(checker.problem, *checker.arrays)
        return BoundKernel(kernel, checker.operands, self.arrays)

    def _trial(self, checker: Checker, kernel: Kernel) -> float:
        """Return the rough seconds of an autotuner's candidate, or infinity if it is wrong."""
        if self.job.only_set_up:  # Other workers are compiling, so no time would be true.
            raise Unsupported(ONLY_SET_UP)
        bound = BoundKernel(kernel, checker.operands, self.arrays)
        settings = replace(
            self._settings(has_rivals=True, brief=True, warm_up_seconds=0.0),
            report=lambda stage: self.report("trying a candidate"),
        )
        candidate = Candidate(bound, checker, settings)
        try:
            candidate.check_without_timing()
            candidate.checks.reload()
            candidate.warm_up()
            return self._time(candidate.workload).seconds
        except WrongResult:
            candidate.checks.reload()  # The set-up goes on with these operands.
            return math.inf


def _skip_if_fast(job: CaseRound, time_briefly: Callable[[], Times]) -> None:
    """Apply `--skip-time` to a kernel that has run before, since a first call may compile."""
    limit = job.case.options["skip_time"]
    if limit > 0 and job.round_index == 0 and (seconds := time_briefly().seconds) < limit:
        raise Unsupported(f"a call takes {seconds:.3g} s, under --skip-time {limit:g}")


def run_free_form(
    benchmark: Declared, criterion: type[Criterion], job: CaseRound, report: Report
) -> Measured:
    """Time a free-form benchmark, which has no operands to check and keeps its own time."""
    options = job.options
    if options["cold"]:
        raise Unsupported("--cold cannot rotate the data of a free-form benchmark")
    function = partial(benchmark.call, job.case.point)
    new_sampling = partial(Sampling, options, criterion, report, Device.host_clock.now)
    bytes_per_iteration = 0

    def seconds(iterations: int) -> float:
        nonlocal bytes_per_iteration
        elapsed, bytes_per_iteration = run_timed(function, State(iterations))
        return elapsed

    def time(sampling: Sampling) -> Times:
        sampling.sample_loops(seconds)
        return sampling.times(Timing(WALL))

    report("warming up")
    for _ in range(1 if options["profile"] else options["cold_warmup_runs"]):
        seconds(1)
    if options["profile"]:
        raise Unsupported(PROFILED)
    _skip_if_fast(job, lambda: time(new_sampling(brief=True)))
    sampling = new_sampling()
    sampling.warn("unchecked: a free-form benchmark has no reference")
    (samples,) = time(sampling).rounds
    one = Round.from_samples(samples.values, samples.loops, samples.stopped, {})
    return Measured(one, WALL, tuple(sampling.warnings), bytes=bytes_per_iteration)

"""What a device is handed to time, and what comes of it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tensorbench.api import Criterion, Options, Timing
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.measure.kernels import BoundKernel
from tensorbench.measure.pyperf_adapter import TimeFunction, shared_runner
from tensorbench.measure.sampler import Sampler, Samples
from tensorbench.measure.stopping import Budget
from tensorbench.results.record import Measured, Round
from tensorbench.verify.checker import Checker
from tensorbench.verify.comparison import Accuracy

BRIEF_BUDGET = {"min_time": 0.005, "max_time": 0.02, "min_samples": 9, "timeout": 0.1}

Report = Callable[[str], None]
"""Tells the parent what stage the case is in, and thereby that it is alive."""


class Sampling:
    """The samples of a round, and the warnings that go with them."""

    def __init__(
        self, options: Options, criterion: type[Criterion], report: Report, brief: bool = False
    ) -> None:
        self.brief = brief
        briefly = replace(options.replacing(**BRIEF_BUDGET), given=frozenset(BRIEF_BUDGET))
        self.options = briefly if brief else options
        self._criterion = StdRel if brief else criterion
        self._report = report
        self._samples: Samples | None = None
        self.warnings: list[str] = []

    def sample_loops(self, seconds: TimeFunction) -> Sequence[float]:
        budget = Budget.for_loops(self.options, self._criterion)
        self._samples = self._sampler(budget).sample_loops(seconds)
        return self._samples.values

    def sample_calls(self, seconds: Callable[[], float | None]) -> Sequence[float]:
        budget = Budget.for_single_calls(self.options, self._criterion)
        self._samples = self._sampler(budget).sample_calls(seconds)
        return self._samples.values

    def progress(self, stage: str) -> None:
        self._report(stage)

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def measured(self, timing: Timing) -> Measured:
        samples = self._samples
        if samples is None or not samples.values:
            raise RuntimeError("the device took no samples")
        if samples.stopped == "timeout":
            unmet = " and ".join(samples.unmet) or "the stopping criterion"
            self.warn(f"reached --timeout before meeting {unmet}")
        figures = {name: float(value) for name, value in timing.figures.items()}
        one = Round.from_samples(samples.values, samples.loops, samples.stopped, figures)
        return Measured(one, timing.method, warnings=tuple(self.warnings))

    def _sampler(self, budget: Budget) -> Sampler:
        return Sampler(shared_runner(), budget, partial(self._report, "being timed"))


class CheckedWorkload(Sampling):
    """The core's side of `tensorbench.Workload`."""

    def __init__(self, kernel: BoundKernel, checker: Checker, *sampling: Any) -> None:
        super().__init__(*sampling)
        self.kernel, self.checker = kernel, checker
        self.problem, self.run = checker.problem, kernel.run
        self.out = next((operand.array for operand in checker.operands.results), None)

    @property
    def restore(self) -> Callable[[], object] | None:
        return self.checker.operands.restore if self.checker.operands.restores else None

    @property
    def waits(self) -> bool:
        return self.kernel.waits

    def poison_output(self) -> None:
        self.checker.operands.reset_outputs()

    def check(self, call: Callable[[], object]) -> Accuracy:
        def collected() -> None:
            call()
            self.kernel.collect()

        return self.checker.check_first_pass(collected, self.kernel.methods)

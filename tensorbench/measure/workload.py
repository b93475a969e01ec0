"""What a device is handed to time, and the times that come of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median

from tensorbench.api import Criterion, Options, Timing
from tensorbench.api.device import Figures
from tensorbench.measure.criteria.stdrel import StdRel
from tensorbench.measure.kernels import BoundKernel
from tensorbench.measure.pyperf_adapter import TimeFunction, shared_runner
from tensorbench.measure.sampler import Sampler, Samples
from tensorbench.measure.stopping import StoppingRule
from tensorbench.verify.checks import Checks

BRIEF_OPTIONS = {"min_time": 0.005, "max_time": 0.02, "min_samples": 9, "timeout": 0.1}
"""A trial only has to rank an autotuner's candidates, so about ten samples are judged enough."""

Report = Callable[[str], None]
"""A function that tells the parent which stage the case is in, and thereby that it is alive."""


@dataclass(frozen=True)
class Times:
    """What a sampler measured of one kernel."""

    rounds: Sequence[Samples]
    method: str
    figures: Figures = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        """The seconds of a call: the median of the rounds' medians."""
        return median(median(samples.values) for samples in self.rounds)

    @property
    def latest_seconds(self) -> float:
        """The seconds of a call in the last round."""
        return median(self.rounds[-1].values)

    @property
    def final_seconds(self) -> float:
        """The seconds of a call in the last three samples, which outvote one stall."""
        return median(self.rounds[-1].values[-3:])


class Sampling:
    """Takes the samples of one round, and gathers the warnings and notes that go with them."""

    def __init__(
        self,
        options: Options,
        criterion: type[Criterion],
        report: Report,
        now: Callable[[], float],
        brief: bool = False,
    ) -> None:
        self.brief = brief
        briefly = replace(options.replacing(**BRIEF_OPTIONS), given=frozenset(BRIEF_OPTIONS))
        self._options = briefly if brief else options
        self._criterion = StdRel if brief else criterion
        self._report, self._now = report, now
        self._samples: Samples | None = None
        self.warnings: list[str] = []
        self.notes: dict[str, str] = {}

    def sample_loops(self, seconds: TimeFunction) -> Sequence[float]:
        rule = StoppingRule.for_loops(self._options, self._criterion)
        self._samples = self._sampler(rule).sample_loops(seconds)
        return self._samples.values

    def sample_calls(self, seconds: Callable[[], float | None]) -> Sequence[float]:
        rule = StoppingRule.for_single_calls(self._options, self._criterion)
        self._samples = self._sampler(rule).sample_calls(seconds)
        return self._samples.values

    def progress(self, stage: str) -> None:
        self._report(stage)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def note(self, key: str, text: str) -> None:
        self.notes[key] = text

    def times(self, timing: Timing) -> Times:
        """Return the samples that were taken, with what the device said of them."""
        samples = self._samples
        if samples is None or not samples.values:
            raise RuntimeError("the device took no samples")
        if samples.stopped == "timeout":
            unmet = " and ".join(samples.unmet) or "the stopping criterion"
            self.warn(f"reached --timeout before meeting {unmet}")
        return Times([samples], timing.method, timing.figures)

    def _sampler(self, rule: StoppingRule) -> Sampler:
        return Sampler(shared_runner(), rule, partial(self._report, "being timed"), self._now)


class CheckedWorkload(Sampling):
    """The core's implementation of `tensorbench.Workload`."""

    def __init__(
        self,
        kernel: BoundKernel,
        checks: Checks,
        options: Options,
        criterion: type[Criterion],
        report: Report,
        brief: bool,
        first_call: float | None,
        for_device: Callable[[Options], Options],
    ) -> None:
        """`first_call` is the seconds of the checked call, if that could serve as a sample."""
        super().__init__(options, criterion, report, checks.checker.device.host_clock.now, brief)
        self.options = for_device(self._options)
        self.kernel, self.checks, self._first_call = kernel, checks, first_call
        self.operands, self.problem = checks.checker.operands, checks.checker.problem
        self.run = kernel.run
        self.out = next((operand.array for operand in self.operands.results), None)
        self.sampled_first_call = False

    @property
    def restore(self) -> Callable[[], object] | None:
        return self.operands.restore if self.operands.restores else None

    @property
    def waits(self) -> bool:
        return self.kernel.waits

    def poison_output(self) -> None:
        self.operands.reset_outputs()

    def check(self, call: Callable[[], object]) -> object:
        def collected() -> None:
            call()
            self.kernel.collect()

        return self.checks.first_pass(collected)

    def sample_first_call(self, longer_than: float) -> bool:
        """Make the checked call the only sample, if it was that long and one sample is enough."""
        if self._first_call and self._first_call > longer_than:
            rule = StoppingRule.for_loops(self._options, self._criterion)
            self._samples = self._sampler(rule).only_sample(self._first_call)
            self.sampled_first_call = self._samples is not None
        return self.sampled_first_call

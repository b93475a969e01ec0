"""Takes one kernel through the sequence, and then through checked calls on inputs that are new."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

from tensorbench.api import NANO, Device, Timer
from tensorbench.functions import run
from tensorbench.judging.inputs import Inputs, Variant
from tensorbench.measure import sequence
from tensorbench.measure.candidate import Candidate, Settings
from tensorbench.measure.kernels import BoundKernel
from tensorbench.measure.pools import Pools
from tensorbench.measure.turns import MIN_TURNS, take_turns
from tensorbench.measure.workload import Times
from tensorbench.results.outcomes import Measured
from tensorbench.verify.checker import Checker
from tensorbench.verify.float8 import copy_of


@dataclass
class Timed:
    """A kernel that has passed the sequence."""

    candidate: Candidate
    rounds: list[Measured]
    untimed: float
    """How many seconds longer than it read a sample of one call took, as for its launch."""

    @property
    def seconds(self) -> float:
        return median(one.round.median_ns for one in self.rounds) * NANO

    @property
    def method(self) -> str:
        return self.rounds[0].timing

    @property
    def kernel_names(self) -> set[str] | None:
        """The names of what a call launches, if its device can tell."""
        rows = self.rounds[0].facts.get("kernels")
        return None if rows is None else {row["name"] for row in rows}

    def check(self, inputs: Inputs, variant: Variant, lead_in: float = 0) -> float | None:
        """Check a call on other inputs that is timed as the samples were, and return its time.

        It comes right after `lead_in` seconds of calls on the timed inputs, as a sample does.
        """
        workload, checks = self.candidate.workload, self.candidate.checks
        seconds: float | None = None

        def call() -> None:
            nonlocal seconds
            if lead_in:
                self._lead_in(timer, lead_in)
            seconds = timer.seconds(1)
            workload.kernel.collect()

        workload.progress("being checked on other inputs")
        with checks.checker.device.timer(workload) as timer:
            checks.further_pass(call, variant.number, inputs.as_pass(checks.passes[0], variant))
        return seconds

    def _lead_in(self, timer: Timer, seconds: float) -> None:
        """Set the present values aside for calls on the timed ones, and then only copy them in."""
        checks = self.candidate.checks
        operands, device = checks.checker.operands, checks.checker.device
        aside = [copy_of(device.xp, one.array) for one in operands.read]
        checks.reload()
        Pools(device.host_clock, share_the_cores=device.is_host)  # This waits for our own threads.
        deadline = device.host_clock.now() + seconds
        while device.host_clock.now() < deadline:
            timer.seconds(1)
        operands.load(aside)


def timed(kernel: BoundKernel, checker: Checker, settings: Settings) -> Timed:
    """Check and time a kernel for as long as `tensorbench.timeit` would, or raise."""
    device = checker.device
    gaps = _Gaps(device)
    # A request costs the same for any number of calls, unless each call needs one of its own.
    sample_clock = None if checker.operands.restores else gaps.clock_without_them
    series = run.SERIES_SECONDS if device.is_host else run.SERIES_SECONDS_OFF_HOST
    settings = replace(settings, series_seconds=series, warm_up_seconds=run.SECONDS_EACH)

    def take_samples(candidates: Sequence[Candidate]) -> list[Times | Exception]:
        kernel.returned = None
        pools = Pools(device.host_clock, share_the_cores=device.is_host)
        for _ in range(2):  # If a device has to change its method midway, it starts over.
            with device.timer(candidate.workload) as timer:
                method, own = timer.method, timer.seconds
                seconds = run.SECONDS_EACH_COLD if timer.single_calls else run.SECONDS_EACH
                timer.seconds = gaps.noting(own)
                (times,) = take_turns(
                    [timer], seconds, run.DEFAULT_LIMIT, pools, alive, _nothing, sample_clock
                )
                timer.seconds = own
            if timer.method == method:
                break
        return [times if isinstance(times, Exception) else _in_few_rounds(times)]

    def alive(share: float) -> None:
        settings.report("being timed")

    candidate = Candidate(kernel, checker, settings)
    rounds = sequence.measure([candidate], take_samples)[candidate]
    return Timed(candidate, rounds, 0.0 if device.is_host else median(gaps.seconds))


def _nothing() -> None:
    """Do nothing between the turns of a kernel that has no rival in them."""


class _Gaps:
    """The seconds by which samples took longer than they read, as for a request or a launch."""

    def __init__(self, device: Device) -> None:
        self._now, self._total = device.host_clock.now, 0.0
        self.seconds: list[float] = []

    def noting(self, timer: Callable[[int], float | None]) -> Callable[[int], float | None]:
        def noted(calls: int) -> float | None:
            start = self._now()
            if (read := timer(calls)) is not None:
                self.seconds.append(gap := self._now() - start - read)
                self._total += gap
            return read

        return noted

    def clock_without_them(self) -> float:
        return self._now() - self._total


def _in_few_rounds(times: Times) -> Times:
    """Give all cases equally many rounds, so that they pair up, and few, for small files."""
    count = min(MIN_TURNS, len(times.rounds))
    ends = pairwise(len(times.rounds) * part // count for part in range(count + 1))
    runs = [times.rounds[start:end] for start, end in ends]
    joined = [replace(own[-1], values=[v for one in own for v in one.values]) for own in runs]
    return replace(times, rounds=joined)

"""One case's result, built up a round at a time."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from tensorbench.device import CPU
from tensorbench.errors import Fault, Mismatch
from tensorbench.plan.axes import Value
from tensorbench.plan.case import Case
from tensorbench.units import MIB, NANO

Status = Literal["ok", "skipped", "wrong", "failed", "pending"]

UNFINISHED = "interrupted after "


@dataclass(frozen=True)
class Round:
    """What one process measured. Times are nanoseconds per operation."""

    samples: int
    loops: int
    """Calls in each sample."""

    median_ns: float
    mean_ns: float
    stdev_ns: float | None
    min_ns: float
    q1_ns: float
    q3_ns: float
    max_ns: float
    stopped: str
    figures: Mapping[str, float] = field(default_factory=dict)
    """What the device measured besides."""

    @classmethod
    def of(
        cls, seconds: Sequence[float], loops: int, stopped: str, figures: Mapping[str, float]
    ) -> Self:
        times = np.asarray(seconds) / NANO
        low, q1, median, q3, high = np.quantile(times, [0, 0.25, 0.5, 0.75, 1]).tolist()
        stdev = float(times.std(ddof=1)) if len(times) > 1 else None
        mean = float(times.mean())
        return cls(len(times), loops, median, mean, stdev, low, q1, q3, high, stopped, figures)


@dataclass(frozen=True)
class Measured:
    """A round in which the kernel was right, with what the worker learnt of the case."""

    round: Round
    timing: str
    notes: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    error: float | None = None
    bound_used: float | None = None
    bytes: int | None = None
    """Of a free-form benchmark, which alone knows them."""


@dataclass(frozen=True)
class Passed:
    """A kernel that was checked and not timed."""

    error: float
    bound_used: float
    notes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Unmeasured:
    status: Status
    reason: str
    worst: Sequence[Mismatch] = ()
    notes: Mapping[str, str] = field(default_factory=dict)


Outcome = Measured | Passed | Unmeasured


@dataclass(frozen=True)
class Record:
    name: str
    benchmark: str
    problem: str
    axes: Mapping[str, Value | bool]
    backend: str | None
    threads: int | None
    device: int | None
    bytes: int
    flops: int
    status: Status = "pending"
    reason: str | None = None
    machine: int = 0
    device_kind: str = CPU
    settings: Mapping[str, Any] = field(default_factory=dict)
    family: str | None = None
    roofline: float | None = None
    bound_by: str | None = None
    timing: str | None = None
    error: float | None = None
    bound_used: float | None = None
    notes: Mapping[str, str] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    rounds: Sequence[Round] = ()
    position: int | None = None
    worst: Sequence[Mismatch] = ()
    """The elements of a wrong result that are furthest off."""

    @classmethod
    def of(cls, case: Case) -> Self:
        target = case.target
        untried: Status = "failed" if isinstance(case.skip, Fault) else "skipped"
        return cls(
            case.name, case.benchmark, case.problem, case.axes,
            target.backend, target.threads, target.device, case.bytes, case.flops,
            status=untried if case.skip else "pending", reason=case.skip,
            device_kind=target.kind, settings=case.settings, family=case.family,
            position=case.position,
        )  # fmt: skip

    def after(self, outcome: Outcome) -> Self:
        """With one more round. A round that is not right voids the earlier ones."""
        if isinstance(outcome, Unmeasured):
            return replace(
                self, status=outcome.status, reason=outcome.reason,
                rounds=(), error=None, bound_used=None, notes=outcome.notes, worst=outcome.worst,
            )  # fmt: skip
        if isinstance(outcome, Passed):
            return replace(self, status="ok", **vars(outcome))
        return replace(
            self,
            status="ok",
            rounds=(*self.rounds, outcome.round),
            timing=outcome.timing,
            bytes=self.bytes if outcome.bytes is None else outcome.bytes,
            error=_larger(self.error, outcome.error),
            bound_used=_larger(self.bound_used, outcome.bound_used),
            notes=_joined(self.notes, outcome.notes),
            warnings=tuple(dict.fromkeys((*self.warnings, *outcome.warnings))),
        )

    def followed_by(self, later: Self) -> Self:
        """With the rounds of another run of this case on this machine, by the rules of `after`."""
        if not (self.rounds and later.rounds):
            return later
        joined = self
        for one in later.rounds:
            facts = later.notes, later.warnings, later.error, later.bound_used
            joined = joined.after(Measured(one, later.timing or "", *facts))
        return joined

    def marked_if_short_of(self, rounds: int) -> Self:
        if not 0 < len(self.rounds) < rounds:
            return self
        warning = f"{UNFINISHED}{len(self.rounds)} of {rounds} rounds"
        return replace(self, warnings=(*self.warnings, warning))

    def unmarked(self) -> Self:
        return replace(self, warnings=[w for w in self.warnings if not w.startswith(UNFINISHED)])

    @property
    def unfinished(self) -> bool:
        return self.status == "pending" or any(w.startswith(UNFINISHED) for w in self.warnings)

    @property
    def faulty(self) -> bool:
        return self.status in ("wrong", "failed")

    @property
    def checked(self) -> bool:
        return self.status == "ok" and self.backend is not None

    @property
    def place(self) -> str:
        return f"threads:{self.threads}" if self.device is None else f"device:{self.device}"

    @property
    def task(self) -> tuple[str, int, bool]:
        """What rivals share: the problem, the machine, and whether they may round to TF32."""
        return self.problem, self.machine, self.axes.get("math") == "tf32"

    @property
    def plain(self) -> bool:
        """Whether the backend's own axes are all at their defaults."""
        return self.name == f"{self.problem}/{self.backend}/{self.place}"

    @property
    def numbered_benchmark(self) -> str:
        """The benchmark, with the `#2` that a repeated name gets."""
        return self.name.partition("/")[0]

    @property
    def remarks(self) -> str:
        """Why it has no time; or else its warnings and notes."""
        if self.status != "ok":
            return self.reason or "the run ended before its turn"
        return "; ".join([*self.warnings, *(f"{key}: {text}" for key, text in self.notes.items())])

    @property
    def samples(self) -> int:
        return sum(r.samples for r in self.rounds)

    @property
    def mean_ns(self) -> float | None:
        """Of all samples of all rounds."""
        total = sum(r.samples * r.mean_ns for r in self.rounds)
        return total / self.samples if self.rounds else None

    @property
    def ns_per_op(self) -> float | None:
        return statistics.median(r.median_ns for r in self.rounds) if self.rounds else None

    @property
    def iterations(self) -> int:
        return sum(r.samples * r.loops for r in self.rounds)

    @property
    def mib_per_second(self) -> float | None:
        ns = self.ns_per_op
        return self.bytes / MIB / (ns * NANO) if ns and self.bytes else None

    @property
    def gflops_per_second(self) -> float | None:
        ns = self.ns_per_op
        return self.flops / ns if ns and self.flops else None

    @property
    def noise(self) -> float | None:
        """The relative standard deviation of all samples of all rounds."""
        samples, mean = self.samples, self.mean_ns
        if mean is None or samples < 2:
            return None
        within = sum((r.samples - 1) * (r.stdev_ns or 0) ** 2 for r in self.rounds)
        between = sum(r.samples * (r.mean_ns - mean) ** 2 for r in self.rounds)
        return math.sqrt((within + between) / (samples - 1)) / mean

    @property
    def figures(self) -> dict[str, float]:
        """The device's own figures, each the median over the rounds that have it."""
        names = dict.fromkeys(name for r in self.rounds for name in r.figures)
        return {
            name: statistics.median(r.figures[name] for r in self.rounds if name in r.figures)
            for name in names
        }


@dataclass(frozen=True)
class Results:
    """What a reporter is given: the `tensorbench` part of a results file."""

    machines: Sequence[Mapping[str, Any]]
    settings: Mapping[str, Any]
    cases: Sequence[Record]


def _joined(earlier: Mapping[str, str], later: Mapping[str, str]) -> dict[str, str]:
    """Where rounds disagree, as an autotuner's may, a note lists each of its values."""
    joined = dict(earlier)
    for key, value in later.items():
        known = joined.setdefault(key, value)
        if value not in (known, *known.split(" or ")):
            joined[key] = f"{known} or {value}"
    return joined


def _larger(first: float | None, second: float | None) -> float | None:
    return max((value for value in (first, second) if value is not None), default=None)

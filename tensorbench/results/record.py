"""Defines the record of one case, which is built up a round at a time, and the results of a run."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeVar

from tensorbench.api import CPU, MIB, NANO, Metric, Mismatch
from tensorbench.api.axes import Scalar, as_text
from tensorbench.api.reporting import Hint
from tensorbench.results.key import Key
from tensorbench.results.outcomes import (
    LARGEST,
    SMALLEST,
    Count,
    NotNegative,
    Outcome,
    Passed,
    Round,
    Status,
    Unmeasured,
)

COLD = "cold"
"""This is the `timing` of a case on the CPU whose operands were rotated."""

MAX_ROOFLINE = 1.5
"""A case gets a warning above this share of its ceiling. Noise alone can take one a bit over 1."""

BEATS_CEILING = "far above the measured ceiling: it may do less work than is counted"

TRIMMED_SHARE = 0.2
"""A trimmed mean drops this share of the rounds at each end, as is usual for Yuen's test."""


@dataclass(frozen=True)
class Record:
    """One case of some results. docs/reference/results-file.md lists its public fields."""

    key: Key
    axes: Mapping[str, Scalar | bool | tuple[Scalar | bool, ...]]
    bytes: int
    flops: int
    status: Status = "pending"
    reason: str | None = None
    machine: Count = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    family: str | None = None
    part_of: str | None = None
    calls: Count | None = None
    share: NotNegative | None = None
    """`part_of`, `calls` and `share` are the arguments of `Benchmark.part_of`."""

    differences: Mapping[str, Count] | None = None
    """The number of its calls for which each text given to `Benchmark.differs` holds."""

    roofline: NotNegative | None = None
    bound_by: str | None = None
    timing: str | None = None
    error: float | None = None
    bound_used: float | None = None
    checked_calls: int | None = None
    """The number of results that were checked, in the round that checked most."""

    unchecked: str | None = None
    """Why its check could not have failed, though one was wanted. Such a case wins nothing."""

    math: str | None = None
    """The lower precision that its function or kernel declared."""

    identical: bool | None = None
    """Whether the checked calls on one set of inputs all gave the same bits."""

    restored: bool = False
    """Whether what a call overwrites was restored, untimed, before the next."""

    one_process: bool = False
    """Whether all of its rounds were measured in one process."""

    baseline: str | None = None
    """The function that the others of its `tb.timeit` call are compared with."""

    size_axis: str | None = None
    """The axis of its `tb.sweep` that is the size. It is None for the command, whose size is N."""

    estimator: Literal["median", "trimmed mean"] = "median"
    """The way in which the rounds' medians make `ns_per_op`."""

    note_values: Mapping[str, Sequence[str]] = field(default_factory=dict)
    facts: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    """Rounds may disagree, as an autotuner's do, so `note_values` and `facts` list each value."""

    round_warnings: Sequence[str] = ()
    rounds: Sequence[Round] = ()
    rounds_planned: int = 0
    rounds_added: int = 0
    """The number of planned rounds that the run added because the others disagreed."""

    position: int | None = None
    worst: Sequence[Mismatch] = ()
    """The elements of a wrong result that are furthest off."""

    # Made from the fields above.
    name: str = field(init=False)
    benchmark: str = field(init=False)
    problem: str = field(init=False)
    backend: str | None = field(init=False)
    threads: int | None = field(init=False)
    device: int | None = field(init=False)
    device_kind: str = field(init=False)
    notes: Mapping[str, str] = field(init=False)
    warnings: Sequence[str] = field(init=False)

    def __post_init__(self) -> None:
        key, warnings = self.key, list(self.round_warnings)
        for how, calls in (self.differences or {}).items():
            some = f" in {calls:,} of {self.calls:,} calls" if calls < (self.calls or 0) else ""
            warnings.append(f"timed {how}{some}")
        if self.status == "ok" and self.unchecked:
            warnings.insert(0, f"unchecked: {self.unchecked}")
        if self.rounds and self.unfinished:
            warnings.append(f"interrupted after {len(self.rounds)} of {self.rounds_planned} rounds")
        if (self.roofline or 0) > MAX_ROOFLINE:
            warnings.append(BEATS_CEILING)
        vars(self).update(
            name=key.name,
            benchmark=key.benchmark,
            problem=key.problem,
            backend=key.backend,
            threads=key.place.threads,
            device=key.place.device,
            device_kind=key.place.kind,
            notes={name: " or ".join(values) for name, values in self.note_values.items()},
            warnings=tuple(warnings),
        )

    def __repr__(self) -> str:
        outcome = f"{self.ns_per_op:.4g} ns/op" if self.rounds else self.remarks
        return f"<{self.name}: {self.status}, {outcome}>"

    def after(self, outcome: Outcome) -> Self:
        """Return the record with one more round. One that is not right voids the earlier ones."""
        notes, facts = ({k: (v,) for k, v in of.items()} for of in (outcome.notes, outcome.facts))
        noted = replace(self, note_values=notes, facts=facts)
        if isinstance(outcome, Unmeasured):
            return replace(
                noted,
                status=outcome.status,
                reason=outcome.reason,
                rounds=(),
                error=None,
                bound_used=None,
                unchecked=None,
                worst=outcome.worst,
            )
        passed = replace(noted, status="ok", error=outcome.error, bound_used=outcome.bound_used)
        passed = replace(passed, unchecked=outcome.unchecked)
        if isinstance(outcome, Passed):
            return passed
        timed = replace(
            passed,
            rounds=(outcome.round,),
            timing=outcome.timing,
            round_warnings=outcome.warnings,
            bytes=self.bytes if outcome.bytes is None else outcome.bytes,
            checked_calls=outcome.checked_calls,
            math=outcome.math,
            identical=outcome.identical,
            restored=outcome.restored,
        )
        return self.followed_by(timed)

    def followed_by(self, later: Self) -> Self:
        """Return the record with later rounds of the same case on the same machine."""
        if not later.rounds:
            return later
        return replace(
            later,
            rounds=(*self.rounds, *later.rounds),
            error=_larger(self.error, later.error),
            bound_used=_larger(self.bound_used, later.bound_used),
            checked_calls=_larger(self.checked_calls, later.checked_calls),
            unchecked=self.unchecked or later.unchecked,
            identical=later.identical if self.identical is None else self.identical,
            note_values=_joined(self.note_values, later.note_values),
            facts=_joined(self.facts, later.facts),
            round_warnings=tuple(dict.fromkeys((*self.round_warnings, *later.round_warnings))),
        )

    @property
    def unfinished(self) -> bool:
        return self.status == "pending" or 0 < len(self.rounds) < self.rounds_planned

    @property
    def faulty(self) -> bool:
        return self.status in ("wrong", "failed")

    @property
    def checked(self) -> bool:
        """Whether it passed checks that could have failed. A free-form benchmark has none."""
        has_checks = self.backend is not None and self.checked_calls != 0
        return self.status == "ok" and has_checks and not self.unchecked

    @property
    def warm(self) -> bool | None:
        """Whether it was timed with warm caches; None unless it has a time on the CPU."""
        return self.timing != COLD if self.rounds and self.device_kind == CPU else None

    @property
    def task(self) -> tuple[str, int, tuple[str, ...]]:
        """Rivals share this: the problem, the machine, and the methods that their axes declare."""
        return self.problem, self.machine, self.key.methods

    @property
    def flat_axes(self) -> dict[str, Scalar]:
        """The axes with each tuple spelt as in the name, for formats that have no tuples."""
        return {name: as_text(v) if isinstance(v, tuple) else v for name, v in self.axes.items()}

    @property
    def remarks(self) -> str:
        """The reason why it has no time, or else its warnings and notes."""
        if self.status != "ok":
            return self.reason or "the run ended before its turn"
        return "; ".join([*self.warnings, *(f"{key}: {text}" for key, text in self.notes.items())])

    @property
    def samples(self) -> int:
        return sum(r.samples for r in self.rounds)

    @property
    def mean_ns(self) -> float | None:
        """The mean of all samples of all rounds."""
        total = sum(r.samples * r.mean_ns for r in self.rounds)
        return total / self.samples if self.rounds else None

    @property
    def medians(self) -> list[float]:
        return [r.median_ns for r in self.rounds]

    @property
    def bests(self) -> list[float]:
        """Each round's best sample."""
        return [r.min_ns for r in self.rounds]

    @cached_property
    def ns_per_op(self) -> float | None:
        """The time of one call: the median of the rounds' medians, or their trimmed mean."""
        medians = sorted(self.medians)
        if self.estimator == "trimmed mean" and (dropped := int(TRIMMED_SHARE * len(medians))):
            return statistics.geometric_mean(medians[dropped:-dropped])
        return statistics.median(medians) if medians else None

    @property
    def iterations(self) -> int:
        """The number of timed calls in all rounds."""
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
    """The `tensorbench` part of a results file."""

    machines: Sequence[Mapping[str, Any]]
    settings: Mapping[str, Any]
    cases: Sequence[Record]
    metrics: Sequence[Metric] = ()


def hinted(hint: Hint, values: Mapping[str, Any], metrics: Iterable[Metric]) -> Any:
    """Return the figure, note or fact to which a metric gives this meaning, or None."""
    found = next((values[m.name] for m in metrics if m.hint == hint and m.name in values), None)
    return found if hint in ("algorithm", "workspace", "pick") else quantity(found)


def quantity(value: object) -> Any:
    """Return what a plugin gave as an amount if reports can compute with it, or else None."""
    fits = isinstance(value, int | float) and (value == 0 or SMALLEST <= value <= LARGEST)
    return value if fits else None


def _joined(earlier: Mapping[str, Sequence[Any]], later: Mapping[str, Sequence[Any]]) -> Any:
    joined = {name: tuple(values) for name, values in earlier.items()}
    for name, values in later.items():
        known = joined.get(name, ())
        joined[name] = (*known, *(value for value in values if value not in known))
    return joined


def _larger(first: Any, second: Any) -> Any:
    return max((value for value in (first, second) if value is not None), default=None)


Item = TypeVar("Item")
Group = TypeVar("Group")


def grouped(items: Iterable[Item], key: Callable[[Item], Group]) -> dict[Group, list[Item]]:
    """Group the items by a key. The groups are in the order of their first items."""
    groups: defaultdict[Group, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)

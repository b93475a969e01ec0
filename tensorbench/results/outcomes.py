"""Defines how a round can end: with a time, a pass without a time, or a reason for neither."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, TypeAlias

import numpy as np
from msgspec import Meta

from tensorbench.api import NANO, Mismatch

Status = Literal["ok", "skipped", "wrong", "failed", "pending"]

SMALLEST = 1e-12
LARGEST = 1e30
"""Every measurement is between these two, and no product or ratio of a few of them overflows."""

# The limits hold for a file that is read. Reports can then compute with whatever it holds.
Positive: TypeAlias = Annotated[float, Meta(ge=SMALLEST, le=LARGEST)]
NotNegative: TypeAlias = Annotated[float, Meta(ge=0, le=LARGEST)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]
PositiveCount: TypeAlias = Annotated[int, Meta(ge=1, le=2**63 - 1)]


@dataclass(frozen=True)
class Round:
    """The statistics of one round's samples. Times are nanoseconds per operation."""

    samples: PositiveCount
    loops: PositiveCount
    """The number of calls in each sample."""

    median_ns: Positive
    mean_ns: Positive
    stdev_ns: NotNegative | None
    min_ns: Positive
    q1_ns: Positive
    q3_ns: Positive
    max_ns: Positive
    stopped: str
    figures: Mapping[str, float] = field(default_factory=dict)
    """The numbers that the device measured besides the time."""

    round_trip_ns: Positive | None = None
    """How far apart the cores of a short threaded case were, as the time there and back."""

    shared_cache_ns: Positive | None = None
    """The time of a fixed copy through the shared cache, after a case too large for L2."""

    @classmethod
    def from_samples(
        cls, seconds: Sequence[float], loops: int, stopped: str, figures: Mapping[str, float]
    ) -> Self:
        """Summarize each sample's seconds per call."""
        times = np.asarray(seconds) / NANO
        low, q1, median, q3, high = np.quantile(times, [0, 0.25, 0.5, 0.75, 1]).tolist()
        return cls(
            samples=len(times),
            loops=loops,
            median_ns=median,
            mean_ns=float(times.mean()),
            stdev_ns=float(times.std(ddof=1)) if len(times) > 1 else None,
            min_ns=low,
            q1_ns=q1,
            q3_ns=q3,
            max_ns=high,
            stopped=stopped,
            figures={name: float(value) for name, value in figures.items()},
        )


@dataclass(frozen=True, kw_only=True)
class _Outcome:
    notes: Mapping[str, str] = field(default_factory=dict)
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Measured(_Outcome):
    """A round in which the kernel was right, with what was learnt of the case."""

    round: Round
    timing: str
    warnings: Sequence[str] = ()
    error: float | None = None
    bound_used: float | None = None
    bytes: int | None = None
    """The bytes of a free-form benchmark, which knows them only once it has run."""

    checked_calls: int | None = None
    unchecked: str | None = None
    math: str | None = None
    identical: bool | None = None
    restored: bool = False


@dataclass(frozen=True)
class Passed(_Outcome):
    """The outcome of a kernel that was checked and not timed."""

    error: float
    bound_used: float
    unchecked: str | None = None


@dataclass(frozen=True)
class Unmeasured(_Outcome):
    """The reason why a case has no time, or why a question to a device has no answer."""

    status: Status
    reason: str
    worst: Sequence[Mismatch] = ()


Outcome = Measured | Passed | Unmeasured

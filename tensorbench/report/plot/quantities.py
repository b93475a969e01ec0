"""What a plot shows of a case: its time, or a rate in a unit that suits the operation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tensorbench.api import NANO
from tensorbench.report.plot.model import Point
from tensorbench.report.units import is_compute_bound
from tensorbench.results.record import Record


@dataclass(frozen=True)
class Quantity:
    """A unit, and the way to turn a case's time in nanoseconds into it."""

    unit: str
    from_time: Callable[[Record, float], float]

    def point(self, at: float, case: Record, name: str = "") -> Point:
        """Return the point of a case that has a time, with its spread."""
        assert case.ns_per_op is not None
        low, high = sorted(self.from_time(case, ns) for ns in spread_ns(case))
        return Point(at, self.from_time(case, case.ns_per_op), low, high, name)


TIME = Quantity("ns/op", lambda case, ns: ns)
ARITHMETIC = Quantity("GFLOP/s", lambda case, ns: case.flops / ns)
BANDWIDTH = Quantity("GB/s", lambda case, ns: case.bytes / ns)
CALLS = Quantity("calls/s", lambda case, ns: 1 / (ns * NANO))


def rate_of(cases: Sequence[Record]) -> Quantity:
    """Choose a rate that all the cases have: FLOPs if any is bound by its arithmetic."""
    if all(case.flops for case in cases) and any(map(is_compute_bound, cases)):
        return ARITHMETIC
    return BANDWIDTH if all(case.bytes for case in cases) else CALLS


def spread_ns(case: Record) -> tuple[float, float]:
    """Return the range of times that holds the middle half of every round's samples."""
    return min(one.q1_ns for one in case.rounds), max(one.q3_ns for one in case.rounds)

"""Allows for a host that ran a case's virtual cores further apart in one run than in another.

Threads wait for each other's cache lines in every call. Between two dies that takes twice as long
as beside one cache, and a host may keep either placement for all the rounds of a run. So each round
of a short threaded case measures a round trip between its cores.
"""

import math
from statistics import median_high

from tensorbench.analysis.inference import Interval
from tensorbench.analysis.pairs import time_of
from tensorbench.results.record import Record

NEAR_NS = 200.0
FAR_NS = 580.0
"""These trips are assumed where none was measured. They are the two placements' on a Zen 3."""

SAME_PLACEMENT = 1.5
"""Trips within this factor are of one placement. On that Zen 3, one varied by up to 1.36."""

TRIPS_PER_CALL = 2
"""A call waits for at most this many trips. It is a judgement: a small copy waited for 0.6."""


def allowing_for_it(interval: Interval, old: Record, new: Record) -> Interval:
    """Widen an interval by the time that either run may have lost to the distance of its cores."""
    low, high = interval.low - _lost(new, old), interval.high + _lost(old, new)
    if (low, high) == (interval.low, interval.high):
        return interval
    return interval._replace(low=low, high=high, within_drift=True)


def differs(old: Record, new: Record) -> bool:
    """Return whether the two runs measured different distances between a case's cores."""
    measured = _trips(old) and _trips(new)
    return bool(measured and (_lost(old, new) or _lost(new, old)))


def _lost(case: Record, other: Record) -> float:
    """Return the change by which a case may be slower because its cores were further apart."""
    if (case.threads or 1) == 1:
        return 0.0
    far = median_high(_trips(case) or [FAR_NS])
    # Two fast rounds are enough to set a run's best samples, and one is not.
    near = max(sorted(_trips(other))[:2], default=NEAR_NS)
    if far <= SAME_PLACEMENT * near:
        return 0.0
    time = time_of(case)
    # Even a call that does nothing but wait is slowed only as much as a trip is.
    return math.log(time / max(time - TRIPS_PER_CALL * (far - near), time * near / far))


def _trips(case: Record) -> list[float]:
    return [one.round_trip_ns for one in case.rounds if one.round_trip_ns]

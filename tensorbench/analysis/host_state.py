"""Allows for a host that was in another state during one run than during another.

Threads wait for each other's cache lines in every call. Between two dies that takes twice as long
as beside one cache, and a host may keep either placement for all the rounds of a run. So each round
of a short threaded case measures a round trip between its cores. The host's other guests can
likewise slow the shared cache, so each round of a case that needs it times a fixed copy through it.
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

BULK_SLOWDOWN = 1.5
"""Distant cores also slow what passes between their caches. On that Zen 3, it took 1.4 times."""

SAME_CACHE = 1.1
"""Copies within this factor found the shared cache alike. Its two states differed by 1.3."""


def allowing_for_it(interval: Interval, old: Record, new: Record) -> Interval:
    """Widen an interval by the time that either run may have lost to the state of its host."""
    low, high = interval.low - _lost(new, old), interval.high + _lost(old, new)
    if (low, high) == (interval.low, interval.high):
        return interval
    return interval._replace(low=low, high=high, within_drift=True)


def differs(old: Record, new: Record) -> bool:
    """Return whether the two runs measured different states of the host during a case."""
    have_trips = _trips(old) and _trips(new)
    return any(
        _lost_to_the_cache(*both) or (have_trips and _lost_to_distance(*both))
        for both in ((old, new), (new, old))
    )


def _lost(case: Record, other: Record) -> float:
    """Return the change by which the host may have made a case slower than the other."""
    return max(_lost_to_the_cache(case, other), _lost_to_distance(case, other))


def _lost_to_the_cache(case: Record, other: Record) -> float:
    if not (_copies(case) and _copies(other)):
        return 0.0
    slowdown = median_high(_copies(case)) / max(sorted(_copies(other))[:2])
    return math.log(slowdown) if slowdown > SAME_CACHE else 0.0


def _lost_to_distance(case: Record, other: Record) -> float:
    if (case.threads or 1) == 1:
        return 0.0
    far = median_high(_trips(case) or [FAR_NS])
    # Two fast rounds are enough to set a run's best samples, and one is not.
    near = max(sorted(_trips(other))[:2], default=NEAR_NS)
    if far <= SAME_PLACEMENT * near:
        return 0.0
    time = time_of(case)
    # Even a call that does nothing but wait is slowed only as much as a trip is.
    slowdown = time / max(time - TRIPS_PER_CALL * (far - near), time * near / far)
    is_bulky = _copies(case) and _trips(case) and _trips(other)
    return math.log(max(slowdown, BULK_SLOWDOWN) if is_bulky else slowdown)


def _trips(case: Record) -> list[float]:
    return [one.round_trip_ns for one in case.rounds if one.round_trip_ns]


def _copies(case: Record) -> list[float]:
    return [one.shared_cache_ns for one in case.rounds if one.shared_cache_ns]

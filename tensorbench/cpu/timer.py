"""Times calls on the CPU by the host's wall clock."""

from collections.abc import Callable
from functools import partial

from tensorbench.api import Timer, Workload

WALL = "wall"

Now = Callable[[], float]


def wall_timer(workload: Workload, now: Now) -> Timer:
    """Return a timer that leaves the caches as the last call left them."""
    return Timer(WALL, partial(wall_seconds, now, workload.run, workload.restore))


def wall_seconds(
    now: Now, run: Callable[[int], object], prepare: Callable[[], object] | None, loops: int
) -> float:
    """Time that many calls: together, or one by one if `prepare` must come untimed before each."""
    total = 0.0
    for calls in [1] * loops if prepare else [loops]:
        if prepare:
            prepare()
        start = now()
        run(calls)
        total += now() - start
    return total

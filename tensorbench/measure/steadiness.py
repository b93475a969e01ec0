"""Says when a kernel may still be compiling, and when its times disagree too much to be a time."""

from statistics import median

from tensorbench.api import Problem, duration
from tensorbench.measure.calibration import LONGEST_STALL
from tensorbench.measure.failures import NotSteady
from tensorbench.measure.workload import Times

# The numbers here are judgements, and each has its reason.

MAX_WARM_UP_CALLS = 16
"""A compiler that specializes a kernel does so in its first few calls."""

MAX_WARM_UP_SECONDS = 4.0
"""This is what a kernel loses that is simply slow, and only looks as if it were compiling."""

FAST_CALLS_IN_A_ROW = 3
"""A kernel that has compiled after a fast call may do so again, so it must make this many."""

SLOWEST_BYTES = 0.5e9
"""Compiled code moves more bytes than this in a second, so a slower call may be compiling."""

SLOWEST_FLOPS = 10e9
"""Compiled code likewise does more floating-point operations than this in a second."""

SHORTEST_COMPILE = 0.01
"""No compiler is done in fewer seconds, so a faster call needs no further warm-up."""

UNSTEADY = 2.5
"""A time that is this many times another of the same kernel is judged to be more than noise."""

UNSTEADY_SECONDS = 50e-6
"""It must also be this much longer, since no compiler is at work in less."""

DISAGREEMENT = 100
"""Times that differ this much are not of the same work, unless a stall can explain the longer."""

DISAGREEMENT_DESPITE_STALLS = 1000
"""Rounds that differ this much give no time, whatever the cause. docs/methods/busy_machine.py has
made a threaded kernel 300 times slower."""


def longest_likely(problem: Problem) -> float:
    """Return a generous guess at the seconds of a call that does not compile."""
    return max(problem.bytes / SLOWEST_BYTES, problem.flops / SLOWEST_FLOPS)


def may_be_compiling(seconds: float, expected: float) -> bool:
    return seconds > UNSTEADY * max(SHORTEST_COMPILE, expected)


def is_unsteady(seconds: float, other_seconds: float) -> bool:
    """Return whether a time is far longer than another time of the same kernel."""
    return seconds > UNSTEADY * other_seconds + UNSTEADY_SECONDS


def rounds_disagree(times: Times) -> bool:
    medians = _medians(times)
    return max(medians) > DISAGREEMENT * min(medians)


def require_agreement(times: Times, fastest_call: float, earlier_seconds: float | None) -> None:
    """Raise NotSteady if the rounds disagree with each other, or with a call that was checked."""
    rounds = [*_medians(times), *filter(None, [earlier_seconds])]
    slowest, fastest = max(rounds), min(rounds)
    limit = DISAGREEMENT_DESPITE_STALLS
    if slowest > LONGEST_STALL:
        fastest, limit = min(fastest, fastest_call), DISAGREEMENT
    if slowest > limit * fastest:
        raise NotSteady(
            f"its time is not steady: a call took {duration(fastest)} at one time, and "
            f"{duration(slowest)} at another"
        )


def remark(fastest_call: float) -> str:
    """Return what a row says if its samples stayed far slower than a checked call."""
    return f"its time is not steady: a checked call took only {duration(fastest_call)}"


def _medians(times: Times) -> list[float]:
    return [median(samples.values) for samples in times.rounds]

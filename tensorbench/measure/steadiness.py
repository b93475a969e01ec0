"""Says when a kernel may still be compiling, and when its times disagree too much to be a time."""

from statistics import median

from tensorbench.api import Problem, duration
from tensorbench.measure.calibration import LONGEST_STALL
from tensorbench.measure.failures import NotSteady
from tensorbench.measure.workload import Times
from tensorbench.results.record import TRIMMED_SHARE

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
"""A time that differs this much from that of earlier rounds is refused, whatever the cause.
docs/methods/busy_machine.py has made a threaded kernel 300 times slower."""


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
    """Raise NotSteady if the times of a kernel disagree by more than a busy machine explains."""
    counted, earlier = _counted(times), list(filter(None, [earlier_seconds]))
    if (slowest := max(counted + earlier)) > LONGEST_STALL:
        fastest, limit = min(*counted, *earlier, fastest_call), DISAGREEMENT
    else:
        # A round in turns may be a single call, which a stall makes any number of times longer.
        both = [times.seconds, *earlier]
        slowest, fastest, limit = max(both), min(both), DISAGREEMENT_DESPITE_STALLS
    if slowest > limit * fastest:
        raise NotSteady(
            f"its time is not steady: a call took {duration(fastest)} at one time, and "
            f"{duration(slowest)} at another"
        )


def remark(fastest_call: float) -> str:
    """Return what a row says if its samples stayed far slower than a checked call."""
    return f"its time is not steady: a checked call took only {duration(fastest_call)}"


def remark_on_rounds(times: Times) -> str | None:
    """Return what a row says if its time rests on rounds that are far slower than others."""
    slowest, fastest = max(_counted(times)), min(_medians(times))
    if slowest <= DISAGREEMENT * fastest:
        return None
    return f"its time is not steady: its rounds took {duration(fastest)} to {duration(slowest)}"


def _counted(times: Times) -> list[float]:
    """Return the rounds that make the time: those of the trimmed mean, or the middle of a few."""
    medians = sorted(_medians(times))
    dropped = int(TRIMMED_SHARE * len(medians)) or (len(medians) - 1) // 2
    return medians[dropped : len(medians) - dropped]


def _medians(times: Times) -> list[float]:
    return [median(samples.values) for samples in times.rounds]

"""The one sequence that every kernel goes through: check, warm up, time, check again and audit.

A worker sends one candidate through it, and samples with pyperf. `tensorbench.timeit` sends all of
its functions, and samples them in turns. Only the sampler differs.
"""

from collections.abc import Callable, Sequence
from typing import NoReturn

from tensorbench.measure.candidate import Candidate
from tensorbench.measure.workload import Times
from tensorbench.results.outcomes import Measured

MAX_TIMINGS = 3
"""How often the candidates are timed at most. This is a judgement: the second timing is for a
kernel that compiled late, the third is for a rival that did, and more would only chase noise."""

TakeSamples = Callable[[Sequence[Candidate]], Sequence[Times | Exception]]
"""A sampler. For each candidate, it returns the times or else what the kernel raised."""

OnError = Callable[[Candidate, Exception], None]


def _raise(candidate: Candidate, error: Exception) -> NoReturn:
    raise error


def measure(
    candidates: Sequence[Candidate], take_samples: TakeSamples, on_error: OnError = _raise
) -> dict[Candidate, list[Measured]]:
    """Take candidates on one checker through the sequence, and return the rounds of each.

    One that is wrong or raises goes to `on_error`, and takes no further part. If the time of any
    proves not to be steady, all are timed again, since rivals' times must be taken together.
    """
    rounds: dict[Candidate, list[Measured]] = {}
    for timing in range(1, MAX_TIMINGS + 1):
        checked = []
        for candidate in candidates:
            try:
                candidate.check()
                candidate.warm_up()
                checked.append(candidate)
            except Exception as error:
                on_error(candidate, error)
        if not checked:
            return {}

        checked[0].reload_shared_values()
        rounds = {}
        for candidate, times in zip(checked, take_samples(checked), strict=True):
            try:
                if isinstance(times, Exception):
                    raise times
                rounds[candidate] = candidate.verdict(times, final=timing == MAX_TIMINGS)
            except Exception as error:
                on_error(candidate, error)
        if all(rounds.values()):
            break
        candidates = list(rounds)
    return rounds

"""Measures what only a user's functions have: their peak memory, and their backward pass alone."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import cast

from tensorbench.api import NANO, Metric, Workload
from tensorbench.functions.arguments import Arguments, Function, StandIns
from tensorbench.functions.backward_time import BackwardAlone
from tensorbench.functions.both_passes import BothPasses
from tensorbench.functions.peak_memory import peak_bytes
from tensorbench.measure.candidate import Candidate
from tensorbench.measure.sequence import OnError
from tensorbench.measure.workload import Times
from tensorbench.results.outcomes import Measured

BACKWARD = Metric(
    "backward_ns", "backward", "ns", meaning="The backward pass alone, timed as both passes are."
)
PEAK = Metric(
    "peak_bytes", "peak", "B", meaning="The most that one call allocates beyond its arguments."
)

BACKWARD_SHARE = 1 / 3
"""The backward pass alone gets this share of the sampling time, since no ranking rests on it."""

InTurns = Callable[[Sequence[Workload], float], Sequence[Times | Exception]]
"""Samples some workloads in turns, for a share of the sampling time."""


def with_figures(
    measured: Mapping[Candidate, list[Measured]],
    functions: Mapping[Candidate, Function],
    arguments: Arguments,
    given: StandIns,
    in_turns: InTurns,
    on_error: OnError,
) -> dict[Candidate, list[Measured]]:
    """Add the figures to the rounds of those that have passed. One that raises now is dropped."""
    figures: dict[Candidate, dict[str, float]] = {}
    alone: dict[Candidate, Workload] = {}
    for index, (candidate, rounds) in enumerate(measured.items()):
        function, workload = functions[candidate], candidate.workload
        if index == 0:
            candidate.reload_shared_values()
        try:
            peak = peak_bytes(function, workload, arguments, given)
            if isinstance(function, BothPasses):
                backward = BackwardAlone(function, workload, rounds[0].timing, arguments, given)
                arguments.arrays.device.warm_up(cast(Workload, backward))
                alone[candidate] = cast(Workload, backward)
            figures[candidate] = {} if peak is None else {PEAK.name: peak}
        except Exception as error:
            on_error(candidate, error)
    all_times = in_turns([*alone.values()], BACKWARD_SHARE) if alone else []
    for candidate, times in zip(alone, all_times, strict=True):
        if isinstance(times, Exception):
            on_error(candidate, times)
            del figures[candidate]
        else:
            figures[candidate][BACKWARD.name] = times.seconds / NANO
    return {one: [_adding(own, it) for it in measured[one]] for one, own in figures.items()}


def _adding(figures: Mapping[str, float], one: Measured) -> Measured:
    return replace(one, round=replace(one.round, figures={**one.round.figures, **figures}))

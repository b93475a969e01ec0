"""Finds the best value, at each size, of an axis that changes how the same work is done."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorbench.analysis.axes import named_axes, values
from tensorbench.analysis.ranking import Ranking, competes
from tensorbench.analysis.speedup import Speedup
from tensorbench.api import SIZE
from tensorbench.results.record import Record, grouped


class Choice(NamedTuple):
    """The best of the cases of one backend that differ only in `axes`."""

    axes: tuple[str, ...]
    best: Record
    values: list[str]
    """The best case's values of those axes, and then those of each case that ties with it."""

    gain: Speedup | None
    """Its speed-up over the case at the defaults, if that is another case."""


def choices(ranking: Ranking) -> Iterator[Choice]:
    """Yield a choice for each problem and place where a backend ran with several such values."""
    timed = filter(competes, ranking.results.cases)
    for cases in grouped(timed, lambda c: (c.key.numbered_benchmark, c.backend)).values():
        axes = _tuning_axes(cases)
        for contest in map(ranking.rank, _differing_in(axes, cases)):
            best, *others = contest.fastest_first
            labels = ["/".join(values(c).get(axis, "") for axis in axes) for c in contest.leaders]
            default = next((c for c in others if named_axes([c]).isdisjoint(axes)), None)
            gain = ranking.speedup([(best, default)]) if default else None
            yield Choice(axes, best, labels, gain)


def _tuning_axes(cases: Sequence[Record]) -> tuple[str, ...]:
    """Return the backend's swept axes, and those of the benchmark that leave the work as it is."""
    of_backend = {name for case in cases for name, _ in case.key.variant}
    named = named_axes(cases) - {SIZE}

    def tunes(axis: str) -> bool:
        groups = _differing_in((axis,), cases)
        works = [{(case.bytes, case.flops) for case in group} for group in groups]
        same_work = all(len(work) == 1 and work != {(0, 0)} for work in works)
        return bool(groups) and (axis in of_backend or same_work)

    in_order = dict.fromkeys(name for case in cases for name in values(case))
    return tuple(axis for axis in in_order if axis in named and tunes(axis))


def _differing_in(axes: Sequence[str], cases: Sequence[Record]) -> list[list[Record]]:
    """Return the groups of several cases that are alike in all but these axes."""

    def rest(case: Record) -> object:
        others = tuple(part for part in values(case).items() if part[0] not in axes)
        return others, case.key.place, case.machine, case.key.methods

    return [group for group in grouped(cases, rest).values() if axes and len(group) > 1]

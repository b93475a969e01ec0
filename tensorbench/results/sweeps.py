"""Describes the cases of `tb.timeit` and `tb.sweep`, which declare no baseline and no size."""

from collections.abc import Sequence
from dataclasses import replace

from tensorbench.api import SIZE
from tensorbench.results.record import Record, grouped


def described(cases: Sequence[Record]) -> list[Record]:
    """Return users' functions' cases with their `baseline` and `size_axis`.

    The baseline is the first function of each problem.
    """
    problems = grouped(cases, lambda case: case.task)
    sweeps = grouped(cases, lambda case: case.benchmark)
    sizes = {benchmark: _size_axis(own) for benchmark, own in sweeps.items()}
    return [
        replace(case, baseline=problems[case.task][0].backend, size_axis=sizes[case.benchmark])
        for case in cases
    ]


def _size_axis(cases: Sequence[Record]) -> str | None:
    """Choose among the whole-numbered axes that change the work: `N`, or the one with most values.

    If none changes the work, an axis called `N` is the size all the same.
    """
    names = dict.fromkeys(name for case in cases for name in case.axes)
    counts = [name for name in names if all(type(c.axes.get(name)) is int for c in cases)]
    counts.sort(key=lambda name: (name != SIZE, -len({case.axes[name] for case in cases})))
    fallback = SIZE if SIZE in counts else None
    return next((name for name in counts if _changes_work(name, cases)), fallback)


def _changes_work(axis: str, cases: Sequence[Record]) -> bool:
    along = grouped(cases, lambda c: tuple(part for part in c.key.point if part[0] != axis))
    return any(len({(case.bytes, case.flops) for case in own}) > 1 for own in along.values())

"""The axes along which results can be plotted."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tensorbench.api import SIZE, UsageError
from tensorbench.results.record import Record, grouped

THREADS = "threads"
WIDEST_LINEAR = 8
"""The largest value over the smallest, from which an axis is logarithmic."""


def axes_of(case: Record) -> dict[str, Any]:
    """Its thread count is one too."""
    return {
        **case.axes,
        **({THREADS: case.axes.get(THREADS, case.threads)} if case.threads else {}),
    }


def swept(cases: Iterable[Record]) -> list[str]:
    """The axes with several values: the size first, then by how many they have; threads last."""
    values = dict.fromkeys((c.benchmark, *item) for c in cases for item in axes_of(c).items())
    counts = Counter((benchmark, name) for benchmark, name, _ in values)
    names = dict.fromkeys(name for (_, name), count in counts.most_common() if count > 1)
    return sorted(names, key=lambda name: (name != SIZE, name == THREADS))


def size_axis(cases: Sequence[Record]) -> str:
    """`tb.sweep` declares none, so its size is the first swept count that changes the work."""
    if not all(case.one_process for case in cases):
        return SIZE
    for x in swept(cases):
        having = [case for case in cases if x in case.axes]
        along = grouped(having, partial(problem_without, x)).values()
        changes_work = any(len({(case.bytes, case.flops) for case in own}) > 1 for own in along)
        if changes_work and all(type(case.axes[x]) is int for case in having):
            return x
    return SIZE


def require_axis(x: str, cases: Iterable[Record]) -> None:
    known = dict.fromkeys(name for case in cases for name in axes_of(case))
    if x not in known:
        raise UsageError(f"no case has the axis {x!r}; they have {', '.join(known) or 'none'}")


def problem_without(x: str, case: Record) -> str:
    return replace(case.key, point=tuple(part for part in case.key.point if part[0] != x)).problem


def are_numbers(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) and math.isfinite(value) for value in values)

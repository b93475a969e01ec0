"""Finds the axes along which results can be plotted."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tensorbench.api import SIZE, UsageError
from tensorbench.results.record import Record

THREADS = "threads"


def axes_of(case: Record) -> dict[str, Any]:
    """Return a case's axes, with its thread count as one of them."""
    return {
        **case.axes,
        **({THREADS: case.axes.get(THREADS, case.threads)} if case.threads else {}),
    }


def swept(cases: Iterable[Record]) -> list[str]:
    """Return the axes with several values: the size, then those with most, and threads last."""
    values = dict.fromkeys((c.benchmark, *item) for c in cases for item in axes_of(c).items())
    counts = Counter((benchmark, name) for benchmark, name, _ in values)
    names = dict.fromkeys(name for (_, name), count in counts.most_common() if count > 1)
    return sorted(names, key=lambda name: (name != SIZE, name == THREADS))


def require_axis(x: str, cases: Iterable[Record]) -> None:
    known = dict.fromkeys(name for case in cases for name in axes_of(case))
    if x not in known:
        raise UsageError(f"no case has the axis {x!r}; they have {', '.join(known) or 'none'}")


def problem_without(x: str, case: Record) -> str:
    """Return the name that a case's problem shares with those that differ from it in `x`."""
    return replace(case.key, point=tuple(part for part in case.key.point if part[0] != x)).problem


def are_numbers(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) and math.isfinite(value) for value in values)

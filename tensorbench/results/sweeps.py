"""Finds the baseline and the size of `tb.timeit` and `tb.sweep`, whose users declare neither."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorbench.api import SIZE
from tensorbench.results.record import Record, grouped

Fields = Mapping[str, Any]
"""A case's fields, from a record or from a results file."""


def described(cases: Sequence[Record]) -> list[Record]:
    """Return the cases of users' functions with their `baseline` and `size_axis`."""
    found = descriptions([vars(case) for case in cases])
    return [replace(case, **fields) for case, fields in zip(cases, found, strict=True)]


def descriptions(cases: Sequence[Fields]) -> list[Fields]:
    """Return each case's `baseline`, which is its problem's first function, and `size_axis`."""
    problems = grouped(cases, lambda case: (case["problem"], case["machine"]))
    sweeps = grouped(cases, lambda case: case["benchmark"])
    sizes = {benchmark: _size_axis(own) for benchmark, own in sweeps.items()}
    return [
        {
            "baseline": problems[case["problem"], case["machine"]][0]["backend"],
            "size_axis": sizes[case["benchmark"]],
        }
        for case in cases
    ]


def _size_axis(cases: Sequence[Fields]) -> str | None:
    """Choose among the whole-numbered axes that change the work: `N`, or the one with most values.

    If none changes the work, an axis called `N` is the size all the same.
    """
    points = [case["axes"] for case in cases]
    counts = [name for name in points[0] if all(type(point.get(name)) is int for point in points)]
    counts.sort(key=lambda name: (name != SIZE, -len({point[name] for point in points})))
    fallback = SIZE if SIZE in counts else None
    return next((name for name in counts if _changes_work(name, cases)), fallback)


def _changes_work(axis: str, cases: Sequence[Fields]) -> bool:
    along = grouped(cases, lambda case: repr({**case["axes"], axis: None}))
    return any(len({(case["bytes"], case["flops"]) for case in own}) > 1 for own in along.values())

"""Reads the axes of cases, as their names spell them."""

from collections.abc import Iterable

from tensorbench.api.axes import label
from tensorbench.results.record import Record


def values(case: Record) -> dict[str, str]:
    """Return the label of each of a case's axes, including those at their default."""
    known = {name: label(value) for name, value in case.axes.items()}
    return known | dict(case.key.point) | dict(case.key.variant)


def named_axes(cases: Iterable[Record]) -> set[str]:
    """Return the axes that some of the cases' names show, since they are not at their default."""
    return {name for case in cases for name, _ in (*case.key.point, *case.key.variant)}

"""The kernels and copies of one call on a GPU, and their table."""

import re
from collections.abc import Mapping
from typing import NamedTuple, Self

from tensorbench.api import Metric
from tensorbench.report.render import html, markdown
from tensorbench.report.table.model import Cell, Line, Section, Table
from tensorbench.report.text import printable
from tensorbench.report.units import EIGENS, Units
from tensorbench.results import machines
from tensorbench.results.record import Record, Results, quantity

KERNELS = "kernels"
"""A device gives its list as the figure of this name."""

LONGEST_NAME = 80
"""A name is cut to this many characters in a table. A C++ template's can have thousands."""

_SAYS_LITTLE = re.compile(r"^void |(\b\w+|\(anonymous namespace\))::")


class Launched(NamedTuple):
    """All that one call runs on the GPU under one name: a kernel, a kind of copy, or memsets."""

    name: str
    calls: int
    ns: float
    """The time of those `calls` together."""


class Kernels(tuple[Launched, ...]):
    """The kernels and copies of one call, the costliest first. It prints as a table."""

    @classmethod
    def of(cls, case: Record) -> Self | None:
        """Return those of a case's last round, or None if they were not listed."""
        rounds = case.facts.get(KERNELS)
        if not (case.rounds and rounds and isinstance(rounds[-1], list | tuple)):
            return None
        return cls(
            Launched(str(row.get("name")), row["calls"], row["ns"])
            for row in rounds[-1]
            # A fact may be any JSON.
            if isinstance(row, Mapping) and None not in map(quantity, map(row.get, ("calls", "ns")))
        )

    def __repr__(self) -> str:
        if not self:
            return "It launches nothing."
        return markdown.document([[self.table()]], escape=printable).rstrip()

    def _repr_html_(self) -> str | None:
        return html.for_notebook([[self.table()]]) if self else None

    def table(self, units: Units = EIGENS, title: str = "") -> Table:
        total = sum(one.ns for one in self) or 1
        rows = [
            {
                "kernel": Cell(_shortened(name)),
                "calls": Cell.number(calls, 1),
                units.heading(Metric("ns", "time", "ns")): units.amount(ns, "ns"),
                "share": Cell(f"{ns / total:.1%}", ns / total),
            }
            for name, calls, ns in self
        ]
        return Table.from_rows(rows, title, "kernels" if title else "")


def of_cases(results: Results, units: Units) -> list[Table]:
    """Return the table of each case that has kernels, under the case's name."""
    names = machines.distinct_names(results)
    listed = (Kernels.of(case) for case in results.cases)
    return [own.table(units, name) for name, own in zip(names, listed, strict=True) if own]


def if_asked_for(results: Results, units: Units) -> Section:
    """Return what `--kernels` adds to the table of cases."""
    if not results.settings.get(KERNELS):
        return []
    return of_cases(results, units) or [Line("No case's kernels were listed on a GPU.")]


def _shortened(name: str) -> str:
    """Drop the namespaces, so that what tells two instances of a template apart has room."""
    name = _SAYS_LITTLE.sub("", name)
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."

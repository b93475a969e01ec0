"""Turns results into the columns of a data frame."""

from typing import Any

from tensorbench.report.table.kernels import KERNELS
from tensorbench.results import machines
from tensorbench.results.record import Record, Results
from tensorbench.results.revisions import Revision

BEFORE_AXES = ("name", "benchmark", "problem", "backend")
AFTER_AXES = ("threads", "device", "status", "reason")
FIGURES = (
    "ns_per_op",
    "mib_per_second",
    "gflops_per_second",
    "noise",
    "iterations",
    "bytes",
    "flops",
    "error",
    "bound_used",
    "roofline",
)
NO_NUMBER = float("nan")
"""A missing figure is NaN because, unlike None, that keeps a column numeric even if it is empty."""


def columns(results: Results) -> dict[str, list[Any]]:
    """Return the columns by name. A plugin's name that is taken gets its kind in brackets."""
    cases, hosts = results.cases, machines.hosts(results.machines)
    # After a merge, a case may have a revision of its own.
    revisions = [Revision.of({**results.machines[c.machine], **c.settings}) for c in cases]
    found = {name: [getattr(case, name) for case in cases] for name in (*BEFORE_AXES, *AFTER_AXES)}
    for name in FIGURES:
        found[name] = [NO_NUMBER if (v := getattr(case, name)) is None else v for case in cases]
    found["warnings"] = ["; ".join(case.warnings) for case in cases]
    found["machine"] = [hosts[case.machine] for case in cases]
    found |= {name: [getattr(one, name) for one in revisions] for name in Revision._fields}

    def add(kind: str, rows: list[Any]) -> list[str]:
        names = dict.fromkeys(name for row in rows for name in row)
        titles = {f"{name} ({kind})" if name in found else name: name for name in names}
        found.update({title: [row.get(name) for row in rows] for title, name in titles.items()})
        return list(titles)

    axes = add("axis", [case.axes for case in cases])
    add("figure", [case.figures for case in cases])
    add("figure", [_tables(case, results) for case in cases])
    add("note", [case.notes for case in cases])
    return {title: found[title] for title in (*BEFORE_AXES, *axes, *found)}


def _tables(case: Record, results: Results) -> dict[str, Any]:
    """Return the figures that are tables, each as the rows of the case's last round."""
    names = [KERNELS, *(metric.name for metric in results.metrics if metric.hint == "table")]
    return {name: case.facts[name][-1] for name in names if case.facts.get(name)}

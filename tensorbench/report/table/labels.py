"""What tells the rows of a benchmark apart. An axis that is swept is labelled at every value."""

from collections.abc import Iterable, Sequence

from tensorbench.analysis.axes import values
from tensorbench.api import SIZE
from tensorbench.report.table.model import Cell, Column
from tensorbench.results.key import spelled
from tensorbench.results.record import Record

Labels = dict[str, str]
"""A row's labels by their headings."""


def of_axes(case: Record, axes: set[str]) -> Labels:
    return {name: value for name, value in values(case).items() if name in axes}


def of_place(case: Record) -> Labels:
    _, threads, device = case.key.place
    if case.backend is None:
        return {}
    return {"threads": str(threads)} if device is None else {"device": str(device)}


def of_backend(case: Record) -> Labels:
    return {"backend": case.backend} if case.backend else {}


def of_machine(case: Record, heading: str, machines: Sequence[str]) -> Labels:
    return {heading: machines[case.machine]} if len(machines) > 1 else {}


def full_name(case: Record, axes: set[str]) -> str:
    """Return a case's name, with these axes even if they are at their default."""
    key = case.key
    where = f"/{key.backend}/{key.place}" if key.backend else ""
    return key.numbered_benchmark + spelled(of_axes(case, axes).items(), key.keyword_n) + where


def split(rows: Sequence[Sequence[Labels]]) -> tuple[list[Column], str]:
    """Return columns for the size and for the labels that differ, and the others as a subtitle.

    A row has several kinds of label, since an axis may be called `backend` or `threads` too.
    """
    columns, shared = [], []
    for kind in zip(*rows, strict=True):
        for name in dict.fromkeys(name for labels in kind for name in labels):
            texts = [labels.get(name, "") for labels in kind]
            if name == SIZE or len(set(texts)) > 1:
                numeric = all(text.isdecimal() for text in texts if text)
                cells = [Cell(text, float(text) if numeric and text else None) for text in texts]
                columns.append(Column(name, cells, label=True))
            else:
                shared.append(texts[0] if name == "backend" else f"{name}:{texts[0]}")
    return columns, "  ".join(shared)


def with_math(name: str, cases: Iterable[Record]) -> str:
    """Add to a backend's name any lower precision that these cases declared and no axis shows."""
    declared = dict.fromkeys(c.math for c in cases if c.math and c.math not in c.key.methods)
    return f"{name} (in {' or '.join(declared)})" if declared else name

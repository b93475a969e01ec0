"""What tells the rows of a benchmark apart. An axis that is swept is labelled at every value."""

from collections.abc import Iterable, Sequence

from tensorbench.api import SIZE
from tensorbench.api.axes import label
from tensorbench.report.render.grid import Column
from tensorbench.results.key import spelled
from tensorbench.results.record import Record

Labels = dict[str, str]


def values(record: Record) -> Labels:
    """Of all its axes, as names spell them."""
    known = {name: label(value) for name, value in record.axes.items()}
    return known | dict(record.key.point) | dict(record.key.variant)


def named_axes(records: Iterable[Record]) -> set[str]:
    """Those that are not at their default in every row."""
    return {name for r in records for name, _ in (*r.key.point, *r.key.variant)}


def of_axes(record: Record, axes: set[str]) -> Labels:
    return {name: value for name, value in values(record).items() if name in axes}


def of_place(record: Record) -> Labels:
    _, threads, device = record.key.place
    if record.backend is None:
        return {}
    return {"threads": str(threads)} if device is None else {"device": str(device)}


def of_backend(record: Record) -> Labels:
    return {"backend": record.backend} if record.backend else {}


def full_name(record: Record, axes: set[str]) -> str:
    """Its name, with these axes even at their default."""
    key = record.key
    where = f"/{key.backend}/{key.place}" if key.backend else ""
    return key.numbered_benchmark + spelled(of_axes(record, axes).items(), key.keyword_n) + where


def split(rows: Sequence[Sequence[Labels]]) -> tuple[list[Column], str]:
    """Columns for the size and for the labels that differ, and in words those that all rows share.

    A row has several kinds of label, since an axis may be called `backend` or `threads` too.
    """
    columns, shared = [], []
    for kind in zip(*rows, strict=True):
        for name in dict.fromkeys(name for labels in kind for name in labels):
            cells = [labels.get(name, "") for labels in kind]
            if name == SIZE or len(set(cells)) > 1:
                columns.append(Column(name, cells, label=True))
            else:
                shared.append(cells[0] if name == "backend" else f"{name}:{cells[0]}")
    return columns, "  ".join(shared)

"""This package reads tables of convolutions or matrix products, as spreadsheets and tools save
them.

A column that can change the problem is either obeyed or refused. A row that cannot run is a skip.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tensorbench_shapes.entries import Entry, limited_list, with_unique_labels
from tensorbench_shapes.inputs import error_context, read_text, warn
from tensorbench_shapes.tables.columns import LAYERS
from tensorbench_shapes.tables.layers import layers_of
from tensorbench_shapes.tables.lines import Table
from tensorbench_shapes.tables.products import product_of
from tensorbench_shapes.tables.row import Row


def read_table(path: str | Path) -> list[Entry]:
    """Return a table's entries, and warn of the columns and lines that were left out."""
    with error_context(path):
        table = Table(read_text(path))
        entries = with_unique_labels(_entries(table.rows()))
        if not entries:
            raise ValueError("it has no rows under its header")
    for warning in table.warnings():
        warn(path, warning)
    return entries


def _entries(rows: Iterable[Row]) -> Iterator[Entry]:
    for row in limited_list(_without_repeats_by_tuners(rows)):
        with error_context(f"line {row.line}"):
            yield from layers_of(row) if row.kind is LAYERS else [product_of(row)]


def _without_repeats_by_tuners(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield each problem once where a tuner wrote a row for every kernel that it tried."""
    tuned: set[tuple[tuple[str, str], ...]] = set()
    for row in rows:
        if row.has_kernel_column:
            if (problem := tuple(row.cells.items())) in tuned:
                continue
            tuned.add(problem)
        yield row

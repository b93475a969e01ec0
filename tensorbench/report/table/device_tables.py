"""The figures of a device that are tables."""

from collections.abc import Mapping, Sequence

from tensorbench.api import Metric
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.units import Units
from tensorbench.results import machines
from tensorbench.results.record import Results

_UNITS = {"ns": ("time", "ns"), "bytes": ("size", "B")}
"""The words that end a column's name and give its unit, each with a title for that word alone."""


def of_cases(results: Results, units: Units) -> list[Table]:
    """Return each table of each case, under the case's name."""
    names = machines.distinct_names(results)
    return [
        table(rows, units, name, metric.title or metric.name)
        for name, case in zip(names, results.cases, strict=True)
        for metric in results.metrics
        if metric.hint == "table" and (rows := _latest_rows(case.facts.get(metric.name, ())))
    ]


def table(
    rows: Sequence[Mapping[str, object]], units: Units, title: str = "", subtitle: str = ""
) -> Table:
    """Return the table of these rows. A column such as `ns` or `peak_bytes` follows `--units`."""

    def cell(name: str, value: object) -> tuple[str, Cell]:
        metric = _metric(name)
        if isinstance(value, bool) or not isinstance(value, int | float):
            shown = Cell("" if value is None else str(value))
        elif isinstance(value, int) and not metric.unit:
            shown = units.number(value)
        else:
            shown = units.amount(value, metric.unit)
        return units.heading(metric), shown

    cells = [dict(cell(name, value) for name, value in row.items()) for row in rows]
    return Table.from_rows(cells, title, subtitle)


def _latest_rows(rounds: Sequence[object]) -> list[Mapping[str, object]]:
    """Return the rows that the last round gave. A fact may be any JSON, and only rows are drawn."""
    rows = rounds[-1] if rounds and isinstance(rounds[-1], list | tuple) else ()
    return [row for row in rows if isinstance(row, Mapping) and row]


def _metric(name: str) -> Metric:
    stem, _, last_word = name.rpartition("_")
    if last_word not in _UNITS:
        return Metric(name, name)
    title, unit = _UNITS[last_word]
    return Metric(name, stem or title, unit)

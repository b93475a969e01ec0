"""Which backend to use at which size."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby

from tensorbench.report.page.content import Cell, Section, Table
from tensorbench.report.page.rows import Row, fastest, grouped

TEXT = (
    "The backend with the shortest time at each measured size N, among those that ran on the same "
    "machine with as many threads, or on the same GPU. “a ≈ b” means that a was faster, but that "
    "its spread overlaps that of b, which came second."
)
WANTED = "Run two backends on one problem, as with --backend numba,numpy."

titled = partial(Section, "fastest", "Fastest backend")


def section(rows: Sequence[Row]) -> Section:
    contests = grouped(rows, lambda row: (row.operation, row.size, row.place_order)).values()
    contested = [row for rivals in contests if _has_rivals(rivals) for row in rivals]
    if not contested:
        return titled(WANTED)
    places = dict.fromkeys(row.place for row in sorted(contested, key=lambda r: r.place_order[1:]))
    table = []
    for (operation, machine), own in grouped(contested, lambda r: (r.operation, r.machine)).items():
        by_place = grouped(own, lambda row: row.place)
        verdicts = {place: Cell(_winners(by_place.get(place, []))) for place in places}
        table.append({"operation": Cell(operation), "machine": Cell(machine), **verdicts})
    return titled(TEXT, table=Table.of(table))


def _has_rivals(rows: Sequence[Row]) -> bool:
    return len({row.backend for row in rows}) > 1


def _winners(rows: Sequence[Row]) -> str:
    """A line for each stretch of sizes that has one winner."""
    by_size = grouped(rows, lambda row: row.size or 0)
    lines = []
    for winner, stretch in groupby(sorted(by_size), lambda size: _winner(by_size[size])):
        first, *rest = stretch
        sizes = f"{first} to {rest[-1]}" if rest else str(first)
        lines.append(f"{sizes}: {winner}" if first else winner)
    return "\n".join(lines)


def _winner(rivals: Sequence[Row]) -> str:
    first = fastest(rivals)
    second = fastest(row for row in rivals if row.backend != first.backend)
    name = first.backend + first.variant
    is_clear = first.spread_ns[1] < second.spread_ns[0]
    return name if is_clear else f"{name} ≈ {second.backend}{second.variant}"

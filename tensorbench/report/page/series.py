"""Rows sorted into the series of a chart, and the charts that two sections share."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from tensorbench.report.page.content import Dots, HeatMap, Point, Series, SpeedUps
from tensorbench.report.page.rates import Rate, rate_of
from tensorbench.report.page.rows import Row, batches, grouped, joined

MOST_MACHINES, MOST_CONTENDERS = 8, 12
"""In one chart: as many as a reader can tell apart."""

MOST_ROWS, MOST_SIZES, MOST_BLOCKS = 40, 7, 3


def legible_parts(rows: Sequence[Row]) -> list[list[Row]]:
    """Rows that would overfill one legend, shared out among several charts."""
    machines = _numbered([row.machine for row in rows])
    contenders = _numbered([row.contender for row in rows])

    def part(row: Row) -> tuple[int, int]:
        return machines[row.machine] // MOST_MACHINES, contenders[row.contender] // MOST_CONTENDERS

    return list(grouped(rows, part).values())


def by_contender(rows: Sequence[Row], point: Callable[[Row], Point]) -> list[Series]:
    """A series for each backend at each place of each machine."""
    thread_counts = {row.record.threads for row in rows if row.record.threads}
    dashed = min(thread_counts) if len(thread_counts) > 1 else 0
    lines = grouped(rows, lambda row: (row.backend, row.place_order, row.variant, row.machine))
    series = []
    for _, line in sorted(lines.items()):
        first = line[0]
        stroke = first.record.device or int(first.record.threads == dashed)
        points = sorted(map(point, line))
        series.append(Series(first.contender, first.record.backend, first.machine, points, stroke))
    return series


def dot_charts(title: str, rows: Sequence[Row], label: Callable[[Row], str]) -> Iterator[Dots]:
    """A line of dots for each label, and one unit to a chart."""

    def chart(rate: Rate, part: Sequence[Row]) -> Dots:
        lines = _numbered(list(map(label, part)))
        series = by_contender(part, lambda row: rate.point(lines[label(row)], row))
        return Dots(title, rate.unit, list(lines), series)

    for rate, all_lines in grouped(grouped(rows, label).values(), rate_of).items():
        for lines in batches(all_lines, MOST_ROWS):
            for part in legible_parts([row for line in lines for row in line]):
                yield chart(rate, part)


def heat_maps(title: str, blocks: Mapping[str, SpeedUps]) -> Iterator[HeatMap]:
    for headings in batches(list(blocks), MOST_BLOCKS):
        cells = grouped((cell for heading in headings for cell in blocks[heading]), lambda c: c[0])
        for operations in batches(list(cells), MOST_ROWS):
            measured = {size for operation in operations for _, size in cells[operation]}
            sizes = [*_spaced(sorted(measured - {0})), *(measured & {0})]
            shown = [(operation, size) for operation in operations for size in sizes]
            kept = {
                heading: {cell: blocks[heading][cell] for cell in shown if cell in blocks[heading]}
                for heading in headings
            }
            every_size = len(sizes) == len(measured)
            thinned = "" if every_size else f"{len(sizes)} of {len(measured):,} sizes"
            yield HeatMap(joined(title, thinned), operations, sizes, kept)


def _spaced(sizes: Sequence[int]) -> Sequence[int]:
    """The first, the last, and some between them."""
    if len(sizes) <= MOST_SIZES:
        return sizes
    return [sizes[step * (len(sizes) - 1) // (MOST_SIZES - 1)] for step in range(MOST_SIZES)]


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}

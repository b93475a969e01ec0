"""Shows each case under the ceilings of the place where it ran."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from tensorbench.api import MIB, binary_size
from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import Section
from tensorbench.report.plot.model import Plot, Point, Series
from tensorbench.report.plot.quantities import ARITHMETIC, BANDWIDTH
from tensorbench.report.text import joined, listed, share_text
from tensorbench.results.record import grouped

TEXT = (
    "Each mark is a case, and the lines are the ceilings that were measured in the same run. A "
    "case under a slope is limited by memory, and one under its dtype's flat line by arithmetic. "
    "Bandwidth depends on how much is moved, so there are two slopes: the highest bandwidth, and "
    "that at the largest size. Cases without FLOPs are set against the bandwidth at their own "
    "size. The table of all cases gives each one's share of its ceiling."
)
WANTED = "Add --roofline to the run, which measures the ceilings."

GIGA = 1e9

titled = partial(Section, "roofline", "Roofline")


def section(rows: Rows) -> Section:
    moving = (row for row in rows.timed if row.record.bytes)
    places = grouped(moving, lambda row: (row.record.machine, *row.record.key.place))
    charts: list[Plot] = []
    for index, machine in enumerate(rows.results.machines):
        for ceiling in machine.get("ceilings", ()):
            place = index, ceiling["device_kind"], ceiling["threads"], ceiling["device"]
            if place in places:
                charts += _charts(places[place], ceiling)
    return titled(TEXT if charts else WANTED, charts, finding=_finding(rows.timed))


def _finding(rows: Sequence[Row]) -> str:
    """Say how near the cases come to their ceilings, and which ceilings those are."""
    shares = [(row.record.roofline, row) for row in rows if row.record.roofline]
    if not shares:
        return ""
    best, nearest = max(shares, key=lambda pair: pair[0])
    reaches = (
        f"{nearest.problem} by {nearest.label_with_machine} reaches {share_text(best)} of its "
        f"{nearest.record.bound_by} ceiling"
    )
    if len(shares) == 1:
        return f"{reaches}."
    typical = share_text(statistics.median(share for share, _ in shares))
    limits = Counter(row.record.bound_by for _, row in shares)
    limited = listed([f"{limit} limits {count:,}" for limit, count in limits.most_common()])
    return (
        f"At best, {reaches}, and the median case reaches {typical}. "
        f"Of the {len(shares):,} cases, {limited}."
    )


def _charts(rows: Sequence[Row], ceiling: Mapping[str, Any]) -> Iterator[Plot]:
    # JSON has made the sizes strings.
    bandwidths = {int(size): rate for size, rate in ceiling["bytes_per_second"].items()}
    where = joined(rows[0].place, rows[0].source)
    if computing := [row for row in rows if row.record.flops]:
        series = _series(
            computing, lambda row: ARITHMETIC.point(_intensity(row), row.record, _name(row))
        )
        roofs = _roofs(list(map(_intensity, computing)), bandwidths, ceiling["flops_per_second"])
        yield Plot(
            f"Arithmetic, {where}",
            "FLOP/byte",
            ARITHMETIC.unit,
            series,
            roofs,
            scatter=True,
            logarithmic=True,
        )
    if moving := [row for row in rows if not row.record.flops]:
        series = _series(
            moving, lambda row: BANDWIDTH.point(row.record.bytes / MIB, row.record, _name(row))
        )
        roofs = [_bandwidth_roof(moving, bandwidths)] if bandwidths else []
        yield Plot(
            f"Data movement, {where}",
            "MiB moved",
            BANDWIDTH.unit,
            series,
            roofs,
            scatter=True,
            logarithmic=True,
        )


def _series(rows: Sequence[Row], point: Callable[[Row], Point]) -> list[Series]:
    return [
        Series(backend, list(map(point, own)), own[0].record.backend)
        for backend, own in sorted(grouped(rows, lambda row: row.backend).items())
    ]


def _name(row: Row) -> str:
    return row.problem + row.variant


def _intensity(row: Row) -> float:
    return row.record.flops / row.record.bytes


def _roofs(
    intensities: Sequence[float], bandwidths: Mapping[int, float], peaks: Mapping[str, float]
) -> list[Series]:
    """Return a flat roof for each dtype's peak, and sloping roofs for two bandwidths."""
    if not (bandwidths and peaks):
        return []
    top, steepest = max(peaks.values()), max(bandwidths.values())
    best_size = max(bandwidths, key=bandwidths.__getitem__)
    drawn = {size: bandwidths[size] for size in (best_size, max(bandwidths))}
    ridges = [peak / rate for peak in peaks.values() for rate in drawn.values()]
    left, right = min(*intensities, *ridges) / 2, max(*intensities, *ridges) * 2

    def line(label: str, *ends: tuple[float, float]) -> Series:
        return Series(label, [Point.exact(at, rate / GIGA) for at, rate in ends])

    flats = [
        line(f"{dtype}: {peak / GIGA:,.0f} GFLOP/s", (peak / steepest, peak), (right, peak))
        for dtype, peak in peaks.items()
    ]
    return flats + [
        line(f"{bw / GIGA:,.0f} GB/s at {binary_size(size)}", (left, left * bw), (top / bw, top))
        for size, bw in drawn.items()
    ]


def _bandwidth_roof(rows: Sequence[Row], bandwidths: Mapping[int, float]) -> Series:
    """Return the ceiling, which at each size is the best bandwidth at that size or above."""
    smallest = min(*bandwidths, *(row.record.bytes for row in rows))
    points = [
        Point.exact(size / MIB, max(rate for at, rate in bandwidths.items() if at >= size) / GIGA)
        for size in sorted({smallest, *bandwidths})
    ]
    return Series("ceiling", points)

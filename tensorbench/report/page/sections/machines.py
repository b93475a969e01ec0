"""Which machine to buy: each one's best against that of one of them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

from tensorbench.report.page.rows import Row, as_waits, fastest
from tensorbench.report.page.section import Section
from tensorbench.report.plot.model import HeatMap, heat_maps
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.text import counted, listed
from tensorbench.results.machines import device_of
from tensorbench.results.record import Results, grouped

MAX_FINDINGS = 3
TEXT = (
    "Each machine's fastest case of a problem, on any backend, against that of one machine. Above "
    "1, or blue, is faster than that one. The table has geometric means over the operations, each "
    "at the largest size that both machines ran; the figures have the sizes. “GPU” compares the "
    "GPUs' own times, and “CPU or GPU” what the caller waits. Neither counts transfers."
)
WANTED = "Run the same problems on another machine, and give both files to tensorbench report."

titled = partial(Section, "machines", "Machines")


class Pair(NamedTuple):
    """Two machines' best at one problem."""

    own: Row
    reference: Row

    @property
    def speed_up(self) -> float:
        return self.reference.ns / self.own.ns


def section(rows: Sequence[Row], results: Results) -> Section:
    if len({row.machine for row in rows}) < 2:
        return titled(WANTED)
    families = list(dict.fromkeys(row.record.family for row in rows if row.record.family))
    table: list[dict[str, Cell]] = []
    charts: list[HeatMap] = []
    for using, own in _classes(rows, results):
        if machines := _pairs_by_machine(own):
            table += (_summary(using, pairs, families, results) for pairs in machines)
            charts += _charts(using, machines)
    if not table:
        return titled(WANTED)
    return titled(TEXT, charts, Table.from_rows(table), finding=_finding(table))


def _finding(table: Sequence[dict[str, Cell]]) -> str:
    """Of the last and widest class, in which each machine uses its best."""
    widest = [row for row in table if row["using"] == table[-1]["using"]]
    parts = [
        f"{row['machine'].text} is {row['speed-up'].text} as fast as {row['over'].text} "
        f"({counted(int(row['operations'].value or 0), 'operation')})"
        for row in sorted(widest, key=lambda row: -(row["speed-up"].value or 0))
        if row["machine"] != row["over"]
    ]
    using = widest[0]["using"].text
    return f"At the largest shared sizes ({using}), {listed(parts[:MAX_FINDINGS])}."


def _classes(rows: Sequence[Row], results: Results) -> Iterator[tuple[str, list[Row]]]:
    on_cpu, on_gpu = [row for row in rows if not row.on_gpu], [row for row in rows if row.on_gpu]
    serial = [row for row in on_cpu if row.record.threads == 1]
    yield "CPU, 1 thread", serial
    if len(serial) < len(on_cpu):
        yield "CPU, any threads", on_cpu
    yield "GPU", on_gpu
    if on_cpu and on_gpu:
        yield "CPU or GPU", as_waits(rows, results)


def _pairs_by_machine(rows: Sequence[Row]) -> list[list[Pair]]:
    """The reference is the first of the machines that share the most problems with others."""
    best = list(map(fastest, grouped(rows, lambda row: (row.machine, row.problem)).values()))
    entries = Counter(row.problem for row in best)
    shared = sorted((r for r in best if entries[r.problem] > 1), key=lambda r: r.record.machine)
    machines = grouped(shared, lambda row: row.machine).values()
    reference = {row.problem: row for row in max(machines, key=len, default=[])}
    pairs = (Pair(row, reference[row.problem]) for row in shared if row.problem in reference)
    return list(grouped(pairs, lambda pair: pair.own.machine).values())


def _charts(using: str, machines: Sequence[Sequence[Pair]]) -> Iterator[HeatMap]:
    for pairs in machines:
        own, reference = (row.machine for row in pairs[0])
        if own != reference:
            speed_ups = {(pair.own.operation, pair.own.size): pair.speed_up for pair in pairs}
            yield from heat_maps(
                f"{own} over {reference}, {using}", pairs[0].own.size_axis, speed_ups
            )


def _summary(
    using: str, pairs: Sequence[Pair], families: Sequence[str], results: Results
) -> dict[str, Cell]:
    operations = grouped(pairs, lambda pair: pair.own.operation).values()
    largest = [max(sizes, key=lambda pair: pair.own.size) for sizes in operations]
    by_family = grouped(largest, lambda pair: pair.own.record.family)
    return {
        "machine": Cell(pairs[0].own.machine),
        "using": Cell(using),
        "speed-up": _mean(largest),
        "over": Cell(pairs[0].reference.machine),
        "operations": Cell(str(len(largest)), len(largest)),
        **{f"at {family}": _mean(by_family.get(family, [])) for family in families},
        "hardware": _listed(_hardware(pair.own, results) for pair in largest),
        "backends": _listed(pair.own.backend for pair in largest),
    }


def _mean(pairs: Sequence[Pair]) -> Cell:
    return Cell.ratio(geometric_mean(pair.speed_up for pair in pairs) if pairs else None)


def _hardware(row: Row, results: Results) -> str:
    machine = results.machines[row.record.machine]
    return str(device_of(row.record, results).get("name", "") if row.on_gpu else machine["cpu"])


def _listed(names: Iterable[str]) -> Cell:
    return Cell(", ".join(sorted(set(names))))

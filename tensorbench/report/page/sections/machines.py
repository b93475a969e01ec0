"""Which machine to buy: each one's best, side by side."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from statistics import geometric_mean

from tensorbench.report.hardware import device_of
from tensorbench.report.page.content import Cell, Section, Table
from tensorbench.report.page.rows import Row, fastest, grouped
from tensorbench.report.page.series import dot_charts
from tensorbench.results.record import Results

MOST_CHARTS = 6
TEXT = (
    "Each machine's fastest case of each operation, at the largest size that another machine ran "
    "too. The table sets like against like: a speed-up is the geometric mean, over the operations "
    "that both ran, of the other machine's time over this one's. In a figure, further right is "
    "faster. A GPU's time is its own, without launch or transfers. No times are pooled."
)
WANTED = "Run the same problems on another machine, and give both files to tensorbench report."

CLASSES: Mapping[str, Callable[[Row], bool]] = {
    "CPU, 1 thread": lambda row: row.record.threads == 1,
    "CPU, any threads": lambda row: not row.on_gpu,
    "GPU": lambda row: row.on_gpu,
}

Pair = tuple[Row, Row]
"""A machine's best at a problem, and the reference machine's."""

titled = partial(Section, "machines", "Machines")


def section(rows: Sequence[Row], results: Results) -> Section:
    shared = _shared(rows)
    if not shared:
        return titled(WANTED)
    processors = grouped(_at_largest_size(shared), lambda r: (r.problem, r.machine, r.on_gpu))
    best = list(map(fastest, processors.values()))
    charts = list(dot_charts("The best of each machine", best, lambda row: row.problem))
    families = list(dict.fromkeys(row.record.family for row in shared if row.record.family))
    table = [
        {"using": Cell(name), **_cells(pairs, families, results)}
        for name, belongs in CLASSES.items()
        for pairs in _against_reference(_shared(filter(belongs, shared)))
    ]
    return titled(TEXT, charts, Table.of(table) if table else None).at_most(MOST_CHARTS)


def _shared(rows: Iterable[Row]) -> list[Row]:
    """Those of the problems that more than one machine ran."""
    problems = grouped(rows, lambda row: row.problem).values()
    return [row for own in problems if len({row.machine for row in own}) > 1 for row in own]


def _at_largest_size(rows: Iterable[Row]) -> Iterator[Row]:
    for own in grouped(rows, lambda row: row.operation).values():
        by_size = grouped(own, lambda row: row.size)
        yield from by_size[max(by_size)]


def _against_reference(rows: Sequence[Row]) -> Iterator[list[Pair]]:
    """Each machine's pairs. The reference is the first of those that ran the most problems."""
    best = list(map(fastest, grouped(rows, lambda row: (row.machine, row.problem)).values()))
    best.sort(key=lambda row: row.record.machine)
    for machine, _ in Counter(row.machine for row in best).most_common(1):
        reference = {row.problem: row for row in best if row.machine == machine}
        comparable = (row for row in best if row.problem in reference)
        for own in grouped(comparable, lambda row: row.machine).values():
            yield [(row, reference[row.problem]) for row in _at_largest_size(own)]


def _cells(pairs: Sequence[Pair], families: Sequence[str], results: Results) -> dict[str, Cell]:
    first, reference = pairs[0]
    by_family = grouped(pairs, lambda pair: pair[0].record.family)
    return {
        "machine": Cell(first.machine),
        "hardware": _listed(_hardware(row, results) for row, _ in pairs),
        "backends": _listed(row.backend for row, _ in pairs),
        "against": Cell(reference.machine),
        "operations": Cell(str(len(pairs)), len(pairs)),
        "speed-up": _speed_up(pairs),
        **{family: _speed_up(by_family.get(family, [])) for family in families},
    }


def _speed_up(pairs: Sequence[Pair]) -> Cell:
    ratios = [reference.ns / row.ns for row, reference in pairs]
    return Cell.of_ratio(geometric_mean(ratios) if ratios else None)


def _hardware(row: Row, results: Results) -> str:
    machine = results.machines[row.record.machine]
    return str(device_of(row.record, results).get("name", "") if row.on_gpu else machine["cpu"])


def _listed(names: Iterable[str]) -> Cell:
    return Cell(", ".join(sorted(set(names))))

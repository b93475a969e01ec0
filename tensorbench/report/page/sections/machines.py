"""Shows which machine is faster, by setting each one's best cases against those of a baseline."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from tensorbench.analysis.ranking import ALL, baseline_of, by_family
from tensorbench.analysis.speedup import mean_ratio
from tensorbench.analysis.verdicts import Verdict
from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import Section
from tensorbench.report.plot.model import HeatMap, heat_maps
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.text import counted, listed, ratio_text
from tensorbench.results.machines import device_of
from tensorbench.results.record import Record, Results, grouped

TEXT = (
    "Each machine's fastest case of a problem, on any backend, against that of the baseline "
    "machine. Above 1, or blue, is faster than the baseline. The table has geometric means over "
    "the operations, each at the largest size that both machines ran. The figures show the other "
    "sizes. “GPU” compares the GPUs' own times, and “CPU or GPU” how long the caller waits. "
    "Neither counts transfers."
)
WANTED = "Run the same problems on another machine, and give both files to tensorbench report."

MAX_NAMED = 3
"""The finding names this many machines, so that it stays a short sentence."""

titled = partial(Section, "machines", "Machines")


class MachinePair(NamedTuple):
    """One machine and the baseline, with the fastest case of each on the problems they share."""

    machine: str
    baseline: str
    problems: Sequence[tuple[Row, Row]]

    @property
    def at_largest_sizes(self) -> list[tuple[Record, Record]]:
        """Return both machines' cases of each operation, at the largest size that both ran."""
        operations = grouped(self.problems, lambda pair: pair[0].operation).values()
        largest = (max(sizes, key=lambda pair: pair[0].size) for sizes in operations)
        return [(own.record, rival.record) for own, rival in largest]


def section(rows: Rows) -> Section:
    if len({row.machine for row in rows.ranked}) < 2:
        return titled(WANTED)
    compared = {using: pairs for using, own in _by_hardware(rows) if (pairs := _pairs(own, rows))}
    if not compared:
        return titled(WANTED)
    entries = [(using, pair) for using, pairs in compared.items() for pair in pairs]
    charts = [chart for using, pair in entries for chart in _charts(using, pair, rows.size_axis)]
    table = Table.from_rows([_cells(using, pair, rows) for using, pair in entries])
    # The last is the widest, in which each machine uses its best hardware.
    return titled(TEXT, charts, [table], finding=_finding(*compared.popitem(), rows))


def _by_hardware(rows: Rows) -> Iterator[tuple[str, list[Row]]]:
    """Yield the rows for each choice of hardware that the machines may use, the widest last."""
    on_cpu = [row for row in rows.ranked if not row.on_gpu]
    on_gpu = [row for row in rows.ranked if row.on_gpu]
    serial = [row for row in on_cpu if row.record.threads == 1]
    yield "CPU, 1 thread", serial
    if len(serial) < len(on_cpu):
        yield "CPU, any threads", on_cpu
    yield "GPU", on_gpu
    if on_cpu and on_gpu:
        yield "CPU or GPU", rows.with_host_times(rows.ranked)


def _pairs(candidates: Sequence[Row], rows: Rows) -> list[MachinePair]:
    """Pair every machine with the baseline, and the baseline with itself to show its hardware."""
    problems = (
        {name: rows.fastest(own) for name, own in grouped(rivals, lambda r: r.machine).items()}
        for rivals in grouped(candidates, lambda row: row.problem).values()
    )
    if not (shared := [best for best in problems if len(best) > 1]):
        return []
    baseline = baseline_of([{name: row.record for name, row in best.items()} for best in shared])
    pairs = [(row, best[baseline]) for best in shared if baseline in best for row in best.values()]
    pairs.sort(key=lambda pair: pair[0].record.machine)
    by_machine = grouped(pairs, lambda pair: pair[0].machine)
    return [MachinePair(name, baseline, own) for name, own in by_machine.items()]


def _finding(using: str, pairs: Sequence[MachinePair], rows: Rows) -> str:
    def clause(pair: MachinePair) -> str:
        cases = pair.at_largest_sizes
        speedup = rows.ranking.speedup(cases)
        outcome = "ties with"
        if speedup.verdict in (Verdict.FASTER, Verdict.SLOWER):
            outcome = f"is {ratio_text(speedup.ratio)} as fast as"
        return f"{pair.machine} {outcome} {pair.baseline} ({counted(len(cases), 'operation')})"

    others = [pair for pair in pairs if pair.machine != pair.baseline]
    others.sort(key=lambda pair: -mean_ratio(pair.at_largest_sizes))
    clauses = list(map(clause, others[:MAX_NAMED]))
    return f"At the largest shared sizes ({using}), {listed(clauses)}."


def _charts(using: str, pair: MachinePair, size_axis: str) -> Iterator[HeatMap]:
    if pair.machine != pair.baseline:
        speed_ups = {
            (own.operation, own.size): mean_ratio([(own.record, rival.record)])
            for own, rival in pair.problems
        }
        yield from heat_maps(f"{pair.machine} over {pair.baseline}, {using}", size_axis, speed_ups)


def _cells(using: str, pair: MachinePair, rows: Rows) -> dict[str, Cell]:
    cases = pair.at_largest_sizes
    families = by_family([both for both in cases if both[0].family], lambda both: both[0])
    families.pop(ALL, None)
    return {
        "machine": Cell(pair.machine),
        "using": Cell(using),
        "hardware": _distinct(_hardware(case, rows.results) for case, _ in cases),
        "backends": _distinct(rows.of(case).backend for case, _ in cases),
        "baseline": Cell(pair.baseline),
        "operations": Cell.number(len(cases), 1),
        "speed-up": Cell.ratio(mean_ratio(cases)),
        **{f"at {name}": Cell.ratio(mean_ratio(own)) for name, own in families.items()},
    }


def _hardware(case: Record, results: Results) -> str:
    if case.device is None:
        return str(results.machines[case.machine]["cpu"])
    return str(device_of(case, results).get("name", ""))


def _distinct(names: Iterable[str]) -> Cell:
    return Cell(", ".join(sorted(set(names))))

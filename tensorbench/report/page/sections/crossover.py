"""The size at which a GPU overtakes a CPU, of its own machine or of another."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise, product, takewhile
from typing import NamedTuple

from tensorbench.report.page.rows import Row, as_waits, beats, fastest, fastest_first
from tensorbench.report.page.section import Section
from tensorbench.report.plot.model import Chart, heat_maps
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.text import counted, listed
from tensorbench.results.record import Results, grouped

MAX_CROSSINGS, MAX_FINDINGS, MAX_STARTS = 3, 2, 4
TEXT = (
    "The fastest GPU case against the fastest CPU case, at any thread count. The GPU's time is its "
    "host time: what the caller waits for one call with a cold cache, launch and synchronisation "
    "included. The CPU's caches are warm unless the run had --cold, and transfers are not counted. "
    "A crossing lies somewhere between two measured sizes. Blue, above 1, means that the GPU is "
    "faster."
)
WANTED = "Run a CPU and a GPU backend, as with --backend numba,cupy, or give a file of each."
NO_CPU = "Where the GPU overtakes a CPU is unknown: no case has a time on a CPU."
NOTHING_SHARED = "Where the GPU overtakes the CPU is unknown: they ran no operation in common."

titled = partial(Section, "crossover", "GPU against CPU")


class Pair(NamedTuple):
    """The best of each side at one size."""

    cpu: Row
    gpu: Row
    gpu_wins: bool | None
    """None if the measurements do not tell them apart."""

    @property
    def speed_up(self) -> float:
        return self.gpu.lead_over(self.cpu)


def section(rows: Sequence[Row], results: Results) -> Section:
    waits = as_waits(rows, results)
    gpus = grouped((row for row in waits if row.on_gpu), lambda row: _on(row.place, row))
    cpus = grouped((row for row in waits if not row.on_gpu), lambda row: _on("the CPU", row))
    races = list(product(gpus, cpus))
    races.sort(key=lambda race: gpus[race[0]][0].machine != cpus[race[1]][0].machine)
    table, findings = [], []
    charts: list[Chart] = []
    for gpu, cpu in races:
        sides = f"{gpu} against {cpu}" if len(races) > 1 else ""
        on_gpu, on_cpu = (grouped(own, lambda r: r.operation) for own in (gpus[gpu], cpus[cpu]))
        sweeps = []
        for operation in filter(on_cpu.__contains__, on_gpu):
            sweep = list(_pairs(on_cpu[operation], on_gpu[operation], results))
            verdict = _verdict(sweep) if sweep else _unknown(on_cpu[operation], on_gpu[operation])
            table.append(_cells(on_gpu[operation][0], sides, verdict, sweep))
            sweeps.append(sweep)
        if sweeps:
            findings.append(_finding(gpu, cpu, list(filter(None, sweeps))))
        speed_ups = {(p.gpu.operation, p.gpu.size): p.speed_up for sweep in sweeps for p in sweep}
        charts += heat_maps(f"{gpu} over {cpu}", rows[0].size_axis, speed_ups)
    if not table:
        return titled(WANTED, finding=(NOTHING_SHARED if cpus else NO_CPU) if gpus else "")
    return titled(TEXT, charts, Table.from_rows(table), finding=" ".join(findings[:MAX_FINDINGS]))


def _on(processor: str, row: Row) -> str:
    return f"{processor} of {row.machine}" if row.machine else processor


def _pairs(on_cpu: Sequence[Row], on_gpu: Sequence[Row], results: Results) -> Iterator[Pair]:
    """Of one operation, in order of size."""
    cpus, gpus = (grouped(rows, lambda row: row.size) for rows in (on_cpu, on_gpu))
    for size in sorted(cpus.keys() & gpus.keys()):
        cpu, gpu = fastest(cpus[size]), fastest(gpus[size])
        first, second = fastest_first((cpu, gpu))
        yield Pair(cpu, gpu, first is gpu if beats(first, second, results) else None)


def _verdict(sweep: Sequence[Pair]) -> str:
    decided = [pair for pair in sweep if pair.gpu_wins is not None]
    crossings = [
        f"{'overtakes' if after.gpu_wins else 'falls behind'} "
        f"between {before.cpu.at_size} and {after.cpu.size}"
        for before, after in pairwise(decided)
        if before.gpu_wins != after.gpu_wins
    ]
    if len(crossings) > MAX_CROSSINGS:
        return f"changes places {len(crossings)} times; last {crossings[-1]}"
    if crossings:
        return ", then ".join(crossings)
    standing = "is level" if not decided else "is ahead" if decided[0].gpu_wins else "is behind"
    if len(sweep) == 1:
        return f"{standing} at the one size that both ran"
    or_level = " or level" if 0 < len(decided) < len(sweep) else ""
    return f"{standing}{or_level} from {sweep[0].cpu.at_size} to {sweep[-1].cpu.size}"


def _unknown(on_cpu: Sequence[Row], on_gpu: Sequence[Row]) -> str:
    cpu, gpu = (
        ", ".join(map(str, sorted({row.size for row in rows}))) for rows in (on_cpu, on_gpu)
    )
    axis = on_cpu[0].size_axis
    return f"unknown: it ran {axis} = {gpu}, and the CPU {axis} = {cpu}"


def _cells(row: Row, sides: str, verdict: str, sweep: Sequence[Pair]) -> dict[str, Cell]:
    last = sweep[-1] if sweep else None
    size = last.gpu.size if last else 0
    return {
        "operation": Cell(row.operation),
        "which": Cell(sides),
        "the GPU": Cell(verdict),
        f"largest {row.size_axis}": Cell(str(size or ""), size or None),
        "speed-up there": Cell.ratio(last.speed_up if last else None),
        "of": Cell(last.gpu.contender if last else ""),
        "over": Cell(last.cpu.contender if last else ""),
    }


def _finding(gpu: str, cpu: str, sweeps: Sequence[Sequence[Pair]]) -> str:
    if not sweeps:
        return f"Where {gpu} overtakes {cpu} is unknown: they ran no size in common."
    ahead = [sweep for sweep in sweeps if sweep[-1].gpu_wins]
    claim = (
        f"With its launch counted, {gpu} ends ahead of {cpu} in {len(ahead):,} of "
        f"{counted(len(sweeps), 'operation')}"
    )
    if all(len(sweep) == 1 for sweep in sweeps):
        return f"{claim}. Where it overtakes is unknown: they ran only one size in common."
    if not ahead:
        return f"{claim}. Where it overtakes is unknown: larger sizes may show it."
    starts = Counter(_ahead_from(sweep) for sweep in ahead if len(sweep) > 1)
    axis, commonest = sweeps[0][0].gpu.size_axis, starts.most_common(MAX_STARTS)
    parts = [f"from {axis} = {size} in {count:,}" for size, count in sorted(commonest)]
    return f"{claim}: {listed(parts)}." if parts else f"{claim}."


def _ahead_from(sweep: Sequence[Pair]) -> int:
    """The measured size from which the GPU wins at every larger one."""
    *_, first = takewhile(lambda pair: pair.gpu_wins, reversed(sweep))
    return first.gpu.size

"""Shows the size at which a GPU overtakes a CPU, of its own machine or of another."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise, product, takewhile
from typing import NamedTuple

from tensorbench.analysis.speedup import mean_ratio
from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import Section
from tensorbench.report.plot.model import Chart, heat_maps
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.text import counted, listed
from tensorbench.results.record import grouped

TEXT = (
    "The fastest GPU case against the fastest CPU case, at any thread count. The GPU's time is its "
    "host time: how long the caller waits for one call with a cold cache, launch and "
    "synchronisation included. The CPU's caches are warm unless the run had --cold, and transfers "
    "are not counted. A crossing lies somewhere between two measured sizes. Blue, above 1, means "
    "that the GPU is faster."
)
WANTED = "Run a CPU and a GPU backend, as with --backend numba,cupy, or give a file of each."
NO_CPU = "Where the GPU overtakes a CPU is unknown: no case has a time on a CPU."
NOTHING_SHARED = "Where the GPU overtakes the CPU is unknown: they ran no operation in common."

# These limits keep a cell, and the finding, to a few lines.
MAX_CROSSINGS = 3
MAX_FINDINGS = 2
MAX_NAMED_SIZES = 4

titled = partial(Section, "crossover", "GPU against CPU")


class AtSize(NamedTuple):
    """The fastest case on the CPU and on the GPU, of one operation at one size."""

    size: int
    cpu: Row
    gpu: Row
    gpu_wins: bool | None
    """Whether the GPU is shown to be faster, or None for a tie."""

    @property
    def speed_up(self) -> float:
        return mean_ratio([(self.gpu.record, self.cpu.record)])


def section(rows: Rows) -> Section:
    axis, waits = rows.size_axis, rows.with_host_times(rows.ranked)
    gpus = grouped((row for row in waits if row.on_gpu), lambda row: _named(row.place, row))
    cpus = grouped((row for row in waits if not row.on_gpu), lambda row: _named("the CPU", row))
    # A GPU meets the CPU of its own machine first.
    pairs = sorted(
        product(gpus, cpus), key=lambda p: gpus[p[0]][0].machine != cpus[p[1]][0].machine
    )
    table, findings = [], []
    charts: list[Chart] = []
    for gpu, cpu in pairs:
        which = f"{gpu} against {cpu}" if len(pairs) > 1 else ""
        on_gpu, on_cpu = (grouped(own, lambda r: r.operation) for own in (gpus[gpu], cpus[cpu]))
        sweeps = []
        for operation in filter(on_cpu.__contains__, on_gpu):
            sides = on_cpu[operation], on_gpu[operation]
            sweep = list(_by_size(*sides, rows))
            outcome = _outcome(sweep, axis) if sweep else _unknown(*sides, axis)
            cells = {"operation": Cell(operation), "which": Cell(which), "the GPU": Cell(outcome)}
            table.append(cells | (_largest_size_cells(sweep[-1], axis) if sweep else {}))
            sweeps.append(sweep)
        if sweeps:
            findings.append(_finding(gpu, cpu, list(filter(None, sweeps)), axis))
        speed_ups = {(at.gpu.operation, at.size): at.speed_up for sweep in sweeps for at in sweep}
        charts += heat_maps(f"{gpu} over {cpu}", axis, speed_ups)
    if not table:
        return titled(WANTED, finding=(NOTHING_SHARED if cpus else NO_CPU) if gpus else "")
    return titled(TEXT, charts, [Table.from_rows(table)], finding=" ".join(findings[:MAX_FINDINGS]))


def _named(processor: str, row: Row) -> str:
    return f"{processor} of {row.machine}" if row.machine else processor


def _by_size(on_cpu: Sequence[Row], on_gpu: Sequence[Row], rows: Rows) -> Iterator[AtSize]:
    """Rank the two sides at each size of one operation that both ran, the smallest first."""
    cpus, gpus = (grouped(own, lambda row: row.size) for own in (on_cpu, on_gpu))
    for size in sorted(cpus.keys() & gpus.keys()):
        cpu, gpu = rows.fastest(cpus[size]), rows.fastest(gpus[size])
        winner = rows.ranking.rank([cpu.record, gpu.record]).winner
        yield AtSize(size, cpu, gpu, None if winner is None else winner is gpu.record)


def _outcome(sweep: Sequence[AtSize], axis: str) -> str:
    """Say what the GPU does as the size grows."""
    decided = [at for at in sweep if at.gpu_wins is not None]
    crossings = [
        f"{'overtakes' if after.gpu_wins else 'falls behind'} "
        f"between {axis} = {before.size} and {after.size}"
        for before, after in pairwise(decided)
        if before.gpu_wins != after.gpu_wins
    ]
    if len(crossings) > MAX_CROSSINGS:
        return f"changes places {len(crossings)} times; last {crossings[-1]}"
    if crossings:
        return ", then ".join(crossings)
    standing = "ties" if not decided else "is ahead" if decided[0].gpu_wins else "is behind"
    if len(sweep) == 1:
        return f"{standing} at the one size that both ran"
    or_ties = " or ties" if 0 < len(decided) < len(sweep) else ""
    return f"{standing}{or_ties} from {axis} = {sweep[0].size} to {sweep[-1].size}"


def _unknown(on_cpu: Sequence[Row], on_gpu: Sequence[Row], axis: str) -> str:
    cpu, gpu = (", ".join(map(str, sorted({row.size for row in own}))) for own in (on_cpu, on_gpu))
    return f"unknown: it ran {axis} = {gpu}, and the CPU {axis} = {cpu}"


def _largest_size_cells(at: AtSize, axis: str) -> dict[str, Cell]:
    return {
        f"largest {axis}": Cell(str(at.size or ""), at.size or None),
        "speed-up there": Cell.ratio(at.speed_up),
        "of": Cell(at.gpu.label),
        "over": Cell(at.cpu.label),
    }


def _finding(gpu: str, cpu: str, sweeps: Sequence[Sequence[AtSize]], axis: str) -> str:
    if not sweeps:
        return f"Where {gpu} overtakes {cpu} is unknown: they ran no size in common."
    ahead = [sweep for sweep in sweeps if sweep[-1].gpu_wins]
    count = (
        f"With its launch counted, {gpu} is faster than {cpu} at the largest size in "
        f"{len(ahead):,} of {counted(len(sweeps), 'operation')}."
    )
    if all(len(sweep) == 1 for sweep in sweeps):
        return f"{count} Where it overtakes is unknown: they ran only one size in common."
    if not ahead:
        return f"{count} Where it overtakes is unknown: larger sizes may show it."
    starts = Counter(_ahead_from(sweep) for sweep in ahead if len(sweep) > 1)
    parts = [
        f"from {axis} = {size} in {counted(number, 'operation')}"
        for size, number in sorted(starts.most_common(MAX_NAMED_SIZES))
    ]
    return f"{count} It leads {listed(parts)}." if parts else count


def _ahead_from(sweep: Sequence[AtSize]) -> int:
    """Return the measured size from which the GPU wins at every larger one."""
    *_, first = takewhile(lambda at: at.gpu_wins, reversed(sweep))
    return first.size

"""The size at which a GPU overtakes the CPU of its own machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

from tensorbench.report.page.content import Cell, HeatMap, Section, Table
from tensorbench.report.page.heat_maps import heat_maps
from tensorbench.report.page.rows import Row, fastest, grouped, joined

MOST_CHARTS, MOST_CROSSINGS = 4, 3
TEXT = (
    "The fastest GPU case against the fastest CPU case of the same machine, at any thread count. "
    "The GPU's time is its host time: what the caller waits for one call with a cold cache, launch "
    "and synchronisation included. The CPU's caches are warm. Transfers are not counted. A "
    "crossing lies somewhere between two measured sizes, and nothing is known beyond them. Blue, "
    "above 1, means that the GPU is faster."
)
WANTED = "Run a CPU and a GPU backend on one machine, as with --backend numba,cupy."

titled = partial(Section, "crossover", "GPU against CPU")


@dataclass(frozen=True)
class Duel:
    """The best of each side at one size."""

    cpu: Row
    gpu: Row

    @property
    def speed_up(self) -> float:
        return self.cpu.ns / self.gpu.waited_ns

    @property
    def gpu_wins(self) -> bool:
        return self.speed_up > 1


def section(rows: Sequence[Row]) -> Section:
    operations = grouped(rows, lambda row: (row.operation, row.machine)).values()
    races = [race for own in operations for race in _races(own)]
    if not races:
        return titled(WANTED)
    table = Table.of(list(map(_summary, races)))
    return titled(TEXT, list(_charts(races)), table).at_most(MOST_CHARTS)


def _races(rows: Sequence[Row]) -> Iterator[list[Duel]]:
    """For each GPU, its duels in order of size."""
    on_cpu = grouped((row for row in rows if not row.on_gpu), lambda row: row.size)
    rivals = (row for row in rows if row.on_gpu and row.size in on_cpu)
    for own in grouped(rivals, lambda row: row.place).values():
        yield [
            Duel(fastest(on_cpu[size]), min(on_gpu, key=lambda row: row.waited_ns))
            for size, on_gpu in sorted(grouped(own, lambda row: row.size).items())
        ]


def _verdict(race: Sequence[Duel]) -> str:
    first, last = race[0], race[-1]
    crossings = [
        f"{'overtakes' if after.gpu_wins else 'falls behind'} "
        f"between {before.cpu.size} and {after.cpu.size}"
        for before, after in pairwise(race)
        if before.gpu_wins != after.gpu_wins
    ]
    if len(crossings) > MOST_CROSSINGS:
        return f"changes places {len(crossings)} times; last {crossings[-1]}"
    if crossings:
        return ", then ".join(crossings)
    standing = "is ahead" if first.gpu_wins else "is not ahead"
    if first is last:
        return f"{standing} at the one size that both ran"
    extent = "every" if first.gpu_wins else "any"
    return f"{standing} at {extent} measured size, {first.cpu.size} to {last.cpu.size}"


def _summary(race: Sequence[Duel]) -> dict[str, Cell]:
    last = race[-1]
    return {
        "operation": Cell(last.gpu.operation),
        "machine": Cell(last.gpu.machine),
        "the GPU": Cell(_verdict(race)),
        "largest N": Cell(str(last.gpu.size or ""), last.gpu.size or None),
        "speed-up there": Cell.of_ratio(last.speed_up),
        "of": Cell(last.gpu.contender),
        "over": Cell(last.cpu.contender),
    }


def _charts(races: Sequence[Sequence[Duel]]) -> Iterator[HeatMap]:
    duels = (duel for race in races for duel in race)
    by_gpu = grouped(duels, lambda duel: (duel.gpu.place, duel.gpu.machine))
    for (gpu, machine), own in by_gpu.items():
        speed_ups = {(duel.gpu.operation, duel.gpu.size): duel.speed_up for duel in own}
        title = joined(f"Speed-up of {gpu} over the CPU", machine)
        yield from heat_maps(title, {"host time, no transfers": speed_ups})

"""Who won: backends compared on the same problem, at the same thread count or on one device."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations

from tensorbench.results import machines
from tensorbench.results.record import Record, Results

Contest = list[tuple[Record, float]]
"""Rivals, each with its time."""

Venue = Callable[[Record], str]


def contests(records: Iterable[Record]) -> list[Contest]:
    groups: defaultdict[object, Contest] = defaultdict(list)
    for record in records:
        if time := record.ns_per_op:
            groups[record.task, record.place].append((record, time))
    return [rivals for rivals in groups.values() if len(rivals) > 1]


def against_best(all_contests: Sequence[Contest]) -> dict[tuple[str, int], str]:
    """By name and machine, if it has a rival: `best`, or how many times slower than the best."""
    verdicts = {}
    for rivals in all_contests:
        best = min(time for _, time in rivals)
        for record, time in rivals:
            verdict = "best" if time == best else ratio_text(time / best)
            verdicts[record.name, record.machine] = verdict
    return verdicts


def summary(all_contests: Sequence[Contest], venue: Venue) -> list[str]:
    """A line for each pair of backends and each place: the geometric mean of their ratios."""
    ratios: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)
    for rivals in all_contests:
        entrants = sorted(by_backend(rivals).items())
        for (first, first_time), (second, second_time) in combinations(entrants, 2):
            ratios[venue(rivals[0][0]), first, second].append(second_time / first_time)
    return [_verdict(*key, values) for key, values in ratios.items()]


def by_backend(rivals: Contest) -> dict[str, float]:
    """One time for each backend: that of its only row, or else of the one at its defaults."""
    rows = Counter(record.backend for record, _ in rivals)
    return {str(r.backend): time for r, time in rivals if rows[r.backend] == 1 or r.plain}


def ratio_text(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 9.995 else 1 if ratio < 99.95 else 0}f}x"


def _verdict(place: str, first: str, second: str, speed_ups: Sequence[float]) -> str:
    if statistics.geometric_mean(speed_ups) < 1:
        first, second, speed_ups = second, first, [1 / ratio for ratio in speed_ups]
    mean = statistics.geometric_mean(speed_ups)
    line = f"At {place}, {first} is {ratio_text(mean)} as fast as {second}"
    if len(speed_ups) == 1:
        return f"{line}."
    wins = sum(ratio > 1 for ratio in speed_ups)
    return f"{line} (geometric mean of {len(speed_ups)} problems; faster in {wins})."


def venues(results: Results) -> Venue:
    """Names the rows whose ratios are averaged together: a place, on one machine or sweep."""
    if len(results.machines) == 1 or machines.share_one_sweep(results):
        return lambda record: record.place
    labels = machines.labels(results.machines)
    return lambda record: f"{record.place} on {labels[record.machine]}"

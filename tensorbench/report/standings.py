"""Who won: backends compared on the same problem, at the same thread count or on one device."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from statistics import geometric_mean

from tensorbench.analysis import history
from tensorbench.analysis.speedup import Speedup, speedup, time_ratio
from tensorbench.analysis.verdicts import Verdict
from tensorbench.api import CPU
from tensorbench.report.text import listed, ratio_text
from tensorbench.results import machines, merging
from tensorbench.results.record import Record, Results, grouped

TIE = "tie"
DOUBT, DOUBT_MEANS = "?", "noise could explain the difference"

Rivals = list[tuple[Record, float]]
"""Cases of one task in one place, each with its time."""

Lineup = dict[str, Record]
"""The case of each backend on one task in one place."""

PlaceName = Callable[[Record], str]


def rivals_among(records: Iterable[Record]) -> list[Rivals]:
    timed = [(record, time) for record in records if (time := record.ns_per_op)]
    groups = grouped(timed, lambda pair: (pair[0].task, pair[0].key.place))
    return [rivals for rivals in groups.values() if len(rivals) > 1]


def behind_best(groups: Sequence[Rivals]) -> dict[tuple[str, int], float]:
    """By name and machine, if it has a rival: its time over the best one's."""
    ratios = {}
    for rivals in groups:
        best = min(time for _, time in rivals)
        ratios.update({(record.name, record.machine): time / best for record, time in rivals})
    return ratios


def marks(groups: Sequence[Rivals]) -> dict[tuple[str, int], str]:
    """By name and machine, what the column "vs best" says."""
    ratios = behind_best(groups)
    found = {case: "best" if ratio == 1 else ratio_text(ratio) for case, ratio in ratios.items()}
    for records in ([record for record, _ in rivals] for rivals in groups):
        if records[0].one_process:
            found |= _marks_of_turns(records)
    return found


def doubted(groups: Sequence[Rivals], side_by_side: bool) -> set[tuple[str, int]]:
    """By name and machine: each best case and its rivals, where it is not shown to beat them."""
    found: list[Record] = []
    for records in ([record for record, _ in rivals] for rivals in groups):
        if not records[0].one_process:  # Those marks show their ties.
            best, others = leads(records, side_by_side)
            close = [record for record, lead in others if lead.verdict != Verdict.FASTER]
            found += [best, *close] if close else []
    return {(record.name, record.machine) for record in found}


def _marks_of_turns(records: Sequence[Record]) -> dict[tuple[str, int], str]:
    """Turns give every ratio an interval, which can show a tie."""
    best, others = leads(records)
    found = {
        (r.name, r.machine): ratio_text(lead.ratio) if lead.verdict == Verdict.FASTER else TIE
        for r, lead in others
    }
    return found | {(best.name, best.machine): TIE if TIE in found.values() else "best"}


def leads(
    records: Sequence[Record], side_by_side: bool = True
) -> tuple[Record, list[tuple[Record, Speedup]]]:
    """The case that read fastest, and its lead over each other one, the closest first."""
    best = max(records, key=lambda record: time_ratio(record, records[0]))
    others = [(r, speedup([(best, r)], side_by_side)) for r in records if r is not best]
    return best, sorted(others, key=lambda other: other[1].ratio)


def lineups(results: Results) -> dict[str, list[Lineup]]:
    """By the name of their place, those of two backends or more. Of a history, the latest."""
    name_of, old = place_names(results), history.outdated(results)
    latest = (record for record in results.cases if (record.problem, record.machine) not in old)
    standing = map(representatives, rivals_among(latest))
    places = grouped((own for own in standing if len(own) > 1), lambda own: name_of(own[0]))
    return {
        place: [{str(record.backend): record for record in own} for own in problems]
        for place, problems in places.items()
    }


def meetings(lineups: Sequence[Lineup], name: str, rival: str) -> list[tuple[Record, Record]]:
    return [(own[name], own[rival]) for own in lineups if name in own and rival in own]


def baseline(lineups: Sequence[Lineup]) -> str:
    """The first of some functions. Of backends, the slowest of those that ran the most problems."""
    if (first := next(iter(lineups[0].values()))).one_process:
        return str(first.backend)

    def merit(name: str) -> tuple[int, float]:
        times = [own[name].ns_per_op or 0 for own in lineups if name in own]
        return len(times), geometric_mean(times)

    return max(_backends(lineups), key=merit)


def unbeaten(lineups: Sequence[Lineup], side_by_side: bool) -> list[str]:
    """The backends that no other is shown to beat, on the problems that both ran."""
    names, beaten = _backends(lineups), set()
    for name, rival in combinations(names, 2):
        if pairs := meetings(lineups, name, rival):
            losers = {Verdict.FASTER.value: rival, Verdict.SLOWER.value: name}
            beaten.add(losers.get(speedup(pairs, side_by_side).verdict))
    return [name for name in names if name not in beaten]


def _backends(lineups: Sequence[Lineup]) -> list[str]:
    return list(dict.fromkeys(name for lineup in lineups for name in lineup))


def summary(results: Results) -> list[str]:
    """A line for each backend in each place, against the baseline there."""
    side_by_side, lines = merging.is_one_run(results), []
    for place, left in lineups(results).items():
        while left:  # Problems that the baseline did not run get another.
            rival = baseline(left)
            for names in (sorted([name, rival]) for name in _backends(left) if name != rival):
                if pairs := meetings(left, *names):
                    lines.append(f"At {place}, {claim(pairs, side_by_side)}.")
            left = [lineup for lineup in left if rival not in lineup]
    return lines


def swept_backends(results: Results) -> list[str]:
    """A sentence for each backend that met another with several cases, of which one stands."""
    axes: dict[str, dict[str, None]] = {}
    for rivals in rivals_among(results.cases):
        standing = {record.name for record in representatives(rivals)}
        if len({record.backend for record, _ in rivals}) > 1:
            for key in (record.key for record, _ in rivals if record.name not in standing):
                axes.setdefault(str(key.backend), {}).update((a, None) for a, _ in key.variant)
    return [
        f"Against other backends, {name} counts only at its default {listed(list(own))}."
        for name, own in axes.items()
    ]


def representatives(rivals: Rivals) -> list[Record]:
    """One row for each backend: its only one, or else the one at its defaults."""
    rows = Counter(record.backend for record, _ in rivals)
    return [record for record, _ in rivals if rows[record.backend] == 1 or not record.key.variant]


def by_backend(rivals: Rivals) -> dict[str, float]:
    standing = set(map(id, representatives(rivals)))
    return {str(record.backend): time for record, time in rivals if id(record) in standing}


def claim(pairs: Sequence[tuple[Record, Record]], side_by_side: bool) -> str:
    """How two backends compare. It names a winner only where the measurements show one."""
    if (found := speedup(pairs, side_by_side)).ratio < 1:
        pairs = [(second, first) for first, second in pairs]
        found = speedup(pairs, side_by_side)
    name, rival = (record.backend for record in pairs[0])
    interval = f"{ratio_text(found.low)} to {ratio_text(found.high)}"
    details = [f"geometric mean of {len(pairs)} problems"] if len(pairs) > 1 else []
    if found.verdict == Verdict.FASTER:
        outcome = f"{name} is {ratio_text(found.ratio)} as fast as {rival}"
        wins = sum((case.ns_per_op or 0) < (other.ns_per_op or 0) for case, other in pairs)
        details += [f"read faster in {wins}"] if len(pairs) > 1 else []
        details += [interval] if pairs[0][0].one_process else []
    elif found.verdict == Verdict.SAME:
        outcome = f"{name} and {rival} are equally fast"
        details.append(interval)
    else:
        outcome = f"{name} and {rival} cannot be told apart"
        doubt = "within the noise" if len(pairs[0][0].rounds) > 1 else "in a single round"
        details.append(f"{name} read {ratio_text(found.ratio)} as fast, {doubt}")
    return f"{outcome} ({'; '.join(details)})" if details else outcome


def place_names(results: Results) -> PlaceName:
    """Names the rows whose ratios are averaged together: a place, on one machine or sweep."""
    labels, by_kind = machines.labels(results.machines), has_several_kinds(results)
    one_machine = len(labels) == 1 or machines.share_one_sweep(results)

    def name(record: Record) -> str:
        kind, _, device = place = record.key.place
        text = f"{kind}:{device}" if by_kind and device is not None else str(place)
        return text if one_machine else f"{text} on {labels[record.machine]}"

    return name


def has_several_kinds(results: Results) -> bool:
    """Whether a device's number alone would not say which it is."""
    return len({record.device_kind for record in results.cases} - {CPU}) > 1

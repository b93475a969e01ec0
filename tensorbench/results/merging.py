"""Puts results together. Each row keeps its machine, and no two rows' times are ever pooled."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from pathlib import Path
from typing import Any

from tensorbench.api import UsageError
from tensorbench.results import machines
from tensorbench.results.key import Shard
from tensorbench.results.machines import Machine
from tensorbench.results.record import Record, Results, grouped
from tensorbench.results.revisions import Revision
from tensorbench.results.settings import Settings

OF_ONE_FILE = ("arguments", "started", "resumed", "shard", "plan", "label")
"""These settings describe one run, and move into `merged`."""

NOT_OF_A_CASE = (*OF_ONE_FILE, "merged", "incomplete", "interleaved", "output", "patterns", "axes")
"""These settings do not go with a case into the merged results."""

KEPT = "kept"
"""This setting marks a case that `updated` took over from an earlier run."""

MAX_SHARDS_NAMED = 20
"""A warning names this many missing shards, which is about a line, and counts the rest."""


@dataclass
class _Host:
    """One machine of the merged results, and its records by name."""

    machine: Machine
    records: dict[str, Record]

    @property
    def revision(self) -> Revision:
        return Revision.of(self.machine)

    def fits(self, other: "_Host") -> bool:
        """Return whether the other is this machine, and has no second measurement of a case."""
        return not (machines.differences(self.machine, other.machine) or self._repeats(other))

    def follows(self, other: "_Host") -> bool:
        """Return whether this machine has measured a case of the other's at another revision."""
        moved = self.revision != other.revision
        return (
            moved and machines.same_hardware(self.machine, other.machine) and self._repeats(other)
        )

    def _repeats(self, other: "_Host") -> bool:
        shared = [(self.records[n], r) for n, r in other.records.items() if n in self.records]
        return not all(_extends(a, b) or _extends(b, a) for a, b in shared)

    def absorb(self, other: "_Host") -> None:
        if self.revision != other.revision:  # Neither is true of all rows, so each keeps its own.
            for host in (self, other):
                own = {"revision": host.revision._asdict()}
                rows = host.records.items()
                host.records = {n: replace(r, settings={**own, **r.settings}) for n, r in rows}
            started = self.machine["revision"]["started"]
            self.machine = {**self.machine, "revision": {"started": started}}
        self.machine = machines.joined(self.machine, other.machine)
        for name, record in other.records.items():
            if name not in self.records or not _extends(self.records[name], record):
                self.records[name] = record


def merge(files: Sequence[tuple[Path, Results]]) -> Results:
    """Join the results of several files. Missing shards become a warning."""
    _refuse_cold_with_warm(files)
    sources = [source for path, results in files for source in _sources(path, results.settings)]
    first = files[0][1].settings
    hosts = _distinct([host for path, results in files for host in _hosts(path, results, first)])
    described, gaps = [host.machine for host in hosts], list(_gaps(sources))
    described[0] = {**described[0], "warnings": [*described[0]["warnings"], *gaps]}
    records = [replace(r, machine=i) for i, host in enumerate(hosts) for r in host.records.values()]
    started = min(results.settings["started"] for _, results in files)
    whole = {"started": started, "shard": None, "plan": None, "interleaved": None}
    settings = {**first, **whole, "merged": sources, "incomplete": gaps}
    metrics = {metric.name: metric for _, results in files for metric in results.metrics}
    return Results(described, settings, _ordered(records), list(metrics.values()))


def as_one_run(parts: Sequence[Results]) -> Results:
    """Join the parts of a run that was measured piece by piece, in one process or several.

    A host's parts share a machine. A case that comes again on that host gains the later rounds.
    """
    hosts, cases = [], dict[tuple[str, int], Record]()
    for index, own in enumerate(grouped(parts, lambda part: part.machines[0]["hostname"]).values()):
        hosts.append(reduce(machines.joined, (part.machines[0] for part in own)))
        for case in (replace(case, machine=index) for part in own for case in part.cases):
            earlier = cases.get((case.name, index))
            cases[case.name, index] = earlier.followed_by(case) if earlier else case
    return replace(parts[0], machines=hosts, cases=list(cases.values()))


def updated(stored: Results, new: Results) -> Results:
    """Return new results with those of the stored cases that they did not measure again.

    Each of those keeps its machine, unless that is the new one at the same revision. A case also
    stays apart from rivals that were measured again, since they did not take turns.
    """
    hosts = [machine["hostname"] for machine in stored.machines]
    new_hosts, on_several = {m["hostname"] for m in new.machines}, machines.repeated_names(stored)
    names, problems = {case.name for case in new.cases}, {case.problem for case in new.cases}

    def is_replaced(case: Record) -> bool:
        is_elsewhere = case.name in on_several and hosts[case.machine] not in new_hosts
        return case.name in names and not is_elsewhere

    described, cases = list(new.machines), list(new.cases)
    left = (case for case in stored.cases if not is_replaced(case))
    kept = (replace(case, settings={**case.settings, KEPT: True}) for case in left)
    for index, own in grouped(kept, lambda case: case.machine).items():
        machine, here = stored.machines[index], described[0]
        same = Revision.of(machine) == Revision.of(here) and not machines.differences(machine, here)
        joins = same and not any(case.problem in problems for case in own)
        if joins:
            described[0] = machines.joined(here, machine)
            problems |= {case.problem for case in own}
        else:
            described.append(machine)
        cases += [replace(case, machine=0 if joins else len(described) - 1) for case in own]
    order = {case.name: position for position, case in enumerate(stored.cases)}
    cases.sort(key=lambda case: order.get(case.name, len(order)))
    metrics = {metric.name: metric for metric in (*stored.metrics, *new.metrics)}
    return Results(described, new.settings, cases, list(metrics.values()))


def _refuse_cold_with_warm(files: Sequence[tuple[Path, Results]]) -> None:
    """Refuse cold times beside warm ones, which would be taken for rivals or for a history."""
    kinds = ((path, {record.warm for record in results.cases} - {None}) for path, results in files)
    for (a, of_a), (b, of_b) in combinations([kind for kind in kinds if kind[1]], 2):
        if of_a != of_b:
            cold, warm = (a, b) if False in of_a and True in of_b else (b, a)
            raise UsageError(
                f"{cold} has cold times on the CPU and {warm} warm ones, so they cannot be joined; "
                "tensorbench compare shows them side by side"
            )


def _distinct(given: Sequence[_Host]) -> list[_Host]:
    """Join one machine's runs of different cases, unless they are steps of its history."""
    history = any(one.follows(other) for one, other in combinations(given, 2))
    hosts: list[_Host] = []
    for host in given:
        alike = (known for known in hosts if not history or known.revision == host.revision)
        if known := next((known for known in alike if known.fits(host)), None):
            known.absorb(host)
        else:
            hosts.append(host)
    ordered = list(hosts)
    for steps in machines.histories([host.machine for host in hosts]):
        for place, step in zip(sorted(steps), steps, strict=True):
            ordered[place] = hosts[step]
    return ordered


def is_one_run(results: Results) -> bool:
    """Return whether a machine's rows of a problem were measured side by side.

    They were if each file kept a machine of its own, or if the files are distinct shards.
    """
    sources = results.settings.get("merged", ())
    shards = {source.get("shard") for source in sources} - {None}
    plans = {source.get("plan") for source in sources}
    apart = len(sources) <= len(results.machines)
    return apart or (len(shards) == len(sources) and len(plans) == 1)


def _sources(path: Path, settings: Settings) -> list[dict[str, Any]]:
    own = {key: settings[key] for key in OF_ONE_FILE if key in settings}
    return settings.get("merged") or [{"file": str(path), **own}]


def _hosts(path: Path, results: Results, common: Settings) -> list[_Host]:
    """Split a file by machine. Each record keeps the options in which its file differs."""
    differing = {name: v for name, v in results.settings.items() if common.get(name) != v}
    own = {name: value for name, value in differing.items() if name not in NOT_OF_A_CASE}
    hosts, gaps = [], results.settings.get("incomplete", ())
    for machine in results.machines:
        warnings = [text for text in machine["warnings"] if text not in gaps]
        revision = {"started": results.settings["started"], **machine.get("revision", {})}
        described = {"file": path.name, **machine, "warnings": warnings, "revision": revision}
        hosts.append(_Host(described, {}))
    for record in results.cases:
        settings = {**own, **record.settings}
        hosts[record.machine].records[record.name] = replace(record, settings=settings)
    return hosts


def _extends(later: Record, earlier: Record) -> bool:
    """Return whether `later` holds all that `earlier` does, as a copy or a resumed run would."""
    if earlier.status == "pending":
        return True
    same_outcome = (later.status, later.reason) == (earlier.status, earlier.reason)
    return same_outcome and tuple(later.rounds[: len(earlier.rounds)]) == tuple(earlier.rounds)


def _gaps(sources: Sequence[Settings]) -> Iterator[str]:
    """Yield a warning if shards of a plan are missing."""
    plans: defaultdict[tuple[str | None, int], set[int]] = defaultdict(set)
    for source in sources:
        if source.get("shard"):
            shard = Shard.parse(source["shard"])
            plans[source.get("plan"), shard.count].add(shard.number)
    unfinished = {key: present for key, present in plans.items() if len(present) < key[1]}
    if len(unfinished) > 1:
        yield (
            "incomplete: the shards were cut from different selections, or into different "
            "numbers, so cases may be missing"
        )
        return
    for (_, count), present in unfinished.items():
        candidates = range(1, min(count, len(present) + MAX_SHARDS_NAMED) + 1)
        named = [f"{number}/{count}" for number in candidates if number not in present]
        more = count - len(present) - len(named)
        yield f"incomplete: no shard {', '.join(named)}{f' and {more} more' if more else ''}"


def _ordered(records: Sequence[Record]) -> list[Record]:
    """Order shards' cases as the whole plan did, and put each problem's rows together."""
    if all(record.position is not None for record in records):
        records = sorted(records, key=lambda record: record.position or 0)
    by_problem = grouped(records, lambda record: record.problem)
    return [record for rows in by_problem.values() for record in rows]

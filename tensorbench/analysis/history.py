"""Follows each case through the revisions that one machine has measured."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tensorbench.analysis.verdicts import (
    CHANGED,
    DEFAULT_THRESHOLD,
    REGRESSIONS,
    Finding,
    Verdict,
    between_runs,
)
from tensorbench.results import machines
from tensorbench.results.record import Record, Results, grouped

CHANGES = (Verdict.FASTER, *REGRESSIONS, Verdict.NEWLY_TIMED)


@dataclass(frozen=True)
class Creep(Finding):
    """A creep is a change over several steps, none of which showed one alone."""

    steps: int = 0


def findings(results: Results) -> dict[tuple[str, int], Finding]:
    """Judge each case against its last run, and then against its time after its last change.

    The keys are its name and machine.
    """
    found: dict[tuple[str, int], Finding] = {}
    ran = grouped((r for r in results.cases if r.status != "pending"), lambda r: r.machine)
    for steps in machines.histories(results.machines):
        last: dict[str, Record] = {}
        unchanged: dict[str, list[Record]] = {}  # Each case's times since its last change.
        for step in steps:
            new = [record for record in ran.get(step, ()) if record.name in last]
            timed = [record for record in new if record.rounds and record.name in unchanged]
            # A slowdown must not hide behind a revision at which the case had no time.
            before = last | {record.name: unchanged[record.name][-1] for record in timed}
            judged = _judged(results, [before[record.name] for record in new], new)
            firsts = [unchanged[record.name][0] for record in timed]
            for name, whole in _judged(results, firsts, timed).items():
                taken = len(unchanged[name])
                if taken > 1 and whole.verdict in CHANGED and judged[name].verdict not in CHANGED:
                    judged[name] = Creep(**vars(whole), steps=taken)
            found |= {(name, step): finding for name, finding in judged.items()}
            for record in ran.get(step, ()):
                last[record.name] = record
                if record.name in judged and judged[record.name].verdict in CHANGED:
                    unchanged[record.name] = []
                if record.rounds:
                    unchanged.setdefault(record.name, []).append(record)
    return found


def _judged(results: Results, old: Sequence[Record], new: Sequence[Record]) -> dict[str, Finding]:
    """Judge the new cases by name, as if the old ones were of one revision.

    Drift is told from the typical case of a run, so a case alone would take its change for drift.
    """
    originals = {record.name: record for record in old}
    as_one = [replace(record, machine=old[0].machine) for record in old]
    before, after = replace(results, cases=as_one), replace(results, cases=list(new))
    return {
        one.pair.name: replace(one, pair=replace(one.pair, old=originals[one.pair.name]))
        for one in between_runs(before, after, DEFAULT_THRESHOLD).findings
    }


def outdated(results: Results) -> set[tuple[str, int]]:
    """Return each problem and machine that a later revision has measured again."""
    ran = grouped((r for r in results.cases if r.status != "pending"), lambda r: r.machine)
    found = set()
    for steps in machines.histories(results.machines):
        problems = [(record.problem, step) for step in steps for record in ran.get(step, ())]
        found |= set(problems) - dict(problems).items()
    return found

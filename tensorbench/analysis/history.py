"""Follows each case through the revisions that one machine has measured."""

from dataclasses import replace

from tensorbench.analysis.verdicts import (
    DEFAULT_THRESHOLD,
    REGRESSIONS,
    Finding,
    Verdict,
    between_runs,
)
from tensorbench.results import machines
from tensorbench.results.record import Record, Results, grouped

CHANGES = (Verdict.FASTER, *REGRESSIONS, Verdict.NEWLY_TIMED)


def findings(results: Results) -> dict[tuple[str, int], Finding]:
    """Judge each case against the last time that it ran. The keys are its name and machine."""
    found: dict[tuple[str, int], Finding] = {}
    ran = grouped((r for r in results.cases if r.status != "pending"), lambda r: r.machine)
    for steps in machines.histories(results.machines):
        last: dict[str, Record] = {}
        last_timed: dict[str, Record] = {}
        for step in steps:
            new = [record for record in ran.get(step, ()) if record.name in last]
            # A slowdown must not hide behind a revision at which the case had no time.
            old = [(r.rounds and last_timed.get(r.name)) or last[r.name] for r in new]
            before, after = replace(results, cases=old), replace(results, cases=new)
            judged = between_runs(before, after, DEFAULT_THRESHOLD)
            found |= {(finding.pair.name, step): finding for finding in judged.findings}
            last |= {record.name: record for record in ran.get(step, ())}
            last_timed |= {record.name: record for record in ran.get(step, ()) if record.rounds}
    return found


def outdated(results: Results) -> set[tuple[str, int]]:
    """Return each problem and machine that a later revision has measured again."""
    ran = grouped((r for r in results.cases if r.status != "pending"), lambda r: r.machine)
    found = set()
    for steps in machines.histories(results.machines):
        problems = [(record.problem, step) for step in steps for record in ran.get(step, ())]
        found |= set(problems) - dict(problems).items()
    return found

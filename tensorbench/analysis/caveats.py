"""Finds what, besides the code, may lie behind a difference between two runs."""

import statistics
from collections.abc import Iterable, Iterator, Sequence

from tensorbench.analysis import host_state
from tensorbench.analysis.verdicts import Comparison
from tensorbench.api import CPU, Option
from tensorbench.results import machines, settings
from tensorbench.results.record import Record, Results

MAX_NAMED = 8
"""The most differences that one caveat lists, so that it stays a few lines long."""

HARMLESS = ("rounds", "roofline")
"""The options that change how much is measured, but not the times."""


def find(
    found: Comparison, old: Results, new: Results, declared: Iterable[Option]
) -> Iterator[str]:
    """Yield a sentence for each caveat. The `declared` options are compared between the runs."""
    timed = [both for finding in found.findings if (both := finding.pair.timed)]
    for side, records in (("OLD", old.cases), ("NEW", new.cases)):
        if short := sum(record.unfinished for record in records):
            cases = "1 case" if short == 1 else f"{short} cases"
            yield f"{side} was interrupted, with {cases} unfinished; --resume finishes it"
    hosts = [
        text
        for before, after in dict.fromkeys((a.machine, b.machine) for a, b in timed)
        for text in machines.differences(old.machines[before], new.machines[after])
    ]
    if hosts:
        yield f"the machines or versions differ: {_some(hosts)}"
    options = [o for o in settings.that_shape_times(declared) if o.name not in HARMLESS]
    if changed := settings.differences_of_cases(old, new, timed, options):
        yield f"the settings differ: {_some(changed)}"
    if other_work := [b.name for a, b in timed if (a.bytes, a.flops) != (b.bytes, b.flops)]:
        yield f"the bytes or FLOPs differ, so the work may too: {_some(other_work)}"
    if other_method := [b.name for a, b in timed if _methods_differ(a, b)]:
        yield f"they were timed by different methods: {_some(other_method)}"
    if found.drift and (moved := [b.name for a, b in timed if host_state.differs(a, b)]):
        yield f"one run had cores further apart or a slower cache, as allowed for: {_some(moved)}"
    before, after = (machines.warnings(old), machines.warnings(new))
    for text in dict.fromkeys((*before, *after)):
        side = "OLD" if text not in after else "NEW" if text not in before else "both runs"
        yield f"in {side}, {text}"
    yield from _common_movement(found)


def _methods_differ(old: Record, new: Record) -> bool:
    """Return whether a device timed them differently. Its choice may depend on their rivals."""
    return old.device_kind != CPU and old.timing != new.timing


def _common_movement(found: Comparison) -> Iterator[str]:
    of_runs = [finding for finding in found.findings if not finding.of_one_process]
    ratios = [finding.ratio for finding in of_runs if finding.ratio and finding.interval]
    if found.drift and ratios:
        typical = statistics.median(ratios)
        if max(typical, 1 / typical) > 1 + found.threshold:
            yield (
                f"the typical case takes {typical:.2f}x the time, which may be the machine's "
                "drift or a change to them all; compare --run tells those apart"
            )


def _some(texts: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(texts))
    more = f", and {len(distinct) - MAX_NAMED} more" if len(distinct) > MAX_NAMED else ""
    return ", ".join(distinct[:MAX_NAMED]) + more

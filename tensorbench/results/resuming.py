"""Takes up the records of an interrupted run, if they belong with those of this one."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace

from tensorbench.api import Option
from tensorbench.results import machines, settings
from tensorbench.results.record import Record, Results
from tensorbench.results.revisions import Revision


def obstacle(stored: Results, fresh: Results, declared: Iterable[Option]) -> str | None:
    """Say why the run that is about to start, `fresh`, cannot continue `stored`, if it cannot."""
    return next(_obstacles(stored, fresh, settings.that_shape_times(declared)), None)


def other_commit(stored: Results, fresh: Results) -> str | None:
    """Return the commit at which the run began, if it now continues at another."""
    before, now = (Revision.of(one.machines[0]).commit for one in (stored, fresh))
    return str(Revision(before)) if before and before != now else None


def resumed(stored: Results, fresh: Results, outdated: Container[str] = ()) -> Results:
    """Return the results from which the run continues: its plan, with the stored rounds.

    The cases that are named as `outdated` start over.
    """
    records = {record.name: record for record in stored.cases}
    records |= {one.name: one for one in fresh.cases if one.name in outdated}
    if fresh.settings["retry_failed"]:
        records |= {one.name: one for one in fresh.cases if records[one.name].status == "failed"}
    history = {
        "started": stored.settings["started"],
        "resumed": [*stored.settings.get("resumed", ()), fresh.settings["started"]],
    }
    before, now = (Revision.of(one.machines[0]) for one in (stored, fresh))
    revision = {**stored.machines[0].get("revision", {}), "label": now.label or before.label}
    if before.commit and (now.dirty or other_commit(stored, fresh)):
        revision["dirty"] = True
    return replace(
        fresh,
        machines=[{**machines.joined(stored.machines[0], fresh.machines[0]), "revision": revision}],
        settings={**fresh.settings, **history},
        cases=[_reopened(records[planned.name], planned) for planned in fresh.cases],
    )


def _reopened(record: Record, planned: Record) -> Record:
    record = replace(record, roofline=None, bound_by=None)
    rounds = planned.rounds_planned + record.rounds_added
    return replace(record, position=planned.position, rounds_planned=rounds)


def _obstacles(stored: Results, fresh: Results, options: Sequence[Option]) -> Iterator[str]:
    if len(stored.machines) > 1:
        yield "it holds the results of several machines"
    if found := machines.differences(stored.machines[0], fresh.machines[0]):
        yield f"it was made on another machine or with other versions: {', '.join(found)}"
    before, now = ({record.name: record for record in one.cases} for one in (stored, fresh))
    pairs = [(before[name], record) for name, record in now.items() if name in before]
    if found := settings.differences_of_cases(stored, fresh, pairs, options):
        yield f"it was made with other settings: {', '.join(found)} now"
    for name in (name for name in before if name not in now):
        yield f"it was made with other settings: it has the case {name}, and this run does not"
    for name in (name for name in now if name not in before):
        yield f"it was made with other settings: it lacks the case {name}"
    for old, new in pairs:
        # A free-form benchmark, or a problem that is judged, knows its bytes only once it has run.
        if (
            new.backend
            and (new.bytes or new.flops)
            and (old.bytes, old.flops) != (new.bytes, new.flops)
        ):
            yield f"the case {new.name} is now another problem"

"""The best value at each size, of an axis that changes how the same work is done."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorbench.analysis.speedup import Speedup
from tensorbench.analysis.verdicts import Verdict
from tensorbench.api import SIZE
from tensorbench.report import standings
from tensorbench.report.table import labels
from tensorbench.report.text import ratio_text
from tensorbench.results import machines, merging
from tensorbench.results.record import Record, Results, grouped

MAX_NAMED = 3


class Choice(NamedTuple):
    """Among the cases of one backend that differ only in `axes`."""

    axes: tuple[str, ...]
    best: Record
    values: list[str]
    """The best one's, and then those of the cases that it is not shown to beat."""

    gain: Speedup | None
    """Over the case at the defaults, if that is another one."""


def choices(results: Results) -> Iterator[Choice]:
    one_run = merging.is_one_run(results)
    timed = (record for record in results.cases if record.ns_per_op)
    for records in grouped(timed, lambda r: (r.key.numbered_benchmark, r.backend)).values():
        axes = _tuning_axes(records)
        for rivals in _differing_in(axes, records):
            best, leads = standings.leads(rivals, one_run)
            close = [rival for rival, lead in leads if lead.verdict != Verdict.FASTER]
            values = ["/".join(labels.values(r).get(a, "") for a in axes) for r in (best, *close)]
            at_defaults = (lead for r, lead in leads if labels.named_axes([r]).isdisjoint(axes))
            yield Choice(axes, best, values, next(at_defaults, None))


def _tuning_axes(records: Sequence[Record]) -> tuple[str, ...]:
    """The swept axes of the backend, and those of the benchmark that leave the work as it is."""
    of_backend = {name for record in records for name, _ in record.key.variant}
    named = labels.named_axes(records) - {SIZE}

    def tunes(axis: str) -> bool:
        groups = _differing_in((axis,), records)
        works = [{(record.bytes, record.flops) for record in group} for group in groups]
        same_work = all(len(work) == 1 and work != {(0, 0)} for work in works)
        return bool(groups) and (axis in of_backend or same_work)

    in_order = dict.fromkeys(name for record in records for name in labels.values(record))
    return tuple(axis for axis in in_order if axis in named and tunes(axis))


def _differing_in(axes: Sequence[str], records: Sequence[Record]) -> list[list[Record]]:
    def rest(record: Record) -> object:
        others = tuple(part for part in labels.values(record).items() if part[0] not in axes)
        return others, record.key.place, record.machine, record.key.methods

    return [group for group in grouped(records, rest).values() if axes and len(group) > 1]


def sentences(results: Results) -> Iterator[str]:
    hosts = machines.labels(results.machines)
    for axes, best, values, gain in choices(results):
        where = labels.full_name(best, labels.named_axes([best]) - set(axes))
        where += f" on {hosts[best.machine]}" if len(hosts) > 1 else ""
        faster = gain and gain.verdict == Verdict.FASTER
        over = f" ({ratio_text(gain.ratio)} as fast as the default)" if gain and faster else ""
        yield f"At {where}, the best {'/'.join(axes)} is {either(values)}{over}."


def either(names: Sequence[str]) -> str:
    """Those that the measurements cannot tell apart."""
    if len(names) > MAX_NAMED:
        return f"{names[0]} or one of {len(names) - 1} others"
    return " or ".join(names)

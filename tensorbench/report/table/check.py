"""What `check` found: each failure in full, the skips by reason, and a tally."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from tensorbench.report.render.layout import Layout, columns_of
from tensorbench.report.text import printable_lines, sections
from tensorbench.results.record import Record, grouped

INDENT = "  "


def render(
    records: Sequence[Record], explanations: Mapping[str, Sequence[str]], layout: Layout
) -> str:
    failures = [_failure(r, explanations.get(r.name, ()), layout) for r in records if r.faulty]
    skips = [line for text in _skips(records) for line in _lines(text)]
    return sections(*failures, layout.prose(skips), layout.prose(_lines(_tally(records))))


def _failure(record: Record, explanations: Sequence[str], layout: Layout) -> list[str]:
    def indented(texts: Sequence[str]) -> list[str]:
        return layout.prose(line and INDENT + line for text in texts for line in _lines(text))

    details = [record.reason or "", *(f"{key}: {value}" for key, value in record.notes.items())]
    lines = layout.prose([f"{record.status.upper()} {record.name}"], record.status)
    lines += indented(details)
    if record.worst:
        rows = [
            [str(list(place)), f"{value:.9g}", f"{expected:.9g}", f"{bound:.3g}"]
            for place, value, expected, bound in record.worst
        ]
        table = layout.table(columns_of(["element", "value", "expected", "allowed error"], rows))
        lines += table if layout.screen else indented(table)
    return [*lines, *indented(explanations)]


def _lines(text: str) -> list[str]:
    return printable_lines(text).split("\n")


def _skips(records: Sequence[Record]) -> Iterator[str]:
    skipped = (record for record in records if record.status == "skipped")
    for reason, (first, *others) in grouped(skipped, lambda record: record.reason).items():
        yield f"skipped {first.name}{f' and {len(others)} more' if others else ''}: {reason}"


def _tally(records: Sequence[Record]) -> str:
    statuses = Counter("passed" if r.status == "ok" else r.status for r in records)
    counts = ", ".join(f"{number} {status}" for status, number in statuses.items())
    line = f"{len(records)} check(s) of {len({r.problem for r in records})} problem(s): {counts}."
    if statuses.keys() == {"skipped"}:
        return f"{line} Nothing was checked."
    closest = max(records, key=lambda record: record.bound_used or 0)
    if not closest.bound_used:
        return line
    return f"{line}\nThe closest pass took {closest.bound_used:.0%} of its bound: {closest.name}"

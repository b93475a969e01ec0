"""What `check` found: each failure in full, the skips by reason, and a count."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tensorbench.report.table.model import Cell, Document, Line, Section, Table, lines
from tensorbench.report.text import counted, printable_lines
from tensorbench.results.record import Record, grouped

INDENT = "  "


def report(cases: Sequence[Record], explanations: Mapping[str, Sequence[str]]) -> Document:
    """Return the report. `explanations` holds what plugins say of each failure, by name."""
    failures = [_failure(case, explanations.get(case.name, ())) for case in cases if case.faulty]
    return [*failures, _split(_skips(cases)), _split(_tally(cases))]


def _failure(case: Record, explanations: Sequence[str]) -> Section:
    details = [case.reason or "", *(f"{key}: {value}" for key, value in case.notes.items())]
    worst = [
        {
            "element": Cell(str(list(place))),
            "value": Cell(f"{value:.9g}", value),
            "expected": Cell(f"{expected:.9g}", expected),
            "allowed error": Cell(f"{bound:.3g}", bound),
        }
        for place, value, expected, bound in case.worst
    ]
    return [
        Line(f"{case.status.upper()} {case.name}", case.status),
        *_split(details, INDENT),
        *([Table.from_rows(worst)] if worst else []),
        *_split(explanations, INDENT),
    ]


def _split(texts: Iterable[str], indent: str = "") -> list[Line]:
    """Return the lines of texts that may have several."""
    parts = (part for text in texts for part in printable_lines(text).split("\n"))
    return lines(part and indent + part for part in parts)


def _skips(cases: Sequence[Record]) -> Iterator[str]:
    skipped = (case for case in cases if case.status == "skipped")
    for reason, (first, *others) in grouped(skipped, lambda case: case.reason).items():
        yield f"skipped {first.name}{f' and {len(others)} more' if others else ''}: {reason}"


def _outcome(case: Record) -> str:
    if case.status != "ok":
        return case.status
    return "unchecked" if case.unchecked else "passed"


def _tally(cases: Sequence[Record]) -> Iterator[str]:
    for reason, (first, *others) in grouped(cases, lambda case: case.unchecked).items():
        if reason:
            yield f"unchecked {first.name}{f' and {len(others)} more' if others else ''}: {reason}"
    statuses = Counter(map(_outcome, cases))
    counts = ", ".join(f"{number} {status}" for status, number in statuses.items())
    problems = counted(len({case.problem for case in cases}), "problem")
    nothing = " Nothing was checked." if statuses.keys() <= {"skipped", "unchecked"} else ""
    yield f"{counted(len(cases), 'check')} of {problems}: {counts}.{nothing}"
    closest = max(cases, key=lambda case: case.bound_used or 0)
    if closest.bound_used:
        share = f"{closest.bound_used:.0%}"
        yield f"Closest to failing: {closest.name}, at {share} of the allowed error."

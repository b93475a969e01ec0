"""The default output: Eigen's columns and ours, with footnotes and a summary."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby

from tensorbench.report import families, markdown, standings
from tensorbench.results import machines
from tensorbench.results.record import Record, Results

COLUMNS = ("name", "iterations", "ns/op", "MiB/s", "GFLOP/s", "noise")
FIGURE_COLUMNS = {"batch_ns": "batch ns", "host_ns": "host ns", "cycles": "cycles"}
"""Shown when any row has the figure."""

NOTE_COLUMNS = ("algorithm", "workspace")
"""Notes that get a column, and bring the error's with them."""

RED, GREEN, YELLOW, PLAIN = "\x1b[31m", "\x1b[32m", "\x1b[33m", "\x1b[0m"
COLORS = {"wrong": RED, "failed": RED, "skipped": YELLOW, "pending": YELLOW, "best": GREEN}


def render(results: Results, *, color: bool = False, escape: Callable[[str], str] = str) -> str:
    """`escape` is applied to all text that may come from a user."""
    records = _fastest_algorithms_first(results.cases)
    contests = standings.contests(records)
    verdicts = standings.against_best(contests)
    common = _notes_common_to_backends(records)
    footnotes = markdown.Footnotes()
    marks = [footnotes.mark(_remarks(r, common.get(r.backend, {}))) for r in records]

    header, rows = list(COLUMNS), [_cells(record) for record in records]
    for title, cells in _optional_columns(records, results.machines):
        if any(cells):
            header.append(title)
            for row, cell in zip(rows, cells, strict=True):
                row.append(cell)
    if verdicts or any(marks):
        header.append("vs best" if verdicts else "note")
        mark_width = max(map(len, marks))
        for row, record, mark in zip(rows, records, marks, strict=True):
            verdict = verdicts.get((record.name, record.machine), "")
            row.append(f"{verdict} {mark:>{mark_width}}" if mark_width else verdict)
    below = footnotes.lines()
    below += [f"- {backend}: {_notes_text(notes)}" for backend, notes in common.items() if notes]
    titles, rule, *body = markdown.table(header, [list(map(escape, row)) for row in rows])
    if color:
        outcomes = [verdicts.get((r.name, r.machine), r.status) for r in records]
        body = list(map(_colored, body, outcomes))
    below += [f"- warning: {warning}" for warning in machines.warnings(results.machines)]
    summary = [*standings.summary(contests, standings.venues(results)), tally(records)]
    compared = results.settings.get("by_family")
    by_family = families.lines(results, compared, escape) if compared else []
    sections = [[titles, rule, *body], [*map(escape, below)], by_family, [*map(escape, summary)]]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def significant(value: float | None, digits: int) -> str:
    """Every whole digit, and decimals up to `digits` significant ones."""
    if value is None:
        return ""
    whole_digits = math.floor(math.log10(value)) + 1 if value else 1
    return f"{value:.{min(max(digits - whole_digits, 0), 5)}f}"


def _fastest_algorithms_first(records: Sequence[Record]) -> list[Record]:
    ordered: list[Record] = []
    for _, variants in groupby(records, lambda r: (r.problem, r.machine, r.backend, r.place)):
        rows = list(variants)
        if any(NOTE_COLUMNS[0] in record.notes for record in rows):
            rows.sort(key=lambda record: record.ns_per_op or math.inf)
        ordered += rows
    return ordered


def _optional_columns(
    records: Sequence[Record], described: Sequence[machines.Machine]
) -> Iterator[tuple[str, list[str]]]:
    if len(labels := machines.labels(described)) > 1:
        yield "machine", [labels[record.machine] for record in records]
    for figure, title in FIGURE_COLUMNS.items():
        yield title, [significant(record.figures.get(figure), 4) for record in records]
    yield "roofline", [f"{r.roofline:.0%} {r.bound_by}" if r.roofline else "" for r in records]
    for key in NOTE_COLUMNS:
        yield key, [" ".join(record.notes.get(key, "").split()) for record in records]
    if any(NOTE_COLUMNS[0] in record.notes for record in records):
        yield "error", ["" if r.error is None else f"{r.error:.1e}" for r in records]


def _colored(line: str, outcome: str) -> str:
    return f"{COLORS[outcome]}{line}{PLAIN}" if outcome in COLORS else line


def _cells(record: Record) -> list[str]:
    if record.status != "ok":
        return [record.name, "", record.status, "", "", ""]
    noise = record.noise
    return [
        record.name,
        str(record.iterations),
        significant(record.ns_per_op, 4),
        significant(record.mib_per_second, 3),
        significant(record.gflops_per_second, 3),
        "" if noise is None else f"{noise:.{1 if noise < 0.9995 else 0}%}",
    ]


def _remarks(record: Record, common: Mapping[str, str]) -> str:
    if record.status != "ok":
        return record.reason or ""
    own = {key: value for key, value in record.notes.items() if key not in (*common, *NOTE_COLUMNS)}
    return "; ".join(filter(None, [*record.warnings, _notes_text(own)]))


def _notes_common_to_backends(records: Sequence[Record]) -> dict[str | None, dict[str, str]]:
    """Notes that every timed row of a backend has. They are said once, and mark no row."""
    rows: defaultdict[str | None, list[Record]] = defaultdict(list)
    for record in records:
        if record.status == "ok":
            rows[record.backend].append(record)
    return {
        backend: {
            key: value
            for key, value in first.notes.items()
            if key not in NOTE_COLUMNS and all(r.notes.get(key) == value for r in rest)
        }
        for backend, (first, *rest) in rows.items()
    }


def _notes_text(notes: Mapping[str, str]) -> str:
    return "; ".join(" ".join(f"{key}: {value}".split()) for key, value in notes.items())


def tally(records: Sequence[Record]) -> str:
    statuses = Counter(record.status for record in records)
    counts = ", ".join(f"{number} {status}" for status, number in statuses.items())
    total = f"{len(records)} case{'' if len(records) == 1 else 's'}"
    return f"{total}: {counts}." if counts else f"{total}."

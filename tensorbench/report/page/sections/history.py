"""Shows how each case's time moved over the revisions that one machine measured."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from tensorbench.analysis import history
from tensorbench.analysis.verdicts import DEFAULT_THRESHOLD, Finding, Verdict
from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import UNITS, Section
from tensorbench.report.plot.model import Annotation, Plot, Series, batches
from tensorbench.report.plot.quantities import TIME
from tensorbench.report.table.changes import Findings, wording
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.text import counted, joined, listed
from tensorbench.results import machines
from tensorbench.results.record import Record, grouped

MAX_SERIES = 8
"""A figure has fewer lines than elsewhere, to leave room for the captions of their changes."""

MAX_NAMED = 3
"""The finding names this many changes, so that it stays a few lines long."""

TEXT = (
    "Time against revision: lower is faster, and a bar is the spread. Each case is judged against "
    "the last time that it ran, as tensorbench compare would, and against its time after its last "
    "change, which shows a slow creep. A ring marks a confident change of "
    f"{DEFAULT_THRESHOLD:.0%} or more, and a cross a case that was wrong or failed. Problems that "
    "changed come first. The other sections' figures show each problem at its latest revision."
)
WANTED = (
    "Run the same cases at another commit or with another --label, and give all the files to "
    "tensorbench report."
)
UNSURE = "Unsure steps are not marked. tensorbench compare says what would settle them."

titled = partial(Section, "history", "History")


def section(rows: Rows) -> Section:
    results = rows.results
    if not (findings := history.findings(results)):
        return titled(WANTED)
    charts: list[Plot] = []
    for steps in machines.histories(results.machines):
        names = machines.step_names(steps, results.machines)
        own = (row for row in rows.all if row.record.machine in names)
        for problem in grouped(own, lambda row: row.problem).values():
            charts += _charts(problem, names, findings)
    charts.sort(key=lambda chart: not chart.annotations)
    labels = machines.labels(results.machines)
    changed = [_cells(one, labels) for one in findings.values() if one.verdict in history.CHANGES]
    remarks = [UNSURE] if any(one.verdict is Verdict.UNSURE for one in findings.values()) else []
    tables = [Table.from_rows(changed)] if changed else []
    return titled(TEXT, charts, tables, remarks, _finding(findings, labels))


def _finding(findings: Findings, labels: Sequence[str]) -> str:
    """Name the changes, and count the unsure steps, which may hide more."""
    unsure = sum(one.verdict is Verdict.UNSURE for one in findings.values())
    doubt = f" The measurements leave {unsure:,} of {counted(len(findings), 'step')} unsure."
    return _changes(findings, labels) + (doubt if unsure else "")


def _changes(findings: Findings, labels: Sequence[str]) -> str:
    changes = [(key, one) for key, one in findings.items() if one.verdict in history.CHANGES]
    if not changes:
        return "No case is shown to have changed from one revision to the next."

    def size(finding: Finding) -> float:
        """Return how large a change is. One without a ratio, such as a wrong result, is largest."""
        return abs(math.log(finding.ratio)) if finding.ratio else math.inf

    largest = sorted(changes, key=lambda change: size(change[1]), reverse=True)[:MAX_NAMED]
    named = "; ".join(f"{name} at {labels[at]}: {wording(one)}" for (name, at), one in largest)
    verdicts = Counter(one.verdict for _, one in changes)
    kinds = listed([f"{count:,} {verdict}" for verdict, count in verdicts.most_common()])
    verb = "is" if len(changes) == 1 else "are"
    which = "The largest: " if len(changes) > MAX_NAMED else ""
    counts = f"Between revisions, there {verb} {counted(len(changes), 'change')}: {kinds}."
    return f"{counts} {which}{named}."


def _charts(rows: Sequence[Row], names: dict[int, str], findings: Findings) -> Iterator[Plot]:
    """Yield one problem's plots. `names` has the revisions in order, by their machine's index."""
    positions = {step: position for position, step in enumerate(names)}
    cases = grouped(rows, lambda row: row.record.name).values()
    timed = [own for own in cases if any(row.record.rounds for row in own)]
    for batch in batches(timed, MAX_SERIES):
        series: list[Series] = []
        notes: list[Annotation] = []
        for own in batch:
            steps = {positions[row.record.machine]: row.record for row in own}
            points = sorted(TIME.point(at, case) for at, case in steps.items() if case.rounds)
            backend = own[0].record.backend
            style = sum(line.backend == backend for line in series)
            series.append(Series(own[0].label, points, backend, style))
            notes += _annotations(series[-1], steps, findings)
        title, revisions = joined(rows[0].problem, rows[0].machine), list(names.values())
        yield Plot(title, "revision", TIME.unit, series, categories=revisions, annotations=notes)


def _annotations(
    series: Series, steps: dict[int, Record], findings: Findings
) -> Iterator[Annotation]:
    """Mark each step at which a case changed, was wrong or failed."""
    for at, case in steps.items():
        finding = findings.get((case.name, case.machine))
        # A step without a time is marked at the height of the last one that had a time.
        nearest = min(series.points, key=lambda point: (point.at > at, abs(point.at - at)))
        if case.faulty:
            yield Annotation(at, nearest.value, case.status, series, timed=False)
        elif finding and finding.ratio and finding.verdict in history.CHANGES:
            yield Annotation(at, nearest.value, wording(finding), series)


def _cells(finding: Finding, labels: Sequence[str]) -> dict[str, Cell]:
    old, new = finding.pair.old, finding.pair.new
    assert old is not None
    assert new is not None
    return {
        "case": Cell(new.name),
        "at": Cell(labels[new.machine]),
        "change": Cell(wording(finding)),
        "since": Cell(labels[old.machine]),
        "time before": UNITS.time(old.ns_per_op),
        "time after": UNITS.time(new.ns_per_op),
        "time ratio": Cell.ratio(finding.ratio),
        "reason": Cell(new.reason or ""),
    }

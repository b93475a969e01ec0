"""How each case's time moved over the revisions that one machine measured."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from tensorbench.analysis import history
from tensorbench.analysis.verdicts import DEFAULT_THRESHOLD, Finding, Verdict
from tensorbench.report.page.rows import Row
from tensorbench.report.page.section import Section
from tensorbench.report.plot.model import Annotation, Plot, Series, batches
from tensorbench.report.plot.quantities import TIME
from tensorbench.report.table.changes import Findings, wording
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.text import counted, joined, listed
from tensorbench.results import machines
from tensorbench.results.record import Results, grouped

MAX_SERIES = 8
TEXT = (
    "Time against revision: lower is faster, and a bar is the spread. Each case is judged against "
    "the last time that it ran, as tensorbench compare would. A ring marks a confident change of "
    f"{DEFAULT_THRESHOLD:.0%} or more, and a cross a case that was wrong or failed. Problems that "
    "changed come first. The other sections' figures show each problem at its latest revision."
)
WANTED = (
    "Run the same cases at another commit or with another --label, and give all the files to "
    "tensorbench report."
)
UNSURE = "Unsure steps are not marked. tensorbench compare says what would settle them."

titled = partial(Section, "history", "History")


def section(rows: Sequence[Row], results: Results) -> Section:
    if not (findings := history.findings(results)):
        return titled(WANTED)
    charts: list[Plot] = []
    for steps in machines.histories(results.machines):
        names = machines.step_names(steps, results.machines)
        own = (row for row in rows if row.record.machine in names)
        for problem in grouped(own, lambda row: row.problem).values():
            charts += _charts(problem, names, findings)
    charts.sort(key=lambda chart: not chart.annotations)
    labels = machines.labels(results.machines)
    changed = [_cells(one, labels) for one in findings.values() if one.verdict in history.CHANGES]
    remarks = [UNSURE] if any(one.verdict is Verdict.UNSURE for one in findings.values()) else []
    table = Table.from_rows(changed) if changed else None
    return titled(TEXT, charts, table, remarks, _finding(findings))


def _finding(findings: Findings) -> str:
    """An unsure step may hide a change, so those are counted too."""
    unsure = sum(one.verdict is Verdict.UNSURE for one in findings.values())
    doubt = f" The measurements leave {unsure:,} of {counted(len(findings), 'step')} unsure."
    return _changes(findings) + (doubt if unsure else "")


def _changes(findings: Findings) -> str:
    changes = Counter(one.verdict for one in findings.values() if one.verdict in history.CHANGES)
    if not changes:
        return "No case is shown to have changed from one revision to the next."
    kinds = listed([f"{count:,} {verdict}" for verdict, count in changes.most_common()])
    return f"The revisions bring {counted(changes.total(), 'change')}: {kinds}."


def _charts(rows: Sequence[Row], names: dict[int, str], findings: Findings) -> Iterator[Plot]:
    places = {step: place for place, step in enumerate(names)}
    cases = [
        own for own in grouped(rows, lambda r: r.record.name).values() if any(r.ns for r in own)
    ]
    for batch in batches(cases, MAX_SERIES):
        series: list[Series] = []
        marks = []
        for own in batch:
            first, at = own[0], [places[row.record.machine] for row in own]
            points = [TIME.point(x, r.record) for x, r in zip(at, own, strict=True) if r.ns]
            style = sum(line.backend == first.record.backend for line in series)
            series.append(Series(first.contender, sorted(points), first.record.backend, style))
            for x, row in zip(at, own, strict=True):
                finding = findings.get((row.record.name, row.record.machine))
                if row.record.faulty:  # At the height of its nearest time.
                    near = min(points, key=lambda point: (point.at > x, abs(point.at - x)))
                    marks.append(
                        Annotation(x, near.value, row.record.status, series[-1], timed=False)
                    )
                elif finding and finding.ratio and finding.verdict in history.CHANGES:
                    marks.append(Annotation(x, row.ns, wording(finding), series[-1]))
        title = joined(rows[0].problem, rows[0].machine)
        yield Plot(
            title, "revision", "ns/op", series, categories=[*names.values()], annotations=marks
        )


def _cells(finding: Finding, labels: Sequence[str]) -> dict[str, Cell]:
    old, new = finding.pair.old, finding.pair.new
    assert old is not None
    assert new is not None
    return {
        "case": Cell(new.name),
        "at": Cell(labels[new.machine]),
        "change": Cell(wording(finding)),
        "since": Cell(labels[old.machine]),
        "ns/op before": Cell.number(old.ns_per_op),
        "ns/op after": Cell.number(new.ns_per_op),
        "time ratio": Cell.ratio(finding.ratio),
        "reason": Cell(new.reason or ""),
    }

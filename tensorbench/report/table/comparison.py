"""What `compare` prints: each case's verdict, the means by family, and what fails the gate."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorbench.analysis.inference import FORESEEN_ROUNDS, RISK
from tensorbench.analysis.verdicts import TIMED, Comparison, Finding, Verdict
from tensorbench.report.families import ALL
from tensorbench.report.render import grid, markdown
from tensorbench.report.render.grid import Block, Column
from tensorbench.report.render.layout import MARKDOWN, Layout, columns_of
from tensorbench.report.table import labels
from tensorbench.report.text import ratio_text, sections, tally
from tensorbench.report.units import Units
from tensorbench.results.key import spelled
from tensorbench.results.record import Record, grouped

LONGEST_RATIO = 1e6
MAX_FAILURES_NAMED = 10

_BETWEEN_RUNS = {Verdict.MISSING: "only in OLD", Verdict.ADDED: "only in NEW"}
_BETWEEN_BACKENDS = {
    Verdict.WRONG: "wrong",
    Verdict.FAILED: "failed",
    Verdict.NEWLY_SKIPPED: "skipped, unlike the baseline",
    Verdict.ADDED: "without a baseline",
    Verdict.NEWLY_TIMED: "timed, unlike the baseline",
    Verdict.STILL_FAULTY: "faulty, like the baseline",
}

Row = tuple[Finding, Record, Record]


def render(comparison: Comparison, layout: Layout = MARKDOWN, brief: bool = False) -> str:
    """If `brief`, only the conclusion."""
    layout = replace(layout, escape=markdown.literal)
    rows = [(f, *f.pair.timed) for f in comparison.findings if f.pair.timed]
    if brief:
        return sections(layout.prose(_conclusion(comparison)))
    parts = [layout.prose(_without_ratio(comparison)), layout.prose(_conclusion(comparison))]
    if rows:
        cases = _cases(rows, comparison.baseline, layout)
        families = layout.table(_families(rows, by_backend=bool(comparison.baseline)))
        parts[:0] = cases, layout.prose(_legend(comparison, rows)), families
    return sections(*parts)


def _conclusion(comparison: Comparison) -> list[str]:
    counts = Counter(finding.verdict for finding in comparison.findings)
    counted = tally({_wording(verdict, comparison): counts[verdict] for verdict in Verdict})
    failures = comparison.failures
    if not (failures or comparison.having(*TIMED)):
        return [counted, "Nothing was compared: no case has a time on both sides."]
    if not failures:
        fine = "no confident slowdown, and nothing newly wrong."
        if gaps := Counter(_why(f, comparison) for f in comparison.findings if f.unjudged):
            listed = ", ".join(f"{count} {why}" for why, count in gaps.items())
            return [counted, f"Not judged: {listed}. Among the others: {fine}"]
        return [counted, f"Passed: {fine}"]
    named = [
        f"- {finding.pair.name}: {_why(finding, comparison)}"
        + (f", {ratio_text(finding.ratio)} the time" if finding.ratio else "")
        for finding in failures[:MAX_FAILURES_NAMED]
    ]
    more = [f"- and {len(failures) - len(named)} more"] if len(failures) > len(named) else []
    return [counted, "Failed:", *named, *more]


def _cases(rows: Sequence[Row], baseline: str | None, layout: Layout) -> list[str]:
    if layout.screen:
        benchmarks = grouped(rows, lambda row: row[2].key.numbered_benchmark)
        blocks = [_block(title, own, baseline, layout.units) for title, own in benchmarks.items()]
        return grid.lines(blocks, layout.screen)
    names = Column("name", [finding.pair.name for finding, _, _ in rows])
    shown = [column for column in _columns(rows, baseline, layout.units) if any(column.cells)]
    return layout.table([names, *shown], [finding.verdict for finding, _, _ in rows])


def _block(title: str, rows: Sequence[Row], baseline: str | None, units: Units) -> Block:
    axes = labels.named_axes(new for _, _, new in rows)
    columns, subtitle = labels.split(
        [
            (
                labels.of_axes(new, axes),
                labels.of_place(new),
                labels.of_backend(new),
                {"run": run} if (run := finding.pair.name.removeprefix(new.name).strip()) else {},
            )
            for finding, _, new in rows
        ]
    )
    *figures, against = _columns(rows, baseline, units)
    places = [cell.replace(f"{baseline}/", "") for cell in against.cells]
    return Block(title, [*columns, *figures, replace(against, cells=places)], subtitle)


def _columns(rows: Sequence[Row], baseline: str | None, units: Units) -> list[Column]:
    findings, olds, news = zip(*rows, strict=True)
    elsewhere = [
        f"{spelled(old.key.variant)}/{old.backend}/{old.key.place}"[1:]
        if baseline and (old.key.place != new.key.place or old.key.variant)
        else ""
        for _, old, new in rows
    ]
    time, verdicts = units.time_heading, [str(finding.verdict) for finding in findings]
    return [
        Column(f"{baseline or 'old'} {time}", [units.time(r.ns_per_op) for r in olds], rank=1),
        Column(time if baseline else f"new {time}", [units.time(r.ns_per_op) for r in news]),
        Column("ratio", [_ratio(finding.ratio or 1) for finding in findings]),
        Column("interval", [" to ".join(map(_ratio, f.interval or ())) for f in findings]),
        Column("verdict", verdicts, styles=verdicts),
        Column("settled by", list(map(_remedy, findings)), rank=2),
        Column("against", elsewhere),
    ]


def _remedy(finding: Finding) -> str:
    if finding.verdict is not Verdict.UNSURE:
        return ""
    if finding.interval is None:
        return "" if finding.of_one_process else "3+ rounds"
    rounds = finding.rounds_to_settle or f"over {FORESEEN_ROUNDS[-1]}"
    return f"{rounds} rounds{' of --run' if finding.within_drift else ''}"


def _legend(comparison: Comparison, rows: Sequence[Row]) -> Iterator[str]:
    over = f"a time over that of {comparison.baseline}" if comparison.baseline else "new over old"
    yield f"- A ratio is {over}. A change under {comparison.threshold * 100:g}% counts as the same."
    if any(finding.interval and not finding.beyond_noise for finding, _, _ in rows):
        drift = comparison.drift
        allowing = f", and allow up to {drift:.0%} for drift between the runs" if drift else ""
        yield f"- The intervals hold all at once with {1 - RISK:.0%} confidence{allowing}."
    if unbounded := [finding for finding, _, _ in rows if not finding.interval]:
        one = "process" if all(finding.of_one_process for finding in unbounded) else "round"
        yield f"- One {one} says nothing of how processes differ, so it gives no interval."
    if any(finding.beyond_noise for finding, _, _ in rows):
        yield "- A change far beyond any process's luck needs no more rounds."
    if any(finding.within_drift for finding, _, _ in rows):
        yield "- Separate runs cannot tell some changes from drift, which compare --run cancels."


def _families(rows: Sequence[Row], by_backend: bool) -> list[Column]:
    def rival_of(new: Record) -> str:
        return f"{new.backend}/{new.key.place}: " if by_backend else ""

    lines = []
    for rival, own in grouped(rows, lambda row: rival_of(row[2])).items():
        families = grouped(own, lambda row: row[2].family or row[2].benchmark)
        total = [(ALL, own)] if len(families) > 1 else []
        for family, members in (*families.items(), *total):
            mean = statistics.geometric_mean(finding.ratio or 1 for finding, *_ in members)
            counts = Counter(finding.verdict for finding, *_ in members)
            lines.append([rival + family, _ratio(mean), *(str(counts[v]) for v in TIMED)])
    return columns_of(["family", "geometric mean", *TIMED], lines)


def _without_ratio(comparison: Comparison) -> Iterator[str]:
    for verdict in Verdict:
        if verdict not in (*TIMED, Verdict.SKIPPED):
            for finding in comparison.having(verdict):
                reason = finding.pair.new and finding.pair.new.reason
                why = f": {' '.join(reason.split())}" if reason else ""
                yield f"- {_wording(verdict, comparison)}: {finding.pair.name}{why}"


def _why(finding: Finding, comparison: Comparison) -> str:
    return "cut short" if finding.cut_short else _wording(finding.verdict, comparison)


def _wording(verdict: Verdict, comparison: Comparison) -> str:
    return (_BETWEEN_BACKENDS if comparison.baseline else _BETWEEN_RUNS).get(verdict, verdict)


def _ratio(value: float) -> str:
    """Two significant digits at the least, so that 0.004 is not shown as 0.00."""
    return ratio_text(value) if 0.1 <= value < LONGEST_RATIO else f"{value:.2g}x"

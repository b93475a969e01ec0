"""What `compare` prints: each case's verdict, the means by family, and what fails the gate."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorbench.analysis import mismatch
from tensorbench.analysis.axes import named_axes
from tensorbench.analysis.inference import FORESEEN_ROUNDS, RISK
from tensorbench.analysis.speedup import mean_ratio
from tensorbench.analysis.verdicts import TIMED, Comparison, Finding, Verdict, usual_slowdown
from tensorbench.report.render import markdown
from tensorbench.report.table import families, labels
from tensorbench.report.table.model import Cell, Column, Document, Table, lines
from tensorbench.report.text import ratio_text, single_spaced, tally
from tensorbench.report.units import EIGENS, Units
from tensorbench.results.key import spelled
from tensorbench.results.record import Record, grouped

MAX_FAILURES_NAMED = 10
"""The conclusion stays within half a screen. The table above it has every failure."""

_BETWEEN_RUNS = {Verdict.MISSING: "only in OLD", Verdict.ADDED: "only in NEW"}
_BETWEEN_BACKENDS = {
    Verdict.WRONG: "wrong",
    Verdict.FAILED: "failed",
    Verdict.NEWLY_SKIPPED: "skipped, unlike the baseline",
    Verdict.ADDED: "without a baseline",
    Verdict.NEWLY_TIMED: "timed, unlike the baseline",
    Verdict.STILL_FAULTY: "faulty, like the baseline",
}


class _Row(NamedTuple):
    """A finding whose two cases both have a time."""

    finding: Finding
    old: Record
    new: Record


def report(
    comparison: Comparison, units: Units = EIGENS, by_benchmark: bool = False, brief: bool = False
) -> Document:
    """Return the whole report, or if `brief` only its conclusion.

    With `by_benchmark`, each benchmark has its own table, which needs less width.
    """
    conclusion = lines(_conclusion(comparison))
    if brief:
        return [conclusion]
    ending = [lines(_without_ratio(comparison)), conclusion]
    if not (rows := [_Row(f, *f.pair.timed) for f in comparison.findings if f.pair.timed]):
        return ending
    baseline = comparison.baseline
    if by_benchmark:
        benchmarks = grouped(rows, lambda row: row.new.key.numbered_benchmark)
        cases = [_of_benchmark(title, own, baseline, units) for title, own in benchmarks.items()]
    else:
        names = Column.of_text("name", (row.finding.pair.name for row in rows), label=True)
        cases = [Table([names, *_columns(rows, baseline, units)]).without_empty_columns()]
    return [cases, lines(_legend(comparison, rows)), _families(rows, baseline), *ending]


def render(comparison: Comparison) -> str:
    """Return the report as Markdown."""
    return markdown.document(report(comparison))


def _conclusion(comparison: Comparison) -> list[str]:
    counts = Counter(finding.verdict for finding in comparison.findings)
    counted = tally({_wording(verdict, comparison): counts[verdict] for verdict in Verdict})
    failures = comparison.failures
    unmatched = mismatch.explanation([finding.pair for finding in comparison.findings])
    opening = [counted, unmatched] if unmatched else [counted]
    if not (failures or comparison.compared_any):
        cause = "no case has a time on both sides"
        if comparison.having(*TIMED):
            cause = "NEW's times are all kept from an earlier run"
        return [*opening, f"Failed: nothing was compared, since {cause}."]
    if not failures:
        slower = f"shown to be over {_percent(comparison.threshold)} slower"
        if any(finding.tolerated for finding in comparison.findings):
            slower = "slower by enough, and surely enough, to fail"
        fine = f"no case is {slower}, and none became wrong."
        if gaps := Counter(_why(f, comparison) for f in comparison.findings if f.unjudged):
            listed = ", ".join(f"{count} {why}" for why, count in gaps.items())
            return [*opening, f"Not judged: {listed}. Among the others: {fine}"]
        return [counted, f"Passed: {fine}"]
    named = [
        f"- {finding.pair.name}: {_why(finding, comparison)}"
        + (f", {ratio_text(finding.ratio)} the time" if finding.ratio else "")
        for finding in failures[:MAX_FAILURES_NAMED]
    ]
    more = [f"- and {len(failures) - len(named)} more"] if len(failures) > len(named) else []
    return [*opening, "Failed:", *named, *more]


def _of_benchmark(title: str, rows: Sequence[_Row], baseline: str | None, units: Units) -> Table:
    axes = named_axes(row.new for row in rows)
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
    places = [Cell(cell.text.replace(f"{baseline}/", "")) for cell in against.cells]
    return Table([*columns, *figures, replace(against, cells=places)], title, subtitle)


def _columns(rows: Sequence[_Row], baseline: str | None, units: Units) -> list[Column]:
    findings, olds, news = zip(*rows, strict=True)
    elsewhere = [
        f"{spelled(old.key.variant)}/{old.backend}/{old.key.place}"[1:]
        if baseline and (old.key.place != new.key.place or old.key.variant)
        else ""
        for _, old, new in rows
    ]
    time = units.time_heading
    return [
        Column(f"{baseline or 'old'} {time}", [units.time(r.ns_per_op) for r in olds], rank=1),
        Column(time if baseline else f"new {time}", [units.time(r.ns_per_op) for r in news]),
        Column("ratio", [Cell.ratio(finding.ratio) for finding in findings]),
        Column("interval", list(map(_interval, findings))),
        Column("verdict", [Cell(str(f.verdict), style=f.verdict) for f in findings]),
        Column("settled by", [Cell(_remedy(finding)) for finding in findings], rank=2),
        Column.of_text("against", elsewhere),
    ]


def _interval(finding: Finding) -> Cell:
    if not finding.interval:
        return Cell()
    return Cell(" to ".join(map(ratio_text, finding.interval)), finding.interval[0])


def _remedy(finding: Finding) -> str:
    """Say what would turn an unsure verdict into a sure one."""
    if finding.verdict is not Verdict.UNSURE:
        return ""
    if finding.interval is None:
        return "" if finding.of_one_process else "3+ rounds"
    rounds = finding.rounds_to_settle or f"over {FORESEEN_ROUNDS[-1]}"
    return f"{rounds} rounds{' of --run' if finding.within_drift else ''}"


def _legend(comparison: Comparison, rows: Sequence[_Row]) -> Iterator[str]:
    findings, baseline = [row.finding for row in rows], comparison.baseline
    ratio = f"the time divided by {baseline}'s" if baseline else "the new time divided by the old"
    threshold, margin = _percent(comparison.threshold), comparison.margin
    if margin is None or margin == comparison.threshold:
        yield f"- A ratio is {ratio}. A change under {threshold} counts as the same."
    else:
        yield (
            f"- A ratio is {ratio}. A case is faster or slower if it is shown to differ by over "
            f"{_percent(margin)}, and otherwise the same if it is shown to be within {threshold}."
        )
    if any(finding.tolerated for finding in findings):
        yield (
            f"- A slower case fails only if it is over {threshold} slower, on stronger evidence "
            "than its verdict needs. More rounds may give that."
        )
    if any(finding.interval and not finding.beyond_noise for finding in findings):
        hold = (
            "each interval holds its true ratio"
            if baseline
            else "no interval misses its true ratio"
        )
        drift = comparison.drift
        allowing = f", even if the runs drifted {drift:.0%} apart" if drift else ""
        yield f"- With {1 - RISK:.0%} confidence, {hold}{allowing}."
    beyond_noise = any(finding.beyond_noise for finding in findings)
    if beyond_noise:
        yield "- A change that is too large for chance gets its verdict however few the rounds are."
    if unbounded := [finding for finding in findings if not finding.interval]:
        one = "process" if all(finding.of_one_process for finding in unbounded) else "round"
        yield (
            f"- One {one} gives no interval{' for a smaller change' if beyond_noise else ''}, "
            "since it cannot show how times vary from run to run."
        )
    unsure = [r for r in rows if r.finding.verdict is Verdict.UNSURE and r.finding.of_one_process]
    if unsure and not baseline:
        factor = usual_slowdown(*(row.new for row in unsure)) * (1 + comparison.threshold)
        yield f"- An unsure case may be slower: it takes about {factor:.1f}x the time to be sure."
    if any(finding.within_drift for finding in findings):
        yield (
            "- Between separate runs, some changes look like a drift of the machine. "
            "compare --run alternates both versions, which cancels that drift."
        )


def _families(rows: Sequence[_Row], baseline: str | None) -> list[Table]:
    """Return the means of the ratios. Against a baseline, each backend has its own table."""

    def cells(members: Sequence[_Row]) -> dict[str, Cell]:
        counts = Counter(row.finding.verdict for row in members)
        mean = mean_ratio([(row.old, row.new) for row in members])
        verdicts = {str(verdict): Cell.number(counts[verdict], 1) for verdict in TIMED}
        return {"geometric mean": Cell.ratio(mean), **verdicts}

    parts = grouped(rows, lambda row: f"{row.new.backend}/{row.new.key.place}" if baseline else "")
    return [families.table(own, lambda row: row.new, cells, title) for title, own in parts.items()]


def _without_ratio(comparison: Comparison) -> Iterator[str]:
    for verdict in Verdict:
        if verdict not in (*TIMED, Verdict.SKIPPED):
            for finding in comparison.having(verdict):
                reason = finding.pair.new and finding.pair.new.reason
                why = f": {single_spaced(reason)}" if reason else ""
                yield f"- {_wording(verdict, comparison)}: {finding.pair.name}{why}"


def _percent(share: float) -> str:
    return f"{share * 100:g}%"


def _why(finding: Finding, comparison: Comparison) -> str:
    if finding.unchecked and finding.verdict is not Verdict.SLOWER:
        return "unchecked"
    if finding.kept and finding.verdict is not Verdict.SLOWER:
        return "kept from an earlier run"
    return "cut short" if finding.cut_short else _wording(finding.verdict, comparison)


def _wording(verdict: Verdict, comparison: Comparison) -> str:
    return (_BETWEEN_BACKENDS if comparison.baseline else _BETWEEN_RUNS).get(verdict, verdict)

"""Puts a history's verdicts into words, for the table and the page."""

from collections.abc import Iterator, Mapping, Sequence

from tensorbench.analysis.history import CHANGES, Creep
from tensorbench.analysis.verdicts import DEFAULT_THRESHOLD, Finding, Verdict
from tensorbench.report.text import ratio_text

Findings = Mapping[tuple[str, int], Finding]
"""The verdict on each case against its last run, by its name and its revision."""


def wording(finding: Finding | None) -> str:
    """Return a verdict such as `1.50x slower`."""
    if finding is None or finding.verdict is Verdict.SKIPPED:
        return ""
    if finding.ratio is None or finding.verdict is Verdict.SAME:
        return str(finding.verdict)
    if finding.verdict is Verdict.UNSURE:
        return f"unsure: {ratio_text(finding.ratio)} the time"
    span = f" over {finding.steps} steps" if isinstance(finding, Creep) else ""
    return f"{ratio_text(max(finding.ratio, 1 / finding.ratio))} {finding.verdict}{span}"


def summary(findings: Findings, labels: Sequence[str]) -> Iterator[str]:
    """Yield a line for each change. `labels` names the revisions."""
    changed = [(key, one) for key, one in findings.items() if one.verdict in CHANGES]
    if changed:
        yield "Changes between revisions:"
    elif findings:
        yield f"No case is shown to have changed by {DEFAULT_THRESHOLD:.0%} or more."
    for (name, step), finding in changed:
        yield f"- at {labels[step]}: {name}: {wording(finding)}"
    if unsure := sum(finding.verdict is Verdict.UNSURE for finding in findings.values()):
        yield (
            f"- unsure: {unsure} of {len(findings)}. "
            "tensorbench compare says how many rounds would settle them."
        )

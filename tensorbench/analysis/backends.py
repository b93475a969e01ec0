"""Compares the backends of one results with a baseline, as `compare --baseline` does."""

from dataclasses import replace

from tensorbench.analysis import pairs
from tensorbench.analysis.ranking import Ranking
from tensorbench.analysis.speedup import LEAST_LEAD
from tensorbench.analysis.verdicts import DEFAULT_THRESHOLD, Comparison, Finding, Verdict, judge
from tensorbench.results import merging
from tensorbench.results.record import Results


def between_backends(results: Results, baseline: str, threshold: float | None = None) -> Comparison:
    """Give each case of another backend the ratio, interval and verdict that the ranking does.

    Those intervals hold one at a time, so among many cases a few are slower by chance. A slower
    case therefore fails the gate only if intervals that hold all at once put it beyond the
    threshold too.
    """
    ranking, paired = Ranking(results), merging.is_one_run(results)
    margin = LEAST_LEAD if threshold is None else threshold

    def as_ranked(gated: Finding) -> Finding:
        if not gated.pair.timed:
            return gated
        old, new = gated.pair.timed
        found = ranking.speedup([(new, old)], threshold)
        verdict = Verdict(found.verdict)
        interval = (1 / found.high, 1 / found.low) if found.low else None
        # The pair alone shows where its interval comes from, and what would settle it.
        (alone,) = judge([gated.pair], margin, paired).findings
        if verdict is Verdict.UNSURE:
            return replace(alone, verdict=verdict, interval=alone.interval and interval)
        return Finding(
            gated.pair,
            verdict,
            gated.ratio,
            interval,
            beyond_noise=alone.beyond_noise or not alone.interval,
            for_the_gate=gated.verdict if verdict is Verdict.SLOWER else None,
        )

    matched = pairs.against(baseline, results)
    gate = judge(matched, DEFAULT_THRESHOLD if threshold is None else threshold, paired)
    findings = list(map(as_ranked, gate.findings))
    return replace(gate, findings=findings, baseline=baseline, margin=margin)

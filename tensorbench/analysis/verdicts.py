"""Gives each pair of cases its verdict."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from tensorbench.analysis import inference, pairs
from tensorbench.analysis.inference import Judged
from tensorbench.analysis.pairs import Pair
from tensorbench.api import CPU
from tensorbench.results import merging
from tensorbench.results.record import Record, Results

DEFAULT_THRESHOLD = 0.05
ROUNDS_FOR_AN_INTERVAL = 2

LUCK_OF_A_MEDIAN, LUCK_OF_A_BEST = 4.0, 3.0
"""More than a process is slowed by chance. On a busy shared machine, the worst were 3.4 and 2.4."""

USUAL_LUCK, USUAL_LUCK_ON_A_DEVICE = 1.6, 1.15
"""What the best of all of a case's samples is seldom slowed by."""

RARER_SECOND_ERROR = 10
"""A second look at paired rounds adds a tenth to the risk."""

Timed = tuple[Record, Record]
Changes = tuple[float, list[tuple[float, Judged]]]
"""The allowance for drift, and each case's change with its interval."""


class Verdict(StrEnum):
    FASTER = "faster"
    SLOWER = "slower"
    SAME = "same"
    UNSURE = "unsure"
    WRONG = "became wrong"
    FAILED = "became failed"
    MISSING = "missing"
    NEWLY_SKIPPED = "newly skipped"
    PENDING = "pending"
    ADDED = "added"
    NEWLY_TIMED = "newly timed"
    STILL_FAULTY = "still faulty"
    SKIPPED = "skipped"


REGRESSIONS = (Verdict.SLOWER, Verdict.WRONG, Verdict.FAILED)
CHANGED = (Verdict.FASTER, Verdict.SLOWER)
TIMED = (*CHANGED, Verdict.SAME, Verdict.UNSURE)
GAPS = (Verdict.MISSING, Verdict.NEWLY_SKIPPED, Verdict.PENDING, Verdict.STILL_FAULTY)
NEWCOMERS = (Verdict.ADDED, Verdict.NEWLY_TIMED)
"""They are right and have no time to fall short of, so they fail no gate."""


@dataclass(frozen=True)
class Finding:
    pair: Pair
    verdict: Verdict
    ratio: float | None = None
    """The new time over the old."""

    interval: tuple[float, float] | None = None
    rounds_to_settle: int | None = None
    within_drift: bool = False
    """Whether those rounds would have to be interleaved."""

    beyond_luck: bool = False
    """Whether its interval is what any process's luck allows, and not what its rounds show."""

    @property
    def cut_short(self) -> bool:
        """Whether it is unsure in a run that ended before all of its rounds."""
        sides = self.pair.timed or ()
        return self.verdict is Verdict.UNSURE and any(side.unfinished for side in sides)

    @property
    def unjudged(self) -> bool:
        """Whether it could hide a slowdown, and not for its noise."""
        return self.verdict in (*GAPS, *NEWCOMERS) or self.cut_short

    @property
    def of_one_process(self) -> bool:
        """Whether more rounds would not help, since they would all share that process's luck."""
        return any(side.one_process for side in self.pair.timed or ())


@dataclass(frozen=True)
class Comparison:
    findings: Sequence[Finding]
    threshold: float
    drift: float | None
    """The largest share allowed for drift; None where rounds were measured side by side."""

    baseline: str | None = None
    require_all: bool = False
    strict: bool = False

    def having(self, *verdicts: Verdict) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict in verdicts]

    @property
    def failures(self) -> list[Finding]:
        return list(filter(self._fails, self.findings))

    @property
    def passed(self) -> bool:
        """Whether no case fails the gate. `require_all` and `strict` also need one to compare."""
        return not self.failures and (not self._demanding or bool(self.having(*TIMED)))

    @property
    def _demanding(self) -> bool:
        return self.require_all or self.strict

    def _fails(self, finding: Finding) -> bool:
        if finding.verdict in GAPS or finding.cut_short:
            return self._demanding
        return self.strict if finding.verdict is Verdict.UNSURE else finding.verdict in REGRESSIONS


def between_runs(old: Results, new: Results, threshold: float) -> Comparison:
    turns = old.settings.get("interleaved")
    if turns and turns == new.settings.get("interleaved"):
        return _compare(pairs.by_name(old, new), threshold, paired=True, looks=turns["looks"])
    return _compare(pairs.by_name(old, new), threshold, paired=False)


def between_backends(results: Results, baseline: str, threshold: float) -> Comparison:
    side_by_side = merging.is_one_run(results)
    found = _compare(pairs.against(baseline, results), threshold, paired=side_by_side)
    return replace(found, baseline=baseline)


def judge(pair: Pair, threshold: float, paired: bool) -> Finding:
    return _compare([pair], threshold, paired).findings[0]


def _compare(matched: Sequence[Pair], threshold: float, paired: bool, looks: int = 1) -> Comparison:
    """`looks` is how often the same cases may be judged, each time with a chance to err."""
    groups: defaultdict[object, dict[int, Timed]] = defaultdict(dict)
    findings = {}
    for index, pair in enumerate(matched):
        if not pair.timed:
            findings[index] = Finding(pair, _untimed(pair))
            continue
        old, new = pair.timed
        shares_luck = not paired and (old.one_process or new.one_process)
        if shares_luck or min(len(old.rounds), len(new.rounds)) < ROUNDS_FOR_AN_INTERVAL:
            before, after = (math.log(statistics.median(side.medians)) for side in (old, new))
            findings[index] = Finding(pair, Verdict.UNSURE, as_ratio(after - before))
        else:
            groups[old.device_kind, old.machine, new.device_kind, new.machine][index] = old, new
    intervals, drifts = looks * sum(map(len, groups.values())), []
    margin = math.log1p(threshold)
    for group in groups.values():
        cases = list(group.values())
        drift, found = (_in_pairs if paired else _apart)(cases, margin, intervals)
        drifts.append(drift)
        for index, (change, judged) in zip(group, found, strict=True):
            findings[index] = _finding(matched[index], change, judged, margin)
    allowed = None if paired else math.expm1(max(drifts, default=inference.MIN_DRIFT))
    ordered = [_beyond_luck(findings[index], margin) for index in range(len(matched))]
    return Comparison(ordered, threshold, allowed)


def _apart(cases: Sequence[Timed], margin: float, intervals: int) -> Changes:
    """Other work comes in spells, which can double a median but seldom reach every sample."""
    of_medians = [inference.separate(old.medians, new.medians) for old, new in cases]
    evidence = of_medians
    if not inference.are_steady(of_medians):
        kept = ([inference.undisturbed(side.bests) for side in case] for case in cases)
        evidence = [inference.separate(*sides) for sides in kept]
    drift, found = inference.drift(evidence), []
    both = (inference.judge(of, drift, margin, intervals) for of in (evidence, of_medians))
    for (change, *_), judged, by_medians in zip(of_medians, *both, strict=True):
        if not judged.low <= change <= judged.high:
            # The other samples moved otherwise, and only paired medians can show why.
            judged = Judged(judged.low, judged.high, by_medians.rounds_to_settle, within_drift=True)
        found.append((change, judged.holding(change)))
    return drift, found


def _in_pairs(cases: Sequence[Timed], margin: float, intervals: int) -> Changes:
    """Pairs share long spells. Where short ones leave medians unsure, best samples may decide."""
    of_medians = [inference.paired(old.medians, new.medians) for old, new in cases]
    of_bests = [inference.paired(old.bests, new.bests) for old, new in cases]
    first = inference.judge(of_medians, 0, margin, intervals)
    second = inference.judge(of_bests, 0, margin, intervals * RARER_SECOND_ERROR)
    found = []
    for (change, *_), judged, by_bests in zip(of_medians, first, second, strict=True):
        if _verdict(judged, margin) is Verdict.UNSURE:
            held = by_bests.holding(change)
            judged = held if _verdict(held, margin) in CHANGED else judged
        found.append((change, judged))
    return 0, found


def _finding(pair: Pair, change: float, judged: Judged, margin: float) -> Finding:
    low, high, rounds, near = judged
    verdict, interval = _verdict(judged, margin), (as_ratio(low), as_ratio(high))
    remedy = (rounds, near) if verdict is Verdict.UNSURE else (None, False)
    return Finding(pair, verdict, as_ratio(change), interval, *remedy)


def _beyond_luck(finding: Finding, margin: float) -> Finding:
    """Settles a change that no process's luck explains, however few or wild the rounds are."""
    if finding.verdict is not Verdict.UNSURE or not (finding.pair.timed and finding.ratio):
        return finding
    change = math.log(finding.ratio)
    for allowed in _luck_allows(*finding.pair.timed):
        if _verdict(judged := allowed.holding(change), margin) in CHANGED:
            return replace(_finding(finding.pair, change, judged, margin), beyond_luck=True)
    return finding


def _luck_allows(old: Record, new: Record) -> Iterator[Judged]:
    yield inference.despite(LUCK_OF_A_MEDIAN, old.medians, new.medians)
    yield inference.despite(LUCK_OF_A_BEST, old.bests, new.bests)
    if old.one_process and new.one_process:
        yield by_best_samples(old, new)


def by_best_samples(old: Record, new: Record) -> Judged:
    on_cpu = CPU in (old.device_kind, new.device_kind)
    return inference.despite(
        USUAL_LUCK if on_cpu else USUAL_LUCK_ON_A_DEVICE, [min(old.bests)], [min(new.bests)]
    )


def _verdict(judged: Judged, threshold: float) -> Verdict:
    low, high, *_ = judged
    if low > threshold:
        return Verdict.SLOWER
    if high < -threshold:
        return Verdict.FASTER
    return Verdict.SAME if -threshold <= low and high <= threshold else Verdict.UNSURE


def _untimed(pair: Pair) -> Verdict:
    if pair.new is None:
        return Verdict.MISSING
    old, new = pair.old.status if pair.old else None, pair.new.status
    if pair.new.faulty:
        became = Verdict.WRONG if new == "wrong" else Verdict.FAILED
        return Verdict.STILL_FAULTY if old == new else became
    if "pending" in (old, new):
        return Verdict.PENDING
    if old is None:
        return Verdict.ADDED
    if new == "skipped":
        return Verdict.SKIPPED if old == new else Verdict.NEWLY_SKIPPED
    return Verdict.NEWLY_TIMED


def as_ratio(change: float) -> float:
    """An interval from two wild rounds can be wider than a float."""
    return math.exp(max(-100, min(change, 100)))

"""Gives each pair of cases its verdict, and decides whether a comparison passes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from tensorbench.analysis import host_state, inference, pairs
from tensorbench.analysis.inference import Interval
from tensorbench.analysis.pairs import Pair, time_of
from tensorbench.api import CPU
from tensorbench.results.merging import KEPT
from tensorbench.results.record import Record, Results

DEFAULT_THRESHOLD = 0.05
"""The smallest change that fails a gate. It is a judgement of what most users would act on."""

ROUNDS_FOR_AN_INTERVAL = 2
"""The fewest rounds that have a variance."""

WORST_SLOWDOWN_OF_A_MEDIAN = 4.0
"""More than chance slows a round's median. On a busy shared machine, the worst was 3.4."""

WORST_SLOWDOWN_OF_A_BEST = 3.0
"""More than chance slows a round's best sample. On that machine, the worst was 2.4."""

USUAL_SLOWDOWN_ON_A_CPU = 1.6
"""A factor by which chance seldom slows the best of all of a process's samples.

It is a judgement. Where there is only one process, the worst case above would hide too much.
"""

USUAL_SLOWDOWN_ON_A_DEVICE = 1.15
"""The same factor for a device. It is a judgement: other processes seldom share a GPU."""

RARER_SECOND_ERROR = 10
"""How much rarer a false verdict from best samples is than one from medians.

It is a judgement: the second look at paired rounds then adds only a tenth to the risk.
"""

MAX_CHANGE = 100
"""A bound on a change, since an interval from two wild rounds can overflow a float."""

Timed = tuple[Record, Record]


class Verdict(StrEnum):
    """What became of a case between the old side and the new."""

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
"""The verdicts of cases that are right and have no old time, and so fail no gate."""


@dataclass(frozen=True)
class Finding:
    """The verdict on one pair of cases, and the evidence for it."""

    pair: Pair
    verdict: Verdict
    ratio: float | None = None
    """The new time over the old."""

    interval: tuple[float, float] | None = None
    rounds_to_settle: int | None = None
    within_drift: bool = False
    """Whether those rounds would have to be interleaved."""

    beyond_noise: bool = False
    """Whether its interval comes from the worst that chance does, and not from its rounds."""

    for_the_gate: Verdict | None = None
    """The verdict that the gate acts on, if it needs more evidence than `verdict` does."""

    kept: bool = False
    """Whether the new case is left from an earlier run, and so may not be of the new code."""

    @property
    def tolerated(self) -> bool:
        """Whether it is slower, but is not shown to be slower by more than the threshold."""
        return self.for_the_gate not in (None, Verdict.SLOWER)

    @property
    def cut_short(self) -> bool:
        """Whether it is unsure in a run that ended before all of its rounds."""
        sides = self.pair.timed or ()
        return self.verdict is Verdict.UNSURE and any(side.unfinished for side in sides)

    @property
    def unchecked(self) -> bool:
        """Whether the new case has a time, but a check that could not have failed."""
        new = self.pair.new
        return bool(new and new.rounds and new.unchecked)

    @property
    def unjudged(self) -> bool:
        """Whether it could hide a regression for another reason than noise."""
        return self.verdict in (*GAPS, *NEWCOMERS) or self.cut_short or self.unchecked or self.kept

    @property
    def of_one_process(self) -> bool:
        """Whether more rounds would not help, since they would all be of the same process."""
        return any(side.one_process for side in self.pair.timed or ())


@dataclass(frozen=True)
class Comparison:
    """The findings on all pairs of cases, and the gate that they pass or fail."""

    findings: Sequence[Finding]
    threshold: float
    drift: float | None
    """The largest share allowed for drift; None where rounds were measured side by side."""

    baseline: str | None = None
    margin: float | None = None
    """The smallest change that is called faster or slower, if that is not the threshold."""

    caveats: Sequence[str] = ()
    """What, besides the code, may lie behind the differences."""

    require_all: bool = False
    strict: bool = False

    def having(self, *verdicts: Verdict) -> list[Finding]:
        return [finding for finding in self.findings if finding.verdict in verdicts]

    @property
    def failures(self) -> list[Finding]:
        return list(filter(self._fails, self.findings))

    @property
    def compared_any(self) -> bool:
        """Whether some case has an old time, and a time that the new run measured."""
        return any(not finding.kept for finding in self.having(*TIMED))

    @property
    def passed(self) -> bool:
        """Whether some case was compared, and none fails the gate."""
        return self.compared_any and not self.failures

    def _fails(self, finding: Finding) -> bool:
        needs_all, old = self.require_all or self.strict, finding.pair.old
        if finding.unchecked and (needs_all or (old and old.checked)):
            return True
        if finding.kept and needs_all:
            return True
        if finding.verdict in GAPS or finding.cut_short:
            return needs_all
        verdict = finding.for_the_gate or finding.verdict
        return self.strict if verdict is Verdict.UNSURE else verdict in REGRESSIONS


def between_runs(old: Results, new: Results, threshold: float) -> Comparison:
    """Judge each case of one run against the case of that name in an earlier run."""
    matched, turns = pairs.by_name(old, new), old.settings.get("interleaved")
    if turns and turns == new.settings.get("interleaved"):
        return judge(matched, threshold, paired=True, looks=turns["looks"])
    found = judge(matched, threshold, paired=False)
    return replace(found, findings=list(map(_marked_if_kept, found.findings)))


def _marked_if_kept(finding: Finding) -> Finding:
    old, new = finding.pair.old, finding.pair.new
    return replace(finding, kept=True) if old and new and new.settings.get(KEPT) else finding


def judge(matched: Sequence[Pair], threshold: float, paired: bool, looks: int = 1) -> Comparison:
    """Judge pairs of cases, with intervals that hold all at once.

    `paired` is whether the two sides' rounds were measured side by side. `looks` is how often the
    same cases may be judged, each time with a chance to err.
    """
    groups: defaultdict[object, dict[int, Timed]] = defaultdict(dict)
    for index, pair in enumerate(matched):
        if pair.timed and _has_a_variance(*pair.timed, paired):
            old, new = pair.timed
            groups[old.device_kind, old.machine, new.device_kind, new.machine][index] = old, new
    tests, margin = looks * sum(map(len, groups.values())), math.log1p(threshold)
    intervals: dict[int, Interval] = {}
    drifts = [inference.MIN_DRIFT]
    for group in groups.values():
        if paired:
            found = _paired_intervals(list(group.values()), margin, tests)
        else:
            found, drift = _separate_intervals(list(group.values()), margin, tests)
            drifts.append(drift)
        intervals.update(zip(group, found, strict=True))
    findings = [_finding(pair, intervals.get(i), margin) for i, pair in enumerate(matched)]
    return Comparison(findings, threshold, None if paired else math.expm1(max(drifts)))


def usual_slowdown(*cases: Record) -> float:
    """Return the factor by which chance seldom slows the best sample of any of these cases."""
    on_cpu = any(case.device_kind == CPU for case in cases)
    return USUAL_SLOWDOWN_ON_A_CPU if on_cpu else USUAL_SLOWDOWN_ON_A_DEVICE


def by_best_samples(old: Record, new: Record) -> Interval:
    """Return the changes that two cases' very best samples allow, given the usual slowdown."""
    return inference.worst_case([min(old.bests)], [min(new.bests)], usual_slowdown(old, new))


def verdict_on(interval: Interval, margin: float, same: float | None = None) -> Verdict:
    """Call a change faster or slower beyond `margin`, and the same within `same` or `margin`."""
    if interval.low > margin:
        return Verdict.SLOWER
    if interval.high < -margin:
        return Verdict.FASTER
    is_small = max(-interval.low, interval.high) <= (margin if same is None else same)
    return Verdict.SAME if is_small else Verdict.UNSURE


def as_ratio(change: float) -> float:
    return math.exp(max(-MAX_CHANGE, min(change, MAX_CHANGE)))


def _change(old: Record, new: Record) -> float:
    return math.log(time_of(new) / time_of(old))


def _has_a_variance(old: Record, new: Record, paired: bool) -> bool:
    """Return whether their rounds show the noise. One process does not show how two differ."""
    if not paired and (old.one_process or new.one_process):
        return False
    return min(len(old.rounds), len(new.rounds)) >= ROUNDS_FOR_AN_INTERVAL


def _separate_intervals(
    cases: Sequence[Timed], margin: float, tests: int
) -> tuple[list[Interval], float]:
    """Return the intervals of cases from separate runs, and the drift that they allow for.

    Other work comes in spells, which can double a median but seldom reach every sample. So on a
    noisy machine the intervals come from best samples, and the medians must agree with them.
    """
    of_medians = [inference.separate(old.medians, new.medians) for old, new in cases]
    evidence = of_medians
    if not inference.are_steady(of_medians):
        kept = ([inference.undisturbed(side.bests) for side in case] for case in cases)
        evidence = [inference.separate(*sides) for sides in kept]
    drift, found = inference.drift(evidence), []
    both = (inference.intervals(of, drift, margin, tests) for of in (evidence, of_medians))
    for case, interval, by_medians in zip(cases, *both, strict=True):
        if not interval.low <= (change := _change(*case)) <= interval.high:
            # The other samples moved otherwise, and only paired medians can show why.
            rounds = by_medians.rounds_to_settle
            interval = interval._replace(rounds_to_settle=rounds, within_drift=True)
        interval = interval.including(change, margin)
        if verdict_on(interval, margin) is verdict_on(by_medians, margin) is not Verdict.UNSURE:
            interval = by_medians  # It is of the same statistic as the ratio.
        found.append(host_state.allowing_for_it(interval, *case))
    return found, drift


def _paired_intervals(cases: Sequence[Timed], margin: float, tests: int) -> list[Interval]:
    """Return the intervals of cases whose rounds were measured side by side.

    A pair of rounds shares a long spell of other work. Where short spells leave the medians
    unsure, the best samples may decide.
    """
    of_medians = [inference.paired(old.medians, new.medians) for old, new in cases]
    of_bests = [inference.paired(old.bests, new.bests) for old, new in cases]
    first = inference.intervals(of_medians, 0, margin, tests)
    second = inference.intervals(of_bests, 0, margin, tests * RARER_SECOND_ERROR)
    found = []
    for case, *both in zip(cases, first, second, strict=True):
        by_medians, by_bests = (one.including(_change(*case), margin) for one in both)
        is_unsure = verdict_on(by_medians, margin) is Verdict.UNSURE
        bests_decide = is_unsure and verdict_on(by_bests, margin) in CHANGED
        found.append(_allowing_for_the_host(by_bests if bests_decide else by_medians, *case))
    return found


def _allowing_for_the_host(interval: Interval, old: Record, new: Record) -> Interval:
    """Widen an interval if the two sides measured different states of their host."""
    changed = host_state.differs(old, new)
    return host_state.allowing_for_it(interval, old, new) if changed else interval


def _finding(pair: Pair, interval: Interval | None, margin: float) -> Finding:
    if not pair.timed:
        return Finding(pair, _untimed(pair))
    old, new = pair.timed
    finding = Finding(pair, Verdict.UNSURE, time_of(new) / time_of(old))
    if interval:
        finding = _with_interval(finding, interval, margin)
    if finding.verdict is Verdict.UNSURE:
        # A change that chance cannot explain is settled, however few or wild the rounds are.
        for worst in (one.including(_change(old, new), margin) for one in _worst_cases(old, new)):
            worst = _allowing_for_the_host(worst, old, new)
            if verdict_on(worst, margin) in CHANGED:
                return replace(_with_interval(finding, worst, margin), beyond_noise=True)
    return finding


def _with_interval(finding: Finding, interval: Interval, margin: float) -> Finding:
    verdict, ends = verdict_on(interval, margin), (as_ratio(interval.low), as_ratio(interval.high))
    judged = Finding(finding.pair, verdict, finding.ratio, ends)
    if verdict is not Verdict.UNSURE:
        return judged
    rounds = interval.rounds_to_settle
    return replace(judged, rounds_to_settle=rounds, within_drift=interval.within_drift)


def _worst_cases(old: Record, new: Record) -> Iterator[Interval]:
    yield inference.worst_case(old.medians, new.medians, WORST_SLOWDOWN_OF_A_MEDIAN)
    yield inference.worst_case(old.bests, new.bests, WORST_SLOWDOWN_OF_A_BEST)
    if old.one_process and new.one_process:
        yield by_best_samples(old, new)


def _untimed(pair: Pair) -> Verdict:
    """Return the verdict on a pair that lacks a time on one side or both."""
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

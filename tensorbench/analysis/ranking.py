"""Decides who is faster than whom. Every report words these decisions and makes none of its own.

Each rule is written once:

- A ratio is the quotient of two `ns_per_op`, or the geometric mean of several such (`speedup`).
- A backend that ran a problem in several ways is represented by its defaults, or else by its
  fastest way (`pairs.representative`).
- The fastest ties with all that it is not shown to beat, and wins if there is none (`_leaders`).
- The baseline is the one that the results name, or else the slowest backend (`baseline_of`).
- Ranks go by `ns_per_op`. Where the caller's wait points another way, that is said (`Reversal`).
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import NamedTuple, Self, TypeVar

from tensorbench.analysis import history
from tensorbench.analysis.inference import MAX_DRIFT
from tensorbench.analysis.pairs import representative, time_of
from tensorbench.analysis.speedup import LEAST_LEAD, Speedup, mean_ratio, speedup
from tensorbench.analysis.verdicts import CHANGED, Verdict
from tensorbench.api import CPU
from tensorbench.results import machines, merging
from tensorbench.results.outcomes import Round
from tensorbench.results.record import Record, Results, grouped, hinted

Item = TypeVar("Item")

BEST, TIE = "best", "tie"
ALL = "all"
"""The name of the row that holds every family."""

LEAST_HOST_LEAD = 0.2
"""A caller's wait counts as shorter by this much. It is a judgement: host times come from few
samples, which rivals do not take in turns.
"""

GPU_DRIFT = 0.03
"""The gaps between a call's kernels depend on its process, which moves ResNet-18 by this much."""


class Ranking:
    """The ranking of some results. Its parts are computed when they are first asked for."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.has_several_kinds = len({case.device_kind for case in results.cases} - {CPU}) > 1
        """Whether a device's number alone would not say which device it is."""

        self._is_one_run = merging.is_one_run(results)
        self._is_judged = results.settings.get("command") == "judge"
        self._machines = machines.labels(results.machines)
        self._as_one_machine = machines.are_one_cluster(results)

    def speedup(
        self, pairs: Sequence[tuple[Record, Record]], threshold: float | None = None
    ) -> Speedup:
        """Return how many times as fast the first case of each pair is as the second."""
        together = all((a.problem, a.machine) == (b.problem, b.machine) for a, b in pairs)
        drift = max(_drift(case) for pair in pairs for case in pair) if self._is_judged else 0.0
        return speedup(pairs, together and self._is_one_run, threshold, drift)

    def as_waited(self, case: Record) -> Record:
        """Return the case with the times that a caller waits, which on a GPU count the launch."""

        def waited(one: Round) -> Round:
            host_ns = hinted("host time", one.figures, self.results.metrics) or one.median_ns
            return replace(one, median_ns=host_ns, min_ns=one.min_ns * host_ns / one.median_ns)

        return replace(case, rounds=list(map(waited, case.rounds)))

    def is_held_up_by_host(self, case: Record, rival: Record) -> bool:
        """Return whether a case keeps up with a rival on the device, but its caller waits longer.

        Its launch must account for most of that. If not, another process has delayed its work.
        """
        own_wait, rivals_wait, own_launch, rivals_launch = figures = [
            hinted(hint, one.figures, self.results.metrics)
            for hint in ("host time", "launch time")
            for one in (case, rival)
        ]
        return (
            all(figures)
            and mean_ratio([(rival, case)]) <= 1 + LEAST_LEAD
            and own_wait > (1 + LEAST_HOST_LEAD) * rivals_wait
            and own_launch - rivals_launch > (own_wait - rivals_wait) / 2
        )

    def rank(self, cases: Iterable[Record]) -> "Contest":
        """Rank any cases, such as one problem's in every place. At least one must have a time."""
        return Contest(self, list(filter(competes, cases)))

    @cached_property
    def contests(self) -> list["Contest"]:
        """A contest for each problem that has several timed cases in one place on one machine."""
        rivals = grouped(filter(competes, self.results.cases), lambda c: (c.task, c.key.place))
        return [self.rank(cases) for cases in rivals.values() if len(cases) > 1]

    def contest_of(self, case: Record) -> "Contest | None":
        """Return the contest for this case's problem and place, if there is one."""
        return self._contests_by_task.get((case.task, case.key.place))

    def standing(self, case: Record) -> "Standing | None":
        """Return how a case did in its contest, or None if it has no time or no rival."""
        contest = self.contest_of(case)
        return contest.standing(case) if contest and competes(case) else None

    @cached_property
    def places(self) -> dict[str, "Group"]:
        """The contests between backends, by their place's name. A history gives its latest."""
        outdated = history.outdated(self.results)
        current = (
            contest
            for contest in self.contests
            if len(contest.by_backend) > 1
            and (contest.fastest.problem, contest.fastest.machine) not in outdated
        )
        by_place = grouped(current, lambda contest: self.place_name(contest.fastest))
        return {name: Group(self, contests) for name, contests in by_place.items()}

    def place_name(self, case: Record) -> str:
        """Name the threads or the device of a case, and its machine if that tells cases apart."""
        kind, _, device = place = case.key.place
        name = f"{kind}:{device}" if self.has_several_kinds and device is not None else str(place)
        return name if self._as_one_machine else f"{name} on {self._machines[case.machine]}"

    def swept_backends(self) -> list["SweptBackend"]:
        """Return the backends that met another with several cases, of which only one counts."""
        found: dict[tuple[str, bool], dict[str, None]] = {}
        for contest in (one for one in self.contests if len(one.by_backend) > 1):
            for case in contest.cases:
                if (chosen := contest.by_backend[str(case.backend)]) is not case:
                    axes = found.setdefault((str(case.backend), not chosen.key.variant), {})
                    axes.update(dict.fromkeys(axis for axis, _ in case.key.variant))
        return [SweptBackend(name, list(axes), default) for (name, default), axes in found.items()]

    @cached_property
    def _contests_by_task(self) -> dict[object, "Contest"]:
        return {(one.fastest.task, one.fastest.key.place): one for one in self.contests}


class SweptBackend(NamedTuple):
    """A backend that ran with several values of its own axes."""

    name: str
    axes: list[str]
    at_default: bool
    """Whether it counts at its defaults. If it did not run at those, it counts at its fastest."""


class Standing(NamedTuple):
    """How one case did in a contest."""

    ratio: float
    """Its time over the fastest case's."""

    mark: str | None
    """`BEST` for the winner, `TIE` if it shares first place, and None if it is shown to lose."""


@dataclass(frozen=True)
class Contest:
    """Timed cases that did the same work, and which of them is the fastest."""

    ranking: Ranking
    cases: Sequence[Record]
    """The cases, in the order in which they were given."""

    @cached_property
    def fastest_first(self) -> list[Record]:
        return sorted(self.cases, key=time_of)

    @property
    def fastest(self) -> Record:
        """The case with the shortest time, which need not be shown to be the fastest."""
        return self.fastest_first[0]

    @cached_property
    def leaders(self) -> list[Record]:
        """The winner alone, or else the cases that tie for first place, the fastest first."""
        return _leaders(self.fastest_first, lambda a, b: self.ranking.speedup([(a, b)]))

    @property
    def winner(self) -> Record | None:
        """The case that is shown to be faster than every other, or None for a tie."""
        return self.fastest if len(self.leaders) == 1 else None

    @property
    def lead(self) -> float:
        """How many times as fast the fastest case is as the next. There must be a next."""
        return mean_ratio([(self.fastest, self.fastest_first[1])])

    @cached_property
    def by_backend(self) -> dict[str, Record]:
        """The case that represents each backend."""
        ways = grouped(self.cases, lambda case: str(case.backend))
        return {backend: representative(cases) for backend, cases in ways.items()}

    def standing(self, case: Record) -> Standing:
        leads = (case.name, case.machine) in self._leaders_names
        mark = (BEST if self.winner else TIE) if leads else None
        return Standing(mean_ratio([(self.fastest, case)]), mark)

    @cached_property
    def _leaders_names(self) -> set[tuple[str, int]]:
        return {(case.name, case.machine) for case in self.leaders}


class Matchup(NamedTuple):
    """Two backends on the problems that both ran. `name` is the one with the shorter times."""

    name: str
    rival: str
    pairs: Sequence[tuple[Record, Record]]
    speedup: Speedup
    wins: int
    """The number of problems on which `name` is shown to be the faster."""

    ties: int
    """The number of problems on which neither is."""

    @property
    def is_tie(self) -> bool:
        return self.speedup.verdict != Verdict.FASTER


class Reversal(NamedTuple):
    """The problems on which `name` is no slower on the device, but `rival`'s caller waits less."""

    name: str
    rival: str
    problems: int
    among: int
    """The number of problems that both ran."""

    on_device: float
    """How many times as fast `name` is on the device, on those problems."""

    for_caller: float
    """How many times as fast `rival` is for its caller, on those problems."""


@dataclass(frozen=True)
class Group:
    """Contests whose ratios are averaged together: those of one place, or of a family there."""

    ranking: Ranking
    contests: Sequence[Contest]

    @cached_property
    def backends(self) -> Counter[str]:
        """The number of problems that each backend ran, in the order of the results."""
        return Counter(name for contest in self.contests for name in contest.by_backend)

    @cached_property
    def baseline(self) -> str:
        return baseline_of([contest.by_backend for contest in self.contests])

    @cached_property
    def leaders(self) -> list[str]:
        """The winner alone, or else the backends that tie for first place, the fastest first."""
        problems = [contest.by_backend for contest in self.contests]
        return _leaders(_fastest_first(problems), self.speedup)

    def families(self) -> dict[str, Self]:
        """Split it by family, and add `ALL` if there are several."""
        parts = by_family(self.contests, lambda contest: contest.fastest)
        return {name: type(self)(self.ranking, contests) for name, contests in parts.items()}

    def pairs(self, name: str, over: str | None) -> list[tuple[Record, Record]]:
        """Return both backends' cases of each problem. None is the fastest other backend there."""
        found = []
        for cases in self._problems_of.get(name, ()):
            names = cases if over is None else [over] if over in cases else []
            if rivals := [cases[other] for other in names if other != name]:
                found.append((cases[name], min(rivals, key=time_of)))
        return found

    @cached_property
    def _problems_of(self) -> dict[str, list[dict[str, Record]]]:
        """The cases of each problem that a backend ran, by that backend."""
        found = defaultdict(list)
        for contest in self.contests:
            for name in contest.by_backend:
                found[name].append(contest.by_backend)
        return found

    def speedup(self, name: str, over: str | None) -> Speedup | None:
        """Return how many times as fast one backend is as another, or None if they never met."""
        pairs = self.pairs(name, over)
        return self.ranking.speedup(pairs) if pairs else None

    def matchup(self, one: str, other: str) -> Matchup | None:
        """Compare two backends, or return None if they never met."""
        if not (pairs := self.pairs(one, other)):
            return None
        if mean_ratio(pairs) < 1:
            one, other, pairs = other, one, [(second, first) for first, second in pairs]
        each = [self.ranking.speedup([pair]).verdict for pair in pairs]
        wins, ties = each.count(Verdict.FASTER), sum(verdict not in CHANGED for verdict in each)
        return Matchup(one, other, pairs, self.ranking.speedup(pairs), wins, ties)

    def by_baseline(self) -> list[Self]:
        """Split off the problems that the baseline did not run, which get another baseline."""
        parts = grouped(self.contests, lambda contest: self.baseline in contest.by_backend)
        if False not in parts:
            return [self]
        own, rest = (type(self)(self.ranking, parts[ran]) for ran in (True, False))
        return [own, *rest.by_baseline()]

    def matchups(self) -> list[Matchup]:
        """Compare each backend with the baseline of the problems that it ran."""
        return [
            matchup
            for part in self.by_baseline()
            for name in part.backends
            if (matchup := part.matchup(name, part.baseline))
        ]

    def reversals(self) -> list[Reversal]:
        """Return where host times point another way, for the baseline or the fastest backend."""
        if all(contest.fastest.device_kind == CPU for contest in self.contests):
            return []
        both_ways = dict.fromkeys(
            names
            for one in (self.baseline, self.leaders[0])
            for other in self.backends
            for names in permutations(dict.fromkeys((one, other)), 2)
        )
        return [found for names in both_ways if (found := self._reversal(*names))]

    def _reversal(self, name: str, rival: str) -> Reversal | None:
        ranking, pairs = self.ranking, self.pairs(name, rival)
        if not (held_up := [pair for pair in pairs if ranking.is_held_up_by_host(*pair)]):
            return None
        waits = [(ranking.as_waited(other), ranking.as_waited(case)) for case, other in held_up]
        ratios = mean_ratio(held_up), mean_ratio(waits)
        return Reversal(name, rival, len(held_up), len(pairs), *ratios)


def _drift(case: Record) -> float:
    """Return how far a judged time may be from another process's, which its rounds cannot show."""
    if "waited_for_cores" in case.facts:
        return math.inf
    return MAX_DRIFT if case.device_kind == CPU else GPU_DRIFT


def competes(case: Record) -> bool:
    """Return whether a case takes part in rankings. One that anything could pass does not."""
    return bool(case.ns_per_op) and not case.unchecked


def baseline_of(problems: Sequence[Mapping[str, Record]]) -> str:
    """Choose the baseline among the names that each problem's cases go by.

    It is the one that the cases name, or else the slowest of those that ran the most problems.
    """
    for cases in problems:
        for name, case in cases.items():
            if name == case.baseline:
                return name
    ran = Counter(name for cases in problems for name in cases)
    return max(reversed(_fastest_first(problems)), key=ran.__getitem__)


def by_family(items: Sequence[Item], case_of: Callable[[Item], Record]) -> dict[str, list[Item]]:
    """Group items by their case's family, and add `ALL` if there are several."""
    families = grouped(items, lambda item: case_of(item).family or case_of(item).benchmark)
    return families | {ALL: list(items)} if len(families) > 1 else families


def _fastest_first(problems: Sequence[Mapping[str, Record]]) -> list[str]:
    """Order names by the geometric mean of their time over the fastest on each problem."""
    pairs = defaultdict(list)
    for cases in problems:
        fastest = min(cases.values(), key=time_of)
        for name, case in cases.items():
            pairs[name].append((fastest, case))
    return sorted(pairs, key=lambda name: mean_ratio(pairs[name]))


def _leaders(
    fastest_first: Sequence[Item], lead: Callable[[Item, Item], Speedup | None]
) -> list[Item]:
    """Return the fastest, and all that it is not shown to beat.

    One that never met the fastest is held against the next leader that it did meet.
    """
    leaders: list[Item] = []
    for item in fastest_first:
        found = next(filter(None, (lead(leader, item) for leader in leaders)), None)
        if not found or found.verdict != Verdict.FASTER:
            leaders.append(item)
    return leaders

"""Puts a ranking into words and tables: the best backends, the best values of an axis, a count."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

from tensorbench.analysis import tuning
from tensorbench.analysis.axes import named_axes
from tensorbench.analysis.inference import RISK
from tensorbench.analysis.ranking import BEST, TIE, Contest, Group, Matchup, Ranking, Reversal
from tensorbench.analysis.speedup import Speedup, mean_ratio
from tensorbench.analysis.verdicts import CHANGED, Verdict
from tensorbench.report.table import families, labels
from tensorbench.report.table.model import Cell, Column, Document, Line, Section, Table, lines
from tensorbench.report.text import counted, listed, ratio_text, tally
from tensorbench.report.units import Units
from tensorbench.results import machines
from tensorbench.results.record import Record, grouped

PARTLY = "*"
"""The mark of a backend that ran only some of a row's problems."""

MOST_NAMED = 3
"""A longer tie is counted and not listed, since more algorithms' names would not fit a line."""


def in_sentences(ranking: Ranking) -> list[Line]:
    """Return the summary for a pipe, where a further table could be taken for more cases."""
    tuned = (_tuning_sentence(choice, ranking) for choice in tuning.choices(ranking))
    count = status_tally(ranking.results.cases)
    return lines([*_matchup_sentences(ranking), *qualifications(ranking), *tuned, count])


def in_tables(ranking: Ranking, units: Units) -> Document:
    """Return the summary for a terminal. Two backends on one family still get a sentence."""
    parts = [(at, part) for at, group in ranking.places.items() for part in group.by_baseline()]
    tables, sentences = [], []
    if all(len(group.backends) == 2 and len(group.families()) == 1 for _, group in parts):
        sentences = _matchup_sentences(ranking)
    else:
        for place, group in parts:
            title = f"Speed-up over {_named(group.baseline, group)} at {place}"
            tables.append(_means(title, group, partial(_over_baseline, group)))
    choices = grouped(tuning.choices(ranking), lambda one: (one.best.benchmark, *one.axes))
    tables += [_best_values(own, ranking, units) for own in choices.values()]
    ending = [*lines([*sentences, *qualifications(ranking)]), *_count(ranking.results.cases)]
    return [tables, _legend(tables), ending]


def by_family(ranking: Ranking) -> Document:
    """Return what `--by-family` adds: a backend's speed-up over each other one, and its worst."""
    if not (backend := ranking.results.settings.get("by_family")):
        return []
    found: list[Section] = []
    for place, everything in ranking.places.items():
        if contests := [one for one in everything.contests if backend in one.by_backend]:
            group = Group(ranking, contests)
            name = _named(backend, group)
            title = f"Speed-up of {name} over each other backend at {place}"
            table = _means(title, group, partial(_over_others, backend, group))
            case, rival = min(group.pairs(backend, None), key=lambda pair: mean_ratio([pair]))
            worst = (
                f"At {place}, {name} does worst on {case.problem}, where it is "
                f"{ratio_text(mean_ratio([(case, rival)]))} as fast as "
                f"{_named(str(rival.backend), group)}."
            )
            found += [[table], _legend([table]), [Line(worst)]]
    return found or [[Line(f"No problem was timed on both {backend} and another backend.")]]


def matchup_words(matchup: Matchup) -> str:
    """Say how two backends compare, as a clause. Only the measurements can name a winner."""
    name, rival, pairs, found, wins, ties = matchup
    ratio = ratio_text(found.ratio)
    name = labels.with_math(name, (case for case, _ in pairs))
    rival = labels.with_math(rival, (case for _, case in pairs))
    average = f" on average over {len(pairs)} problems" if len(pairs) > 1 else ""
    if matchup.is_tie:
        one_round = min(len(case.rounds) for pair in pairs for case in pair) == 1
        doubt = "one round is too few to be sure" if one_round else "that is too close to call"
        words = f"{name} and {rival} {TIE}: {name} measured {ratio} as fast{average}, but {doubt}"
    else:
        words = f"{name} is {ratio} as fast as {rival}{average}"
        if len(pairs) > 1:
            words += f", and faster in {'all' if wins == len(pairs) else wins or 'none'} of them"
            words += f", with {ties} too close to call" if ties else ""
    if not (found.low and math.isfinite(found.high)):
        return words
    interval = f"{ratio_text(found.low)} to {ratio_text(found.high)}"
    return f"{words} ({1 - RISK:.0%} interval: {interval})"


def qualifications(ranking: Ranking) -> list[str]:
    """Return what the speed-ups leave out: callers' waits that disagree, and cases not counted."""
    reversals = [
        f"At {place}, {_reversal_words(reversal, group)}."
        for place, group in ranking.places.items()
        for reversal in group.reversals()
    ]
    return reversals + [
        f"Against other backends, {name} counts only at its "
        f"{'default' if at_default else 'fastest'} {listed(axes)}."
        for name, axes, at_default in ranking.swept_backends()
    ]


def winner_or_tie(leaders: Sequence[str]) -> str:
    """Return the winner's name, or those that tie for first place."""
    return leaders[0] if len(leaders) == 1 else f"{TIE}: {_some_of(leaders)}"


def status_tally(cases: Iterable[Record]) -> str:
    """Return a count of the cases by status, such as `3 cases: 2 ok, 1 wrong.`"""
    return tally(Counter(case.status for case in cases))


def _named(backend: str, group: Group) -> str:
    cases = (one.by_backend[backend] for one in group.contests if backend in one.by_backend)
    return labels.with_math(backend, cases)


def _reversal_words(reversal: Reversal, group: Group) -> str:
    name, rival, problems, among, on_device, for_caller = reversal
    name, rival = _named(name, group), _named(rival, group)
    where = f"on {problems} of {among} problems, " if among > 1 else ""
    return (
        f"{where}{name} measured {ratio_text(on_device)} as fast as {rival} on the GPU, but "
        f"{rival} {ratio_text(for_caller)} as fast for the caller, who also waits for the launches"
    )


def _some_of(names: Sequence[str]) -> str:
    if len(names) > MOST_NAMED:
        return f"{names[0]} and {len(names) - 1} others"
    return listed(names)


def _matchup_sentences(ranking: Ranking) -> list[str]:
    return [
        f"At {place}, {matchup_words(matchup)}."
        for place, group in ranking.places.items()
        for matchup in group.matchups()
    ]


def _tuning_sentence(choice: tuning.Choice, ranking: Ranking) -> str:
    axes, best, values, gain = choice
    hosts = machines.labels(ranking.results.machines)
    where = labels.full_name(best, named_axes([best]) - set(axes))
    where += f" on {hosts[best.machine]}" if len(hosts) > 1 else ""
    value = values[0] if len(values) == 1 else f"a {TIE} between {_some_of(values)}"
    if gain and gain.verdict == Verdict.FASTER:
        value += f" ({ratio_text(gain.ratio)} as fast as the default)"
    return f"At {where}, the best {'/'.join(axes)} is {value}."


def _means(title: str, place: Group, cells: Callable[[Group], Mapping[str, Cell]]) -> Table:
    """Return a table of the speed-ups in one place. `cells` gives those of one family."""

    def row(contests: Sequence[Contest]) -> dict[str, Cell]:
        return {"problems": Cell.number(len(contests), 1), **cells(Group(place.ranking, contests))}

    return families.table(place.contests, lambda one: one.fastest, row, title, "(geometric means)")


def _over_baseline(place: Group, family: Group) -> dict[str, Cell]:
    leaders = family.leaders
    partly = any(family.backends[name] < len(family.contests) for name in leaders)
    named = [_named(name, family) for name in leaders]
    cells = {"fastest": Cell(winner_or_tie(named), mark=PARTLY * partly)}
    for name in (name for name in place.backends if name != place.baseline):
        cell = _mean(family, name, place.baseline)
        cells[_heading(_named(name, place))] = cell._replace(
            style=BEST if leaders == [name] else ""
        )
    return cells


def _over_others(backend: str, place: Group, family: Group) -> dict[str, Cell]:
    others = (name for name in place.backends if name != backend)
    cells = {_heading(name): _mean(family, backend, name) for name in others}
    return cells | {"the best of them": _mean(family, backend, None)}


def _heading(backend: str) -> str:
    """Return a backend's name as a heading that is none of the table's own."""
    return f"{backend} (backend)" if backend in ("family", "problems", "fastest") else backend


def _mean(group: Group, name: str, over: str | None) -> Cell:
    return _speedup(group.speedup(name, over), len(group.pairs(name, over)) < len(group.contests))


def _speedup(found: Speedup | None, partly: bool = False) -> Cell:
    if found is None:
        return Cell()
    marks = [PARTLY * partly, TIE * (found.verdict not in CHANGED)]
    return Cell.ratio(found.ratio, mark=" ".join(filter(None, marks)))


def _legend(tables: Sequence[Table]) -> list[Line]:
    marks = (cell.mark for table in tables for row in table.rows for cell in row)
    partly = any(PARTLY in mark for mark in marks)
    return [Line(f"- {PARTLY}: it ran only some of these problems")] if partly else []


def _best_values(choices: Sequence[tuning.Choice], ranking: Ranking, units: Units) -> Table:
    cases, axes = [choice.best for choice in choices], choices[0].axes
    others, ran_on = named_axes(cases) - set(axes), ranking.results.machines
    heading, hosts = machines.heading(ran_on), machines.labels(ran_on)
    rows = [
        (
            labels.of_axes(case, others),
            labels.of_place(case),
            labels.of_machine(case, heading, hosts),
            labels.of_backend(case),
        )
        for case in cases
    ]
    columns, subtitle = labels.split(rows)
    columns += [
        Column.of_text("/".join(axes), (winner_or_tie(choice.values) for choice in choices)),
        Column(units.time_heading, [units.time(case.ns_per_op) for case in cases]),
        Column("over default", [_speedup(choice.gain) for choice in choices]),
    ]
    return Table(columns, f"Best {' and '.join(axes)} of {cases[0].benchmark}", subtitle)


def _count(cases: Sequence[Record]) -> Iterator[Line]:
    yield Line(status_tally(cases), "failed" if any(case.faulty for case in cases) else "bold")
    pending = sum(case.status == "pending" for case in cases)
    short = sum(case.unfinished for case in cases) - pending
    gaps = [f"{counted(pending, 'case')} did not run"] if pending else []
    gaps += [f"{short} had fewer rounds than planned"] if short else []
    if gaps:
        yield Line(f"The run ended early: {', and '.join(gaps)}.", "warning")

"""Puts the score of judged solutions into a table, and says what it leaves out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorbench.analysis.ranking import ALL, Ranking
from tensorbench.analysis.score import THRESHOLDS, Attempt, Score, Scoring
from tensorbench.report.table import labels
from tensorbench.report.table.model import Cell, Column, Document, Table, lines
from tensorbench.report.text import counted, share_text
from tensorbench.results import machines
from tensorbench.results.record import Record, Results, grouped

SOLUTION, FAMILY, MEAN = "solution", "family", "speed-up"

LEGEND = (
    "fast_p is the share of problems solved right and shown to be over p times as fast as the "
    "reference. The speed-up is a geometric mean over the right ones, in which a lead that is "
    "too close to call counts as 1."
)


def report(ranking: Ranking) -> Document:
    """Return the problems that are left out, the score, and the sentences that qualify it."""
    scoring = Scoring(ranking)
    poor, score = poor_problems(scoring), table(scoring, ranking.results)
    legend = [f"- {LEGEND}"] if score else []
    return [poor, score, lines(legend), lines(sentences(scoring))]


def table(scoring: Scoring, results: Results) -> list[Table]:
    """Return the table with a row for each entry and family, unless no solution counts."""
    if not scoring.attempts:
        return []
    rows = [
        {SOLUTION: Cell(name), FAMILY: Cell(family), **_cells(members)}
        for name, own in entries(scoring, results).items()
        for family, members in _families(own).items()
    ]
    found = Table.from_rows(rows, "Score")
    return [replace(found, columns=list(map(_described, found.columns)))]


def entries(scoring: Scoring, results: Results) -> dict[str, Sequence[Attempt]]:
    """Return the attempts of each solution's name, and then those of each author of several names.

    A name with only one attempt is left to its author's entry, since its case says as much.
    """
    hosts, is_one = machines.labels(results.machines), machines.are_one_cluster(results)

    def titled(name: str, attempts: Sequence[Attempt]) -> str:
        title = max((labels.with_math(name, [one.case]) for one in attempts), key=len)
        return title if is_one else f"{title} on {hosts[attempts[0].case.machine]}"

    found: dict[str, Sequence[Attempt]] = {}
    for attempts in grouped(scoring.attempts, lambda one: is_one or one.case.machine).values():
        by_author = grouped(attempts, lambda one: _fact(one.case, "author"))
        authors = {name: own for name, own in by_author.items() if name and _is_varied(own)}
        for name, own in grouped(attempts, lambda one: str(one.case.backend)).items():
            if len(own) > 1 or _fact(own[0].case, "author") not in authors:
                found[titled(name, own)] = own
        found |= {titled(f"all of {name}", own): own for name, own in authors.items()}
    return found


def _is_varied(attempts: Sequence[Attempt]) -> bool:
    """Return whether these have several names, and are not just rivals on one benchmark."""
    names, benchmarks = {a.case.backend for a in attempts}, {a.case.benchmark for a in attempts}
    return len(names) > 1 and len(benchmarks) > 1


def poor_problems(scoring: Scoring) -> list[Table]:
    """Return the table of the problems that no score counts, if there are any."""
    rows = [{"problem": Cell(one.problem), "why": Cell(_fault(one))} for one in scoring.poor]
    return [Table.from_rows(rows, "Problems that are left out")] if rows else []


def sentences(scoring: Scoring) -> list[str]:
    """Say what the score leaves out, and how often the format itself would decide otherwise."""
    return list(_sentences(scoring))


def _sentences(scoring: Scoring) -> Iterator[str]:
    total, poor = len(scoring.problems), len(scoring.poor)
    if poor or (total and not scoring.attempts):
        kinds = {
            "sound": total - poor,
            "no test": poor - scoring.not_run,
            "not run": scoring.not_run,
        }
        tally = ", ".join(f"{number:,} {kind}" for kind, number in kinds.items() if number)
        yield f"{counted(total, 'problem')}: {tally}."
    if scoring.on_poor:
        solutions = counted(scoring.on_poor, "solution")
        yield f"The score leaves out {solutions} of problems that are no test or were not run."
    if scoring.pending:
        yield f"The score leaves out {counted(scoring.pending, 'solution')} not yet judged."
    cases = [attempt.case for attempt in scoring.attempts]
    passed = sum(case.status == "wrong" and _fact(case, "format_accepts") is True for case in cases)
    refused = sum(case.checked and _fact(case, "format_accepts") is False for case in cases)
    differences = [f"pass {counted(passed, 'wrong solution')}"] if passed else []
    differences += [f"refuse {counted(refused, 'right solution')}"] if refused else []
    if differences:
        yield f"The format's own check would {' and '.join(differences)}."


def _fact(case: Record, name: str) -> object:
    return case.facts.get(name, [None])[-1]


def _fault(reference: Record) -> str:
    return reference.unchecked or f"its reference has no time: {reference.reason}"


def _families(attempts: Sequence[Attempt]) -> dict[str, Sequence[Attempt]]:
    """Split a name's attempts by family, as by KernelBench's levels, if it has several."""
    families = grouped(attempts, lambda one: one.case.family or one.case.benchmark)
    return {**families, ALL: attempts} if len(families) > 1 else {"": attempts}


def _cells(attempts: Sequence[Attempt]) -> dict[str, Cell]:
    score = Score(attempts)
    others = ", ".join(f"{number:,} {status}" for status, number in score.others.items())
    return {
        "problems": Cell.number(len({one.case.task for one in attempts}), 1),
        "right": _share(score.right),
        **{f"fast_{threshold:g}": _share(score.fast(threshold)) for threshold in THRESHOLDS},
        MEAN: Cell.ratio(score.mean),
        "not right": Cell(others),
    }


def _share(share: float) -> Cell:
    """Return a share's cell, which reads 100% only if it is all."""
    return Cell(share_text(share if share == 1 else min(share, 0.99)), share)


def _described(column: Column) -> Column:
    """Mark the labels, and let the columns that matter least give way on a narrow terminal."""
    is_essential = column.heading in (SOLUTION, FAMILY, "problems", "right", "fast_1", MEAN)
    return replace(column, label=column.heading in (SOLUTION, FAMILY), rank=int(not is_essential))

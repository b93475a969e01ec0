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
    """Return the table with a row for each solution's name, unless no solution counts."""
    if not scoring.attempts:
        return []
    hosts, is_one = machines.labels(results.machines), machines.are_one_cluster(results)

    def name_of(attempt: Attempt) -> str:
        name = labels.with_math(str(attempt.case.backend), [attempt.case])
        return name if is_one else f"{name} on {hosts[attempt.case.machine]}"

    def identity(attempt: Attempt) -> object:
        return attempt.case.backend, is_one or attempt.case.machine

    rows = [
        {SOLUTION: Cell(max(map(name_of, own), key=len)), FAMILY: Cell(family), **_cells(members)}
        for own in grouped(scoring.attempts, identity).values()
        for family, members in _families(own).items()
    ]
    found = Table.from_rows(rows, "Score")
    return [replace(found, columns=list(map(_described, found.columns)))]


def poor_problems(scoring: Scoring) -> list[Table]:
    """Return the table of the problems that no score counts, if there are any."""
    rows = [{"problem": Cell(one.problem), "why": Cell(_fault(one))} for one in scoring.poor]
    return [Table.from_rows(rows, "Problems that are no test")] if rows else []


def sentences(scoring: Scoring) -> list[str]:
    """Say what the score leaves out, and how often the format itself would decide otherwise."""
    return list(_sentences(scoring))


def _sentences(scoring: Scoring) -> Iterator[str]:
    poor, problems = len(scoring.poor), counted(len(scoring.problems), "problem")
    if scoring.on_poor:
        yield (
            f"The score leaves out {counted(scoring.on_poor, 'solution')} of problems that are no "
            f"test, as {poor:,} of {problems} {'is' if poor == 1 else 'are'}."
        )
    elif poor or (scoring.problems and not scoring.attempts):
        sound = len(scoring.problems) - poor
        yield f"{sound:,} of {problems} {'is a sound test' if sound == 1 else 'are sound tests'}."
    if scoring.pending:
        yield f"The score leaves out {counted(scoring.pending, 'solution')} not yet judged."
    cases = [attempt.case for attempt in scoring.attempts]
    passed = sum(case.status == "wrong" and _format_accepts(case) is True for case in cases)
    refused = sum(case.checked and _format_accepts(case) is False for case in cases)
    differences = [f"pass {counted(passed, 'wrong solution')}"] if passed else []
    differences += [f"refuse {counted(refused, 'right solution')}"] if refused else []
    if differences:
        yield f"The format's own check would {' and '.join(differences)}."


def _format_accepts(case: Record) -> object:
    return case.facts.get("format_accepts", [None])[-1]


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
        "problems": Cell.number(len(attempts), 1),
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

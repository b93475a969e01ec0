"""Shows the score of judged solutions, and the problems that it leaves out."""

from functools import partial

from tensorbench.analysis.score import Score, Scoring, is_judged
from tensorbench.report.page.rows import Rows
from tensorbench.report.page.section import Section
from tensorbench.report.table import score
from tensorbench.report.text import counted, ratio_text

WANTED = "Judge solutions, with tensorbench judge."

titled = partial(Section, "score", "Score")


def section(rows: Rows) -> Section:
    if not is_judged(rows.results):
        return titled(WANTED)
    scoring = Scoring(rows.ranking)
    tables = [*score.table(scoring, rows.results), *score.poor_problems(scoring)]
    finding = " ".join([*_overall(scoring), *score.sentences(scoring)])
    return titled(score.LEGEND if tables else WANTED, tables=tables, finding=finding)


def _overall(scoring: Scoring) -> list[str]:
    if not (total := len(scoring.attempts)):
        return []
    whole = Score(scoring.attempts)
    right, faster = round(whole.right * total), round(whole.fast(1) * total)
    mean = f" Their mean speed-up is {ratio_text(whole.mean)}." if whole.mean else ""
    return [
        f"Of {counted(total, 'solution')}, {right:,} {'is' if right == 1 else 'are'} right, "
        f"and {faster:,} of those shown to be faster than the reference.{mean}"
    ]

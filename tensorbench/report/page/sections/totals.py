"""Each backend's time for a whole, such as the model of a trace."""

from collections.abc import Sequence
from functools import partial

from tensorbench.analysis.ranking import Ranking
from tensorbench.analysis.totals import Total, by_whole
from tensorbench.api import NANO, duration
from tensorbench.report.page.section import Section, explained
from tensorbench.report.table.model import Cell, Table
from tensorbench.report.text import counted, listed
from tensorbench.results.record import Results

MAX_FINDINGS, MAX_NAMED = 2, 3
TEXT = (
    "Each problem's time, times its calls, added up. Totals are comparable only if they cover the "
    "same problems. A GPU's is its own time, without launches or transfers."
)
WANTED = "Time a model's shapes, with --trace FILE."
TERMS = {
    "problems": "How many of the selected ones this backend timed.",
    "not covered": "The share of the whole's own time that is not in these calls.",
}

titled = partial(Section, "totals", "Totals")


def section(results: Results) -> Section:
    wholes = {
        whole: sorted(totals, key=lambda total: (-len(total.cases), total.ns))
        for whole, totals in by_whole(Ranking(results)).items()
        if totals
    }
    if not wholes:
        return titled(WANTED)
    table = Table.from_rows([_cells(whole, total) for whole in wholes for total in wholes[whole]])
    findings = [_finding(whole, totals) for whole, totals in wholes.items()]
    return titled(TEXT, table=explained(table, TERMS), finding=" ".join(findings[:MAX_FINDINGS]))


def _cells(whole: str, total: Total) -> dict[str, Cell]:
    share = total.not_covered
    return {
        "backend": Cell(total.name),
        "total of": Cell(whole),
        "problems": Cell(f"{len(total.cases)} of {total.problems}", len(total.cases)),
        "calls": Cell.number(total.calls, 1),
        "time": Cell(duration(total.ns * NANO, 4), total.ns),
        "not covered": Cell("" if share is None else f"{share:.1%}", share),
    }


def _finding(whole: str, totals: Sequence[Total]) -> str:
    """Only totals of every problem are set side by side, since fewer problems take less time."""
    problems = counted(totals[0].problems, "problem")
    complete = [total for total in totals if len(total.cases) == total.problems]
    if not complete:
        return f"No backend timed all of {whole} ({problems})."
    times = [f"{duration(total.ns * NANO, 4)} on {total.name}" for total in complete[:MAX_NAMED]]
    return f"The total of {whole} ({problems}) is {listed(times)}."

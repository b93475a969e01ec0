"""Shows each backend's time for a whole, such as the model of a trace."""

from collections.abc import Sequence
from functools import partial

from tensorbench.analysis.totals import Total, by_whole
from tensorbench.api import NANO, duration
from tensorbench.report.page.rows import Rows
from tensorbench.report.page.section import Section
from tensorbench.report.table import totals as totals_table
from tensorbench.report.text import counted, listed, share_text
from tensorbench.report.units import TIME_DIGITS

TEXT = (
    "A total adds up each problem's time, multiplied by its number of calls. Totals are comparable "
    "only if they cover the same problems. A GPU's is its own time, without launches or transfers."
)
WANTED = "Time a model's shapes, with --trace FILE."

# These limits keep the finding to a few lines.
MAX_FINDINGS = 2
MAX_NAMED = 3

titled = partial(Section, "totals", "Totals")


def section(rows: Rows) -> Section:
    wholes = {
        whole: sorted(totals, key=lambda total: (-len(total.cases), total.ns))
        for whole, totals in by_whole(rows.ranking).items()
        if totals
    }
    if not wholes:
        return titled(WANTED)
    tables = [totals_table.table(whole, totals) for whole, totals in wholes.items()]
    findings = [_finding(whole, totals) for whole, totals in wholes.items()]
    left_out = [text for whole in wholes.items() for text in totals_table.differences(*whole)]
    return titled(TEXT, tables=tables, left_out=left_out, finding=" ".join(findings[:MAX_FINDINGS]))


def _finding(whole: str, totals: Sequence[Total]) -> str:
    """Give the totals that cover every problem, since fewer problems take less time."""
    problems = counted(totals[0].problems, "problem")
    complete = [total for total in totals if len(total.cases) == total.problems]
    if not complete:
        return f"No backend timed all of {whole} ({problems})."
    times = [f"{duration(t.ns * NANO, TIME_DIGITS)} on {t.name}" for t in complete[:MAX_NAMED]]
    finding = f"The total of {whole} ({problems}) is {listed(times)}."
    if rest := round(complete[0].not_covered or 0, 3):  # To the table's digits.
        finding += f" That leaves out {share_text(rest)} of the recorded time."
    return " ".join([finding, *totals_table.differences(whole, complete[:MAX_NAMED])])

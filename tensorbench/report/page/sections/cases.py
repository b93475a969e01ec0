"""Shows every case in one table, which has the terminal's columns."""

from functools import partial

from tensorbench.report.page.rows import Rows
from tensorbench.report.page.section import UNITS, Section
from tensorbench.report.table.cases import with_remarks

TEXT = "Click a heading to sort by it. The filter looks for words, and for whole numbers in names."
WANTED = "There are none."

titled = partial(Section, "cases", "All cases")


def section(rows: Rows) -> Section:
    return titled(TEXT, tables=[with_remarks(rows.results, UNITS)]) if rows.all else titled(WANTED)

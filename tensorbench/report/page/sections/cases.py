"""Shows every case in one table, with the terminal's columns, and then any tables of a device."""

from functools import partial

from tensorbench.report.page.rows import Rows
from tensorbench.report.page.section import UNITS, Section
from tensorbench.report.table import device_tables, kernels
from tensorbench.report.table.cases import with_remarks

TEXT = "Click a heading to sort by it. The filter looks for words, and for whole numbers in names."
WANTED = "There are none."

titled = partial(Section, "cases", "All cases")


def section(rows: Rows) -> Section:
    if not rows.all:
        return titled(WANTED)
    of_devices = [
        *device_tables.of_cases(rows.results, UNITS),
        *kernels.of_cases(rows.results, UNITS),
    ]
    return titled(TEXT, tables=[with_remarks(rows.results, UNITS), *of_devices])

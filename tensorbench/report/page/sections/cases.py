"""Every case, in one table."""

from collections.abc import Sequence
from functools import partial

from tensorbench.report.page.rows import Row
from tensorbench.report.page.section import Section
from tensorbench.report.table import cases
from tensorbench.report.units import Units
from tensorbench.results.record import Results

TEXT = "A heading sorts by its column. The filter looks for words, and for whole numbers in names."
WANTED = "There are none."

titled = partial(Section, "cases", "All cases")


def section(rows: Sequence[Row], results: Results) -> Section:
    return (
        titled(TEXT, table=cases.with_remarks(results, Units(grouped=True)))
        if rows
        else titled(WANTED)
    )

"""Each module here answers one question of the page, as plain data. None of them draws."""

from dataclasses import replace

from tensorbench.report.page.rows import Rows
from tensorbench.report.page.section import Section
from tensorbench.report.page.sections import (
    algorithms,
    cases,
    crossover,
    failures,
    history,
    machines,
    roofline,
    scaling,
    score,
    speed_up,
    sweep,
    throughput,
    totals,
    winners,
)

IN_ORDER = (
    score,
    history,
    totals,
    sweep,
    throughput,
    winners,
    machines,
    speed_up,
    crossover,
    scaling,
    roofline,
    algorithms,
    failures,
    cases,
)

MAX_CHARTS = 60
"""A section has at most this many figures, so that a large run's page stays quick to open."""


def build(rows: Rows) -> list[Section]:
    """Return all the sections in the page's order, including those that are empty."""
    return [_limited(module.section(rows)) for module in IN_ORDER]


def _limited(section: Section) -> Section:
    charts = section.charts
    if len(charts) <= MAX_CHARTS:
        return section
    remark = (
        f"Only the first {MAX_CHARTS} of {len(charts)} figures are drawn; the next would be "
        f"“{charts[MAX_CHARTS].title}”. The table of all cases has every row."
    )
    return replace(section, charts=charts[:MAX_CHARTS], left_out=(*section.left_out, remark))

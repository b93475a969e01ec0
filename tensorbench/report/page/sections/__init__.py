"""One module for each question that the page answers. None of them draws."""

from collections.abc import Sequence
from dataclasses import replace

from tensorbench.analysis.history import outdated
from tensorbench.report.page.rows import Row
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
    speed_up,
    sweep,
    throughput,
    totals,
    winners,
)
from tensorbench.results.record import Results, grouped

MAX_CHARTS = 60


def build(rows: Sequence[Row], results: Results) -> list[Section]:
    """In the page's order."""
    timed = _latest_timed(rows, results)
    sections = [
        history.section(rows, results),
        totals.section(results),
        sweep.section(timed, results),
        throughput.section(timed, results),
        winners.section(timed, results),
        machines.section(timed, results),
        speed_up.section(timed, results),
        crossover.section(timed, results),
        scaling.section(timed, results),
        roofline.section(timed, results),
        algorithms.section(timed, results),
        failures.section(rows, results),
        cases.section(rows, results),
    ]
    return list(map(_limited, sections))


def _latest_timed(rows: Sequence[Row], results: Results) -> list[Row]:
    """By operation, so that the figures of several machines stand side by side."""
    old = outdated(results)
    operations = grouped(rows, lambda row: row.operation).values()
    timed = (row for own in operations for row in own if row.ns)
    return [row for row in timed if (row.record.problem, row.record.machine) not in old]


def _limited(section: Section) -> Section:
    charts = section.charts
    if len(charts) <= MAX_CHARTS:
        return section
    remark = (
        f"Only the first {MAX_CHARTS} of {len(charts)} figures are drawn; the next would be "
        f"“{charts[MAX_CHARTS].title}”. The table of all cases has every row."
    )
    return replace(section, charts=charts[:MAX_CHARTS], left_out=(*section.left_out, remark))

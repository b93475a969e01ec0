"""The columns of the table of cases. Markdown, the terminal, live rows and the page all use them.

A new column is one `CaseColumn` here, or one `Metric` of a device or a plugin.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum, auto
from functools import partial
from typing import NamedTuple

from tensorbench.analysis.ranking import TIE, Ranking
from tensorbench.api import Metric
from tensorbench.report.table import changes
from tensorbench.report.table.model import Cell, Column
from tensorbench.report.text import share_text, single_spaced
from tensorbench.report.units import RATE_DIGITS, Units
from tensorbench.results.record import Record, Results

TIE_MEANS = "the measurements do not show which is faster"


class Rank(IntEnum):
    """The order in which columns get room on a terminal."""

    ESSENTIAL = 0
    ERROR = auto()
    NOISE = auto()
    FIGURE = auto()
    RATE = auto()
    ITERATIONS = auto()


class CaseColumn(NamedTuple):
    """How to make one column from any cases."""

    heading: str
    cell: Callable[[Record], Cell]
    meaning: str = ""
    rank: Rank = Rank.ESSENTIAL
    axis: str | None = None
    """The axis whose value the cells spell out, as an algorithm's name does."""

    def of(self, cases: Iterable[Record | None]) -> Column:
        """Return the column of these cases. None gets an empty cell."""
        cells = [self.cell(case) if case else Cell() for case in cases]
        return Column(self.heading, cells, rank=self.rank, meaning=self.meaning)


class Basic(NamedTuple):
    """The columns that every Markdown table has, in its order."""

    iterations: CaseColumn
    time: CaseColumn
    bandwidth: CaseColumn
    gflops: CaseColumn
    noise: CaseColumn


def basic(units: Units) -> Basic:
    def time(case: Record) -> Cell:
        timed = case.status == "ok"
        return units.time(case.ns_per_op) if timed else Cell(case.status, style=case.status)

    return Basic(
        CaseColumn(
            "iterations",
            lambda case: units.number(case.iterations if case.status == "ok" else None),
            "The number of timed calls, over all rounds.",
            Rank.ITERATIONS,
        ),
        CaseColumn(
            units.time_heading,
            time,
            "The time of one call: the median of the rounds' medians, or for tb.timeit their "
            "trimmed mean. On a GPU it is the GPU's own time from a cold cache, without the "
            "launch.",
        ),
        CaseColumn(
            units.bandwidth_heading,
            lambda case: units.number(units.bandwidth_value(case), RATE_DIGITS),
            "The bytes that the problem has to move, divided by the time.",
            Rank.RATE,
        ),
        CaseColumn(
            "GFLOP/s",
            lambda case: units.number(case.gflops_per_second, RATE_DIGITS),
            "Billions of floating-point operations per second.",
            Rank.RATE,
        ),
        CaseColumn(
            "noise",
            lambda case: _noise(case.noise),
            "The standard deviation of all samples, as a share of their mean.",
            Rank.NOISE,
        ),
    )


def of_figures(metrics: Iterable[Metric], units: Units) -> list[CaseColumn]:
    """Return a column for each number that a device may measure besides the time."""

    def cell(metric: Metric, case: Record) -> Cell:
        return units.amount(case.figures.get(metric.name), metric.unit)

    return [
        CaseColumn(units.heading(metric), partial(cell, metric), metric.meaning, Rank.FIGURE)
        for metric in metrics
        if metric.title
    ]


def further(results: Results, findings: changes.Findings, units: Units) -> list[CaseColumn]:
    """Return the columns that a table has only if some row has something in them."""
    metrics = metric_columns(results)
    return [
        CaseColumn(
            "change",
            lambda case: Cell(changes.wording(findings.get((case.name, case.machine)))),
            "How the time changed since the case last ran.",
        ),
        *of_figures(metrics, units),
        CaseColumn(
            "roofline",
            _roofline,
            "The share of the measured ceiling, and whether memory or compute sets that ceiling.",
        ),
        *(CaseColumn(m.heading, partial(_note, m), m.meaning, axis=m.axis) for m in metrics),
    ]


ERROR = CaseColumn(
    "error",
    lambda case: Cell() if case.error is None else Cell(f"{case.error:.1e}", case.error),
    "The largest error, divided by the largest value of the reference.",
    Rank.ERROR,
)
"""Only some tables have this column: see `Cases.columns_for`."""


def against_best(ranking: Ranking) -> CaseColumn:
    def cell(case: Record) -> Cell:
        if not (standing := ranking.standing(case)):
            return Cell()
        ratio, mark = standing
        return Cell(mark, 1, mark) if mark else Cell.ratio(ratio)

    return CaseColumn(
        "vs best",
        cell,
        "How many times as long it took as the fastest case of the same problem, on as many "
        f"threads or on the same GPU. “{TIE}” means that {TIE_MEANS}.",
    )


def metric_columns(results: Results) -> Sequence[Metric]:
    """Return the metrics that have a title, and that some case has a value for."""
    names = {name for case in results.cases for name in (*case.figures, *case.notes)}
    return [metric for metric in results.metrics if metric.title and metric.name in names]


def _noise(noise: float | None) -> Cell:
    return Cell() if noise is None else Cell(f"{noise:.{1 if noise < 0.9995 else 0}%}", noise)


def _roofline(case: Record) -> Cell:
    share = case.roofline
    return Cell(f"{share_text(share)} {case.bound_by}", share) if share else Cell()


def _note(metric: Metric, case: Record) -> Cell:
    return Cell(single_spaced(case.notes.get(metric.name, "")))

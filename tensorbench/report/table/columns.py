"""What the table says of a case: its figures and its remarks, in Markdown and on a terminal."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import IntEnum, auto
from functools import partial
from itertools import groupby
from typing import NamedTuple

from tensorbench.api import Metric
from tensorbench.report import changes
from tensorbench.report.units import Units
from tensorbench.results.record import Record, Results, grouped, hinted

GFLOPS = "GFLOP/s"


class Rank(IntEnum):
    """The order in which columns get room on a terminal."""

    ESSENTIAL = 0
    ERROR = auto()
    NOISE = auto()
    BATCH_TIME = auto()
    RATE = auto()
    HOST_TIME = auto()
    ITERATIONS = auto()


class Figure(NamedTuple):
    heading: str
    cell: Callable[[Record], str]
    rank: Rank = Rank.ESSENTIAL
    axis: str | None = None
    """The axis whose value it spells out, as an algorithm's name does."""


def basic(units: Units) -> list[Figure]:
    """Every table has these. A case without a time shows its status in that place."""

    def time(record: Record) -> str:
        return units.time(record.ns_per_op) if record.status == "ok" else record.status

    def iterations(record: Record) -> str:
        return units.number(record.iterations) if record.status == "ok" else ""

    return [
        Figure("iterations", iterations, Rank.ITERATIONS),
        Figure(units.time_heading, time),
        Figure(units.bandwidth_heading, lambda r: units.bandwidth(r.mib_per_second), Rank.RATE),
        Figure(GFLOPS, lambda r: units.number(r.gflops_per_second, 3), Rank.RATE),
        Figure("noise", noise_text, Rank.NOISE),
    ]


def further(results: Results, findings: changes.Findings, units: Units) -> Iterator[Figure]:
    """Each is shown if any row has something in it."""
    yield Figure("change", lambda r: changes.wording(findings.get((r.name, r.machine))))
    metrics = metric_columns(results)
    for metric in metrics:
        ranks = {"batch time": Rank.BATCH_TIME, "host time": Rank.HOST_TIME}
        rank = ranks.get(metric.hint or "", Rank.ESSENTIAL)
        heading = metric.title if units.auto and metric.unit == "ns" else metric.heading
        yield Figure(heading, partial(_measured, metric, units), rank)
    yield Figure("roofline", roofline_text)
    for metric in metrics:
        yield Figure(metric.heading, partial(_noted, metric), axis=metric.axis)
    if shows_error(results.cases, results):
        yield Figure("error", lambda r: "" if r.error is None else f"{r.error:.1e}", Rank.ERROR)


def shows_error(records: Sequence[Record], results: Results) -> bool:
    """Algorithms and users' functions may buy speed with accuracy."""
    return _names_algorithms(records, results) or any(record.one_process for record in records)


def metric_columns(results: Results) -> list[Metric]:
    names = {name for record in results.cases for name in (*record.figures, *record.notes)}
    return [metric for metric in results.metrics if metric.title and metric.name in names]


def noise_text(record: Record) -> str:
    noise = record.noise
    return "" if noise is None else f"{noise:.{1 if noise < 0.9995 else 0}%}"


def roofline_text(record: Record) -> str:
    return f"{record.roofline:.0%} {record.bound_by}" if record.roofline else ""


def _measured(metric: Metric, units: Units, record: Record) -> str:
    value = record.figures.get(metric.name)
    return units.time(value) if metric.unit == "ns" else units.number(value, 4)


def _noted(metric: Metric, record: Record) -> str:
    return " ".join(record.notes.get(metric.name, "").split())


def in_order(results: Results, findings: changes.Findings) -> list[Record]:
    """As planned, but with a case's revisions together, and the fastest algorithms first."""
    if findings:
        return [r for own in grouped(results.cases, lambda r: r.name).values() for r in own]
    ordered: list[Record] = []
    runs = groupby(results.cases, lambda r: (r.problem, r.machine, r.backend, r.key.place))
    for _, variants in runs:
        rows = list(variants)
        if _names_algorithms(rows, results):
            rows.sort(key=lambda record: record.ns_per_op or math.inf)
        ordered += rows
    return ordered


def _names_algorithms(records: Sequence[Record], results: Results) -> bool:
    return any(hinted("algorithm", r.notes, results.metrics) is not None for r in records)


class Remarks:
    """A note that every timed row of a backend has is said once, and marks no row."""

    def __init__(self, results: Results) -> None:
        self._in_columns = [metric.name for metric in results.metrics if metric.title]
        self._common: dict[str | None, dict[str, str]] = {}
        timed = (record for record in results.cases if record.status == "ok")
        for backend, (first, *rest) in grouped(timed, lambda record: record.backend).items():
            self._common[backend] = {
                key: text
                for key, text in first.notes.items()
                if key not in self._in_columns and all(r.notes.get(key) == text for r in rest)
            }

    def of(self, record: Record) -> list[str]:
        if record.status != "ok":
            return [record.reason] if record.reason else []
        said_elsewhere = [*self._common[record.backend], *self._in_columns]
        own = {key: text for key, text in record.notes.items() if key not in said_elsewhere}
        return [*filter(None, record.warnings), *_spelled(own)]

    def of_backends(self) -> list[str]:
        common = self._common.items()
        return [f"- {name}: {'; '.join(_spelled(notes))}" for name, notes in common if notes]


def _spelled(notes: Mapping[str, str]) -> list[str]:
    return [" ".join(f"{key}: {value}".split()) for key, value in notes.items()]

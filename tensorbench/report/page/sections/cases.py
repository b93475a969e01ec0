"""Every case, in one table."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tensorbench.analysis import history
from tensorbench.api import Metric
from tensorbench.report import changes, standings
from tensorbench.report.page.rows import Row
from tensorbench.report.page.section import Section, explained
from tensorbench.report.plot.quantities import BANDWIDTH
from tensorbench.report.standings import DOUBT, DOUBT_MEANS
from tensorbench.report.table.columns import metric_columns, noise_text, roofline_text
from tensorbench.report.table.model import Cell, Table
from tensorbench.results import machines, merging
from tensorbench.results.record import Results, grouped

TEXT = "A heading sorts by its column. The filter looks for words, and for whole numbers in names."
WANTED = "There are none."
TERMS = {
    "ns/op": "The time of one call: the median of the rounds' medians. On a GPU, its own time "
    "from a cold cache, without the launch.",
    "GiB/s": "The bytes that the problem has to move, over that time. A GiB is 2³⁰ bytes.",
    "noise": "The relative standard deviation of all samples.",
    "roofline": "Its share of the measured ceiling, and whether memory or compute sets that.",
    "vs best": "Its time over the best backend's, on as many threads or on the same GPU. "
    f"With “{DOUBT}”, {DOUBT_MEANS}.",
}
HINTED_TERMS = {
    "host time": "What the caller waits for one cold call, launch and synchronisation included.",
    "batch time": "The time of each of many launches back to back, from a warm cache.",
}

titled = partial(Section, "cases", "All cases")


def section(rows: Sequence[Row], results: Results) -> Section:
    if not rows:
        return titled(WANTED)
    columns, vs_best = metric_columns(results), _against_best(results)
    node, findings = machines.heading(results.machines), history.findings(results)
    if findings:  # A case's revisions stand together.
        rows = [row for own in grouped(rows, lambda row: row.record.name).values() for row in own]
    cells = []
    for row in rows:
        key = row.record.name, row.record.machine
        change = Cell(changes.wording(findings.get(key)))
        first = {"name": Cell(row.record.name), node: Cell(row.node), "change": change}
        cells.append(first | _cells(row, vs_best.get(key, Cell("")), columns))
    table = Table.from_rows(cells)
    known = TERMS | {m.heading: HINTED_TERMS[m.hint] for m in columns if m.hint in HINTED_TERMS}
    return titled(TEXT, table=explained(table, known))


def _against_best(results: Results) -> dict[tuple[str, int], Cell]:
    rivals = standings.rivals_among(results.cases)
    behind = standings.behind_best(rivals)
    doubted = standings.doubted(rivals, merging.is_one_run(results))
    return {
        key: Cell(mark, behind[key], mark=DOUBT if key in doubted else "")
        for key, mark in standings.marks(rivals).items()
    }


def _cells(row: Row, vs_best: Cell, columns: Sequence[Metric]) -> dict[str, Cell]:
    record = row.record
    bandwidth = BANDWIDTH.point(0, record).value if row.ns and record.bytes else None
    in_columns = {metric.name for metric in columns}
    other_notes = {name: v for name, v in record.note_values.items() if name not in in_columns}
    return {
        "status": Cell(record.status),
        "ns/op": Cell.number(record.ns_per_op),
        "GiB/s": Cell.number(bandwidth, 3),
        "GFLOP/s": Cell.number(record.gflops_per_second, 3),
        "noise": Cell(noise_text(record), record.noise),
        "rounds": Cell.number(len(record.rounds) or None, 1),
        **{metric.heading: _metric(row, metric) for metric in columns},
        "roofline": Cell(roofline_text(record), record.roofline),
        "vs best": vs_best,
        "remarks": Cell(replace(record, note_values=other_notes).remarks),
    }


def _metric(row: Row, metric: Metric) -> Cell:
    figure = Cell.number(row.record.figures.get(metric.name))
    return Cell(row.record.notes.get(metric.name) or figure.text, figure.value)

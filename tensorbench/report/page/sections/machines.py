"""Which machine to buy: each one's best, side by side."""

from collections.abc import Sequence
from functools import partial

from tensorbench.report.page.content import Section
from tensorbench.report.page.rows import Row, fastest, grouped
from tensorbench.report.page.series import dot_charts

MOST_CHARTS = 6
TEXT = (
    "Each machine's fastest CPU case and fastest GPU case, at the largest size of each operation "
    "that more than one machine ran. Further right is faster. Colour is the backend and shape is "
    "the machine. Each dot is one machine's own measurement; none are pooled."
)
WANTED = "Run the same problems on another machine, and give both files to tensorbench report."

titled = partial(Section, "machines", "Machines side by side")


def section(rows: Sequence[Row]) -> Section:
    best: list[Row] = []
    for operation in grouped(rows, lambda row: row.operation).values():
        by_size = grouped(operation, lambda row: row.size or 0)
        shared = [size for size, own in by_size.items() if len({row.machine for row in own}) > 1]
        if shared:
            processors = grouped(by_size[max(shared)], lambda row: (row.machine, row.on_gpu))
            best += map(fastest, processors.values())
    charts = list(dot_charts("The best of each machine", best, lambda row: row.problem))
    return titled(TEXT if charts else WANTED, charts).at_most(MOST_CHARTS)

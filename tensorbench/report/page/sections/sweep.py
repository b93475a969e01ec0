"""Shows throughput against the axis of `--x`, or else against one swept in place of the size."""

from collections.abc import Sequence
from dataclasses import replace

from tensorbench.report.page.rows import Row, Rows
from tensorbench.report.page.section import Section
from tensorbench.report.plot.against import plots_against
from tensorbench.report.plot.axes import are_numbers, swept
from tensorbench.report.plot.model import MAX_SERIES, batches
from tensorbench.report.plot.quantities import rate_of
from tensorbench.report.text import joined
from tensorbench.results.record import grouped

TEXT = (
    "Higher is faster, and a bar is the spread. A backend without this axis is a level line. "
    "tensorbench report --x AXIS chooses another axis."
)
WANTED = "Sweep an axis, as with -a dtype=float16,float32, and name it: report --x dtype."


def section(rows: Rows) -> Section:
    x = rows.results.settings.get("x") or _default_axis(rows.timed)
    charts = [
        replace(plot, title=joined(plot.title, machine), series=batch)
        for machine, own in grouped(rows.timed, lambda row: row.machine).items()
        for plot in plots_against(x, [row.record for row in own], rate_of)
        if len(plot.x_values) > 1
        for batch in batches(plot.series, MAX_SERIES)
    ]
    if not charts:
        return Section("sweep", "Against another axis", WANTED)
    return Section("sweep", f"Against {x}", TEXT, charts)


def _default_axis(rows: Sequence[Row]) -> str:
    """Return a swept numeric axis if no size is swept. Threads have a section of their own."""
    if any(row.size for row in rows):
        return ""
    records = [row.record for row in rows]
    for x in swept(records):
        values = [record.axes[x] for record in records if x in record.axes]
        if values and are_numbers(values):
            return x
    return ""

"""How amounts are shown: in Eigen's units, or with `--units auto` in those that suit each."""

from dataclasses import dataclass

from tensorbench.api import MIB, NANO, Metric, binary_size
from tensorbench.api.units import scaled_time
from tensorbench.report.table.model import Cell
from tensorbench.report.text import number_text
from tensorbench.results.record import Record

AUTO = "auto"

TIME_DIGITS = 4
"""Four digits show a difference of 0.1%, which is finer than any verdict needs."""

RATE_DIGITS = 3
"""A rate only restates the time beside it, so it gets one digit fewer."""

COMPUTE_BOUND = 2
"""From this many FLOPs a byte, GFLOP/s says more than bandwidth does.

Copies, elementwise operations and reductions stay below it, and all but thin products exceed it.
"""


def is_compute_bound(case: Record) -> bool:
    """Return whether GFLOP/s is the rate to show for a case, if there is room for only one."""
    return case.flops > 0 and case.flops >= COMPUTE_BOUND * case.bytes


@dataclass(frozen=True)
class Units:
    """Turns amounts into cells, and names their units in headings."""

    auto: bool = False
    grouped: bool = False
    """Whether commas set off the thousands. Output that programs read has none."""

    @property
    def time_heading(self) -> str:
        return "time" if self.auto else "ns/op"

    @property
    def bandwidth_heading(self) -> str:
        return "GB/s" if self.auto else "MiB/s"

    def heading(self, metric: Metric) -> str:
        """Return the heading of a metric's column, with its unit unless each cell has one."""
        return metric.title if self.auto and metric.unit in ("ns", "B") else metric.heading

    def number(self, value: float | None, digits: int = 0) -> Cell:
        return Cell(number_text(value, digits, self.grouped), value)

    def time(self, ns: float | None) -> Cell:
        if ns is None or not self.auto:
            return self.number(ns, TIME_DIGITS)
        number, unit = scaled_time(ns * NANO, TIME_DIGITS)
        # The unit is padded, so that the numbers of a column end together.
        return Cell(f"{self.number(number, TIME_DIGITS).text} {unit:>2}", ns)

    def amount(self, value: float | None, unit: str) -> Cell:
        """Return the cell of a value in a metric's unit."""
        if unit == "ns":
            return self.time(value)
        if unit == "B" and value is not None:
            return Cell(binary_size(round(value)), value) if self.auto else self.number(value)
        return self.number(value, TIME_DIGITS)

    def bandwidth_value(self, record: Record) -> float | None:
        """Return a case's bandwidth in the unit of `bandwidth_heading`, if it has one."""
        rate = record.mib_per_second
        return rate * MIB * NANO if rate and self.auto else rate


EIGENS = Units()
"""Nanoseconds and MiB/s, which are the default."""

"""Places each row under the ceilings that were measured beside it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from tensorbench.plan.case import Case
from tensorbench.plan.ceilings import BANDWIDTH, arithmetic, working_set
from tensorbench.results.record import Record
from tensorbench.units import NANO

SUSPICIOUS = 1.5
BEATS_CEILING = "far above the measured ceiling: it may do less work than is counted"

Place = tuple[str, int | None, int | None]


class Ceilings:
    def __init__(self, probes: Iterable[Record]) -> None:
        """A ceiling is the best sample of its probes, in bytes or FLOPs per second."""
        self._rates: defaultdict[Place, dict[Any, float]] = defaultdict(dict)
        for probe in probes:
            work = probe.bytes if probe.benchmark == BANDWIDTH else probe.flops
            rates, key = self._rates[_place(probe)], probe.axes["of"]
            for one in probe.rounds:
                rates[key] = max(rates.get(key, 0), work / (one.min_ns * NANO))

    def described(self) -> list[dict[str, Any]]:
        return [
            {
                "device_kind": kind,
                "threads": threads,
                "device": device,
                "bytes_per_second": {k: rate for k, rate in rates.items() if isinstance(k, int)},
                "flops_per_second": {k: rate for k, rate in rates.items() if isinstance(k, str)},
            }
            for (kind, threads, device), rates in self._rates.items()
        ]

    def placed(self, case: Case, record: Record) -> Record:
        """The record, with its share of the roofline and what binds it."""
        rates, size = self._rates.get(_place(record), {}), working_set(record.bytes)
        # A small probe is held back by its start, and never by a slower memory than a large one.
        bandwidths = [rate for k, rate in rates.items() if isinstance(k, int) and k >= size]
        flop_rate = rates.get(arithmetic(case))
        if not (record.ns_per_op and size in rates and (flop_rate or not record.flops)):
            return record
        floors = {
            "memory": record.bytes / max(bandwidths),
            "compute": record.flops / flop_rate if flop_rate else 0.0,
        }
        bound_by = max(floors, key=floors.__getitem__)
        share = floors[bound_by] / (record.ns_per_op * NANO)
        warnings = (*record.warnings, BEATS_CEILING) if share > SUSPICIOUS else record.warnings
        return replace(record, roofline=share, bound_by=bound_by, warnings=warnings)


def _place(record: Record) -> Place:
    return record.device_kind, record.threads, record.device

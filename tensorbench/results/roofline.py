"""Places each row under the ceilings that were measured beside it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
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
    def __init__(self, probes: Iterable[Record], known: Iterable[Mapping[str, Any]] = ()) -> None:
        """A ceiling is the best sample of its probes, or of those `described` before."""
        self._rates: defaultdict[Place, dict[Any, float]] = defaultdict(dict)
        for entry in known:
            place = entry["device_kind"], entry["threads"], entry["device"]
            sizes = {int(size): rate for size, rate in entry["bytes_per_second"].items()}
            for key, rate in (*sizes.items(), *entry["flops_per_second"].items()):
                self._raise(place, key, rate)
        for probe in probes:
            work = probe.bytes if probe.benchmark == BANDWIDTH else probe.flops
            for one in probe.rounds:
                self._raise(_place(probe), probe.axes["of"], work / (one.min_ns * NANO))

    def _raise(self, place: Place, key: object, rate: float) -> None:
        self._rates[place][key] = max(self._rates[place].get(key, 0), rate)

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


def unplaced(record: Record) -> Record:
    warnings = [text for text in record.warnings if text != BEATS_CEILING]
    return replace(record, roofline=None, bound_by=None, warnings=warnings)


def _place(record: Record) -> Place:
    return record.device_kind, record.threads, record.device

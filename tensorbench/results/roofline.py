"""Places each row under the ceilings that were measured beside it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from tensorbench.api import NANO
from tensorbench.results.key import Place
from tensorbench.results.record import Record

BANDWIDTH, ARITHMETIC = "bandwidth-ceiling", "arithmetic-ceiling"
"""These benchmarks measure ceilings. Their axis `of` is a working set or a kind of arithmetic."""

SMALLEST_WORKING_SET = 2**14
"""These 16 KiB fit in the first cache of any processor, so no smaller set is faster."""

STEPS_PER_OCTAVE = 2
"""Bandwidth is measured at sizes this close, so that one is within 19% of any case's."""


def working_set(nbytes: int) -> int:
    """Return the nearest size at which bandwidth is measured."""
    steps = round(STEPS_PER_OCTAVE * math.log2(max(nbytes, SMALLEST_WORKING_SET)))
    return round(2 ** (steps / STEPS_PER_OCTAVE))


class Ceilings:
    """The highest bandwidth and arithmetic rate that were measured at each place."""

    def __init__(self, probes: Iterable[Record], known: Iterable[Mapping[str, Any]] = ()) -> None:
        """Take each ceiling from the best sample of its probes, or from those `known` before."""
        self._bytes: defaultdict[Place, dict[int, float]] = defaultdict(dict)
        self._flops: defaultdict[Place, dict[str, float]] = defaultdict(dict)
        for entry in known:
            place = Place(entry["device_kind"], entry["threads"], entry["device"])
            for size, rate in entry["bytes_per_second"].items():
                _keep_higher(self._bytes[place], int(size), rate)
            for arithmetic, rate in entry["flops_per_second"].items():
                _keep_higher(self._flops[place], arithmetic, rate)
        for probe in probes:
            moves = probe.benchmark == BANDWIDTH
            rates, work = (self._bytes, probe.bytes) if moves else (self._flops, probe.flops)
            for one in probe.rounds:
                _keep_higher(rates[probe.key.place], probe.axes["of"], work / (one.min_ns * NANO))

    def described(self) -> list[dict[str, Any]]:
        """Return the ceilings as a machine holds them in the results file."""
        return [
            {
                "device_kind": place.kind,
                "threads": place.threads,
                "device": place.device,
                "bytes_per_second": self._bytes[place],
                "flops_per_second": self._flops[place],
            }
            for place in {**self._bytes, **self._flops}
        ]

    def placed(self, record: Record, arithmetic: str) -> Record:
        """Return the record with its share of the roofline, and the ceiling that limits it."""
        bandwidths, size = self._bytes.get(record.key.place, {}), working_set(record.bytes)
        flop_rate = self._flops.get(record.key.place, {}).get(arithmetic)
        if not (record.ns_per_op and size in bandwidths and (flop_rate or not record.flops)):
            return record
        # A small probe is held back by its start, and never by a slower memory than a large one.
        bandwidth = max(rate for at, rate in bandwidths.items() if at >= size)
        floors = {"memory": record.bytes / bandwidth, "compute": record.flops / (flop_rate or 1)}
        bound_by = max(floors, key=floors.__getitem__)
        share = floors[bound_by] / (record.ns_per_op * NANO)
        return replace(record, roofline=share, bound_by=bound_by)


def _keep_higher(rates: dict[Any, float], of: object, rate: float) -> None:
    rates[of] = max(rates.get(of, 0), rate)

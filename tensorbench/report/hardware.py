"""The device that a record was measured on, for the exports that describe it."""

from collections.abc import Mapping
from typing import Any

from tensorbench.results.record import Record, Results

Description = Mapping[str, Any]


def device_of(record: Record, results: Results) -> Description:
    """Empty for the CPU."""
    devices = results.machines[record.machine]["devices"]
    place = record.device_kind, record.device
    return next((device for device in devices if (device["kind"], device["index"]) == place), {})


def peak_bandwidth(device: Description) -> int | None:
    """Bytes per second. Memory transfers on both edges of its clock."""
    return 2 * device.get("memory_clock_hz", 0) * device.get("memory_bus_bits", 0) // 8 or None

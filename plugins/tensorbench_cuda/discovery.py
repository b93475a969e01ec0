"""This module describes the GPUs, for the header and the results file."""

from typing import Any

import cupy
from cupy.cuda import runtime

import tensorbench as tb

KILO = 1000


def describe_gpus() -> list[dict[str, Any]]:
    try:
        count = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        raise tb.Unsupported(f"CUDA finds no GPU ({error})") from None
    return [_describe(index) for index in range(count)]


def _describe(index: int) -> dict[str, Any]:
    properties = runtime.getDeviceProperties(index)
    attributes = cupy.cuda.Device(index).attributes
    return {
        "name": properties["name"].decode(),
        "memory": properties["totalGlobalMem"],
        "uuid": properties["uuid"].hex(),
        "pci_bus_id": runtime.deviceGetPCIBusId(index),
        "compute_capability": [properties["major"], properties["minor"]],
        "multiprocessors": attributes["MultiProcessorCount"],
        "sm_clock_hz": attributes["ClockRate"] * KILO,
        "memory_clock_hz": attributes["MemoryClockRate"] * KILO,
        "memory_bus_bits": attributes["GlobalMemoryBusWidth"],
        "l2_bytes": attributes["L2CacheSize"],
        "ecc": bool(attributes["EccEnabled"]),
        "versions": {
            "cupy": cupy.__version__,
            "CUDA runtime": _dotted(runtime.runtimeGetVersion()),
            "CUDA driver": _dotted(runtime.driverGetVersion()),
        },
    }


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"

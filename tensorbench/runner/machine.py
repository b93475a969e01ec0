"""Describes the machine, and finds what would distort a measurement on it."""

import importlib.metadata
import os
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from threadpoolctl import threadpool_info

from tensorbench.api import __version__
from tensorbench.host import cgroups, processor, resources
from tensorbench.measure import pyperf_adapter

BUSY_CORES = 0.25
"""Other work gets a warning above this load. An idle system's own housekeeping takes less."""

BUSY_SHARE = 0.05
"""A large machine has more housekeeping, so the load must also exceed this share of its cores."""

_FORCED_KERNELS = {
    "OPENBLAS_CORETYPE": "forces OpenBLAS's kernel",
    "OPENBLAS_L2_SIZE": "overrides OpenBLAS's blocking",
    "MKL_ENABLE_INSTRUCTIONS": "limits MKL's instructions",
    "MKL_CBWR": "forces MKL's kernel",
    "NPY_DISABLE_CPU_FEATURES": "turns off some of NumPy's kernels",
    "NUMBA_CPU_NAME": "makes Numba compile for another processor",
    "NUMBA_CPU_FEATURES": "makes Numba compile for another processor",
}

_LASTING_METADATA = (
    "aslr",
    "cpu_count",
    "cpu_model_name",
    "hostname",
    "perf_version",
    "platform",
    "python_compiler",
    "python_executable",
    "python_implementation",
    "python_version",
    "timer",
)
"""These items of pyperf's metadata stay the same throughout a run."""


def describe(
    packages: Iterable[str], loads: Mapping[int, float], devices: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """Describe this machine as an entry of the results file's `machines`."""
    metadata = pyperf_adapter.metadata()
    versions = {"tensorbench": __version__, "python": platform.python_version()}
    for package in dict.fromkeys(("numpy", *packages, "pyperf")):
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    for device in devices:
        versions.update(device.get("versions", {}))
    blas = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    # A caller's process may have loaded other packages' copies, which no worker will.
    numpys = [pool for pool in blas if "numpy" in Path(pool["filepath"]).parent.name]
    return {
        "hostname": platform.node(),
        "cpu": processor.name(),
        "caches": processor.caches(min(loads, default=0)),
        "cores": len(loads),
        "memory": psutil.virtual_memory().total,
        "platform": f"{platform.system()} {platform.release()} {platform.machine()}",
        "pinned": resources.CAN_PIN,
        "devices": devices,
        "versions": versions,
        "blas": list(map(_blas, numpys or blas)),
        "load_warning": (busy := load_warning(loads)),
        "warnings": [
            *filter(None, [busy]),
            *distortions(loads, os.environ),
            *(warning for device in devices for warning in device.get("warnings", ())),
        ],
        "pyperf": {key: metadata[key] for key in _LASTING_METADATA if key in metadata},
    }


def load_warning(loads: Mapping[int, float]) -> str | None:
    if (busy := sum(loads.values())) <= max(BUSY_CORES, BUSY_SHARE * len(loads)):
        return None
    return f"the machine is busy: other work takes {busy:.1f} of its {len(loads)} cores"


def distortions(loads: Mapping[int, float], environment: Mapping[str, str]) -> Iterator[str]:
    """Yield a warning for each limit or variable that would make the times unfair."""
    if (quota := cgroups.cpu_quota()) and quota < len(loads):
        yield f"the container allows only {quota:.3g} of its {len(loads)} cores' time"
    for variable, effect in _FORCED_KERNELS.items():
        if value := environment.get(variable):
            yield f"{variable}={value} {effect}; unset it for a fair comparison"


def _blas(pool: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "library": pool["internal_api"],
        "version": pool["version"],
        "kernel": pool.get("architecture"),
        "threading_layer": pool.get("threading_layer"),
    }

"""Finds the processor's name and caches."""

import os
import platform
import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tensorbench.host.sysfs import read

_CPUINFO = Path("/proc/cpuinfo")
_CPUS = Path("/sys/devices/system/cpu")


def name() -> str:
    """Return the processor's model name, or the architecture if the system does not tell."""
    if platform.system() == "Darwin":
        return _output("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string") or platform.machine()
    info = read(_CPUINFO)
    if not (parts := _values("CPU part", info)):
        return next(iter(_values("model name", info)), platform.machine())
    # Linux gives an Arm core's numbers, and lscpu has their names. A chip may have several kinds.
    models = [model for model in _values("Model name", _output("lscpu")) if model != "-"]
    numbers = f"implementer {'+'.join(_values('CPU implementer', info))}, part {'+'.join(parts)}"
    return " + ".join(models) or f"{platform.machine()} ({numbers})"


def caches(cpu: int) -> list[dict[str, Any]]:
    """Describe the caches of one CPU in Google Benchmark's terms, as far as Linux tells them."""
    return [
        {"type": kind, "level": level, "size": size, "num_sharing": mask.bit_count()}
        for kind, level, size, mask in _caches(cpu)
    ]


def cache_bytes(cpus: Iterable[int]) -> int:
    """Add up the caches that these CPUs use. A last level need not repeat what the others hold."""
    return sum(size for _, _, size, _ in {cache for cpu in cpus for cache in _caches(cpu)})


def _caches(cpu: int) -> Iterator[tuple[str, int, int, int]]:
    """Yield each cache's type, level and bytes, and the mask of the CPUs that share it."""
    for folder in sorted(_CPUS.glob(f"cpu{cpu}/cache/index*")):
        kind, level, size, mask = (
            read(folder / file) for file in ("type", "level", "size", "shared_cpu_map")
        )
        if level and size and mask:
            nbytes = int(size.removesuffix("K")) * 1024
            yield kind, int(level), nbytes, int(mask.replace(",", ""), 16)


def _values(field: str, text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(rf"^ *{field}[ \t]*:[ \t]*(.*\S)", text, re.M)))


def _output(*command: str) -> str:
    try:
        english = {**os.environ, "LC_ALL": "C"}
        return os.fsdecode(subprocess.run(command, capture_output=True, env=english).stdout).strip()
    except OSError:
        return ""

"""The lines above the table: the machine and the versions."""

from collections.abc import Mapping
from typing import Any

from tensorbench.units import binary_size


def render(machine: Mapping[str, Any]) -> str:
    versions = [f"{package} {version}" for package, version in machine["versions"].items()]
    for blas in machine["blas"]:
        kernel = f" ({blas['kernel']} kernel)" if blas["kernel"] else ""
        versions.append(f"{blas['library']} {blas['version']}{kernel}")
    hardware = f"{machine['cpu']}, {machine['cores']} core(s), {binary_size(machine['memory'])}"
    lines = [f"{hardware}, {machine['platform']}", *map(device_line, machine["devices"])]
    return "".join(f"- {line}\n" for line in (*lines, ", ".join(versions)))


def device_line(device: Mapping[str, Any]) -> str:
    memory = f", {binary_size(device['memory'])}" if "memory" in device else ""
    return f"{device['kind']} device:{device['index']}: {device['name']}{memory}"

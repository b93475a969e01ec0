"""The lines above the table: the machine and the versions."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorbench.results.machines import Machine, labels
from tensorbench.units import binary_size


def render(machine: Machine) -> str:
    versions = [f"{package} {version}" for package, version in machine["versions"].items()]
    for blas in machine["blas"]:
        kernel = f" ({blas['kernel']} kernel)" if blas["kernel"] else ""
        versions.append(f"{blas['library']} {blas['version']}{kernel}")
    hardware = f"{machine['cpu']}, {machine['cores']} core(s), {binary_size(machine['memory'])}"
    lines = [f"{hardware}, {machine['platform']}", *map(device_line, machine["devices"])]
    return "".join(f"- {line}\n" for line in (*lines, ", ".join(versions)))


def of_all(machines: Sequence[Machine]) -> str:
    """Each under its label, if there are several, and followed by an empty line."""
    titles = [f"{label}:\n" for label in labels(machines)] if len(machines) > 1 else [""]
    return "".join(f"{title}{render(one)}\n" for title, one in zip(titles, machines, strict=True))


def device_line(device: Mapping[str, Any]) -> str:
    memory = f", {binary_size(device['memory'])}" if "memory" in device else ""
    return f"{device['kind']} device:{device['index']}: {device['name']}{memory}"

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
    return f"- {hardware}, {machine['platform']}\n- {', '.join(versions)}\n"

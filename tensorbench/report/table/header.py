"""The lines above the table: the machine and the versions."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorbench.api import binary_size
from tensorbench.report.table.model import Document, lines
from tensorbench.report.text import counted
from tensorbench.results.machines import Machine, histories, hosts, step_names
from tensorbench.results.record import grouped

SIGNATURE = r"(.*:\n)?- .*, \d+ core\S*, [\d.]+ \w*B, "
"""This matches the start of these lines, up to the first machine's memory."""


def report(machines: Sequence[Machine]) -> Document:
    """Return a section for each machine, under its name if there are several."""
    return [
        [
            *lines([f"{title}:"] if len(machines) > 1 else []),
            *lines((f"- {fact}" for fact in facts), "faint"),
        ]
        for title, facts in blocks(machines).items()
    ]


def blocks(machines: Sequence[Machine]) -> dict[str, list[str]]:
    """Return each machine's lines by its title. Revisions share them until a version changes."""
    names = {
        i: name for one in histories(machines) for i, name in step_names(one, machines).items()
    }
    host, found = hosts(machines), {}
    alike = grouped(range(len(machines)), lambda index: (host[index], *_facts(machines[index])))
    for (title, *facts), steps in alike.items():
        at = ", ".join(names[step] for step in steps if step in names)
        found[f"{title}, at {at}" if at else title] = facts
    return found


def device_line(device: Mapping[str, Any]) -> str:
    memory = f", {binary_size(device['memory'])}" if "memory" in device else ""
    return f"{device['kind']} device:{device['index']}: {device['name']}{memory}"


def _facts(machine: Machine) -> list[str]:
    versions = [f"{package} {version}" for package, version in machine["versions"].items()]
    for blas in machine["blas"]:
        kernel = f" ({blas['kernel']} kernel)" if blas["kernel"] else ""
        versions.append(f"{blas['library']} {blas['version']}{kernel}")
    cores, memory = counted(machine["cores"], "core"), binary_size(machine["memory"])
    hardware = f"{machine['cpu']}, {cores}, {memory}, {machine['platform']}"
    return [hardware, *map(device_line, machine["devices"]), ", ".join(versions)]

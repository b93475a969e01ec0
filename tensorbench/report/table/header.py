"""The lines above the table: the machine and the versions."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorbench.api import binary_size
from tensorbench.report.render.layout import Layout
from tensorbench.results.machines import Machine, histories, hosts, step_names
from tensorbench.results.record import grouped


def lines(machine: Machine) -> list[str]:
    versions = [f"{package} {version}" for package, version in machine["versions"].items()]
    for blas in machine["blas"]:
        kernel = f" ({blas['kernel']} kernel)" if blas["kernel"] else ""
        versions.append(f"{blas['library']} {blas['version']}{kernel}")
    hardware = f"{machine['cpu']}, {machine['cores']} core(s), {binary_size(machine['memory'])}"
    devices = map(device_line, machine["devices"])
    return [f"{hardware}, {machine['platform']}", *devices, ", ".join(versions)]


def blocks(machines: Sequence[Machine]) -> dict[str, list[str]]:
    """The lines of each machine by its title. Its revisions share them until a version changes."""
    names = {
        i: name for one in histories(machines) for i, name in step_names(one, machines).items()
    }
    host, found = hosts(machines), {}
    alike = grouped(range(len(machines)), lambda index: (host[index], *lines(machines[index])))
    for (title, *facts), steps in alike.items():
        at = ", ".join(names[step] for step in steps if step in names)
        found[f"{title}, at {at}" if at else title] = facts
    return found


def render(machines: Sequence[Machine], layout: Layout) -> str:
    """Each under its title, if there are several, and followed by an empty line."""
    found = []
    for title, facts in blocks(machines).items():
        found += layout.prose([f"{title}:"]) if len(machines) > 1 else []
        found += [*layout.prose((f"- {fact}" for fact in facts), "faint"), ""]
    return "".join(f"{line}\n" for line in found)


def device_line(device: Mapping[str, Any]) -> str:
    memory = f", {binary_size(device['memory'])}" if "memory" in device else ""
    return f"{device['kind']} device:{device['index']}: {device['name']}{memory}"

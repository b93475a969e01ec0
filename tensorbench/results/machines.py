"""Tells the machines of results apart."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensorbench.results.record import Results

Machine = Mapping[str, Any]

MEMORY_STEP = 2**30
"""One machine's memory differs a little from boot to boot."""


def labels(machines: Sequence[Machine]) -> list[str]:
    """A short name for each: its host, with its file or a number if another has that host too."""
    hosts = Counter(machine["hostname"] for machine in machines)
    seen: Counter[str] = Counter()
    names = []
    for machine in machines:
        name = machine["hostname"]
        if hosts[name] > 1 and "file" in machine:
            name += f" ({machine['file']})"
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return names


def distinct_names(results: Results) -> list[str]:
    """The cases' names, each with its machine if several have that case."""
    counts, machines = Counter(record.name for record in results.cases), labels(results.machines)
    return [
        record.name if counts[record.name] == 1 else f"{record.name} @{machines[record.machine]}"
        for record in results.cases
    ]


def share_one_sweep(results: Results) -> bool:
    """Whether the machines are alike and each has other cases, as the nodes of a cluster do."""
    models = {(machine["cpu"], machine["cores"]) for machine in results.machines}
    gpus = {device["name"] for machine in results.machines for device in machine["devices"]}
    names = {record.name for record in results.cases}
    return len(models) == 1 and len(gpus) <= 1 and len(names) == len(results.cases)


def differences(old: Machine, new: Machine) -> list[str]:
    """Of what both describe: a run names only the devices and libraries that it used."""
    before, after = dict(_facts(old)), dict(_facts(new))
    return [
        f"{name} {value} against {after[name]}"
        for name, value in before.items()
        if after.get(name, value) != value
    ]


def _facts(machine: Machine) -> Iterator[tuple[str, object]]:
    yield "host", machine["hostname"]
    yield "processor", machine["cpu"]
    yield "cores", machine["cores"]
    yield "memory", f"{round(machine['memory'] / MEMORY_STEP)} GiB"
    yield "platform", machine["platform"]
    for device in machine["devices"]:
        place = f"{device['kind']} device:{device['index']}"
        yield place, device["name"]
        yield f"{place} UUID", device.get("uuid")
    yield from machine["versions"].items()
    for blas in machine["blas"]:
        yield blas["library"], f"{blas['version']} ({blas['kernel']} kernel)"

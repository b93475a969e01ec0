"""Tells the machines of results apart."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tensorbench.results.record import Record, Results, quantity
from tensorbench.results.revisions import Revision, in_order
from tensorbench.results.roofline import Ceilings

Machine = Mapping[str, Any]

MEMORY_STEP = 2**30
"""Memory is compared in whole GiB, because a machine's differs a little from boot to boot."""


def labels(machines: Sequence[Machine]) -> list[str]:
    """Return a short name for each entry, which may be one step of a machine's history."""
    names = hosts(machines)
    for steps in histories(machines):
        for step, name in step_names(steps, machines).items():
            names[step] = name if len(steps) == len(machines) else f"{names[step]} at {name}"
    return names


def hosts(machines: Sequence[Machine]) -> list[str]:
    """Return each entry's host name, with its file or a number if another machine shares it."""
    latest = {step: steps[-1] for steps in histories(machines) for step in steps}
    own = {index: one for index, one in enumerate(machines) if latest.get(index, index) == index}
    counts = Counter(machine["hostname"] for machine in own.values())
    names = (
        m["hostname"] + (f" ({m['file']})" if counts[m["hostname"]] > 1 and "file" in m else "")
        for m in own.values()
    )
    named = dict(zip(own, _numbered(names), strict=True))
    return [named[latest.get(index, index)] for index in range(len(machines))]


def step_names(steps: Sequence[int], machines: Sequence[Machine]) -> dict[int, str]:
    names = (str(Revision.of(machines[i])) or machines[i].get("file", "unknown") for i in steps)
    return dict(zip(steps, _numbered(names), strict=True))


def _numbered(names: Iterable[str]) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name}#{seen[name]}"


def histories(machines: Sequence[Machine]) -> list[list[int]]:
    """Return the indices, in order, of each machine that is there at several revisions."""
    by_host: defaultdict[str, list[list[int]]] = defaultdict(list)
    for index, machine in enumerate(machines):
        groups = by_host[machine["hostname"]]
        alike = (
            group for group in groups if all(same_hardware(machines[i], machine) for i in group)
        )
        if group := next(alike, None):
            group.append(index)
        else:
            groups.append([index])
    return [
        in_order(group, machines)
        for groups in by_host.values()
        for group in groups
        if len({Revision.of(machines[index]) for index in group}) > 1
    ]


def heading(machines: Sequence[Machine]) -> str:
    """Return the heading for a column of `labels`."""
    return "revision" if len(machines) > 1 and len(set(hosts(machines))) == 1 else "machine"


def same_hardware(first: Machine, second: Machine) -> bool:
    """Return whether two entries have the same hardware. The software may differ."""
    if any(first[key] != second[key] for key in ("hostname", "cpu", "cores")):
        return False
    names = {(one["kind"], one["index"]): one["name"] for one in first["devices"]}
    return all(
        names.get((d["kind"], d["index"]), d["name"]) == d["name"] for d in second["devices"]
    )


def distinct_names(results: Results) -> list[str]:
    """Return the cases' names, each with its machine if several machines have that case."""
    machines, repeated = labels(results.machines), repeated_names(results)
    return [
        f"{record.name} @{machines[record.machine]}" if record.name in repeated else record.name
        for record in results.cases
    ]


def repeated_names(results: Results) -> set[str]:
    counts = Counter(record.name for record in results.cases)
    return {name for name, times in counts.items() if times > 1}


def warnings(results: Results) -> list[str]:
    """Return all machines' warnings. One that applies to only some of them names those."""
    owners: defaultdict[str, list[str]] = defaultdict(list)
    for machine, label in zip(results.machines, labels(results.machines), strict=True):
        for text in dict.fromkeys(machine["warnings"]):
            owners[text].append(label)
    return [
        text
        if len(names) == len(results.machines) or text in results.settings.get("incomplete", ())
        else f"{', '.join(names)}: {text}"
        for text, names in owners.items()
    ]


def are_one_cluster(results: Results) -> bool:
    """Return whether there is one machine, or all are alike and have other cases, as nodes do."""
    if len(results.machines) == 1:
        return True
    models = {(machine["cpu"], machine["cores"]) for machine in results.machines}
    gpus = {str(device["name"]) for machine in results.machines for device in machine["devices"]}
    return len(models) == 1 and len(gpus) <= 1 and not repeated_names(results)


def differences(old: Machine, new: Machine) -> list[str]:
    """List what differs among the facts that both give. A run names only what it used."""
    before, after = dict(_facts(old)), dict(_facts(new))
    changed = [name for name, value in before.items() if after.get(name, value) != value]
    return [f"{name} {before[name]} against {after[name]}" for name in changed]


def joined(first: Machine, second: Machine) -> Machine:
    """Combine what two runs have said of one machine."""

    def both(key: str) -> list[Any]:
        return [*first.get(key, ()), *second.get(key, ())]

    loads = first.get("load_warning"), second.get("load_warning")
    load = loads[1] or loads[0]
    said = [load if text in loads else text for text in both("warnings")]
    ceilings = Ceilings((), both("ceilings")).described()
    return {
        **second,
        **first,
        "versions": {**second["versions"], **first["versions"]},
        "devices": list({(one["kind"], one["index"]): one for one in both("devices")}.values()),
        "blas": first["blas"] or second["blas"],
        "warnings": list(dict.fromkeys(said)),
        "load_warning": load,
        **({"ceilings": ceilings} if ceilings else {}),
    }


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


Description = Mapping[str, Any]


def device_of(record: Record, results: Results) -> Description:
    """Return the description of the case's device, which is empty for the CPU."""
    devices = results.machines[record.machine]["devices"]
    place = record.device_kind, record.device
    return next((device for device in devices if (device["kind"], device["index"]) == place), {})


def peak_bandwidth(device: Description) -> int | None:
    """Return a GPU's bytes per second. Its memory transfers on both edges of its clock."""
    clock, bits = (quantity(device.get(key)) or 0 for key in ("memory_clock_hz", "memory_bus_bits"))
    return 2 * clock * bits // 8 or None

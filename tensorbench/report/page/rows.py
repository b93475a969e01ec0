"""A record as the page sees it: which operation, at what size, run by whom and where."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tensorbench.plan.axes import SIZE
from tensorbench.plan.case import Target
from tensorbench.results.machines import labels, share_one_sweep
from tensorbench.results.record import Record, Results

Item = TypeVar("Item")
Key = TypeVar("Key")

TF32 = "/math:tf32"
FREE_FORM = "free-form"


@dataclass(frozen=True)
class Row:
    record: Record

    operation: str
    """What rivals share at every size. TF32 is an operation of its own, as in the table."""

    size: int
    """0 unless the operation has several sizes; its only one stays in `operation`."""

    variant: str
    """The backend's own axes, as the name has them."""

    node: str
    """The label of the machine that ran it; empty where there is only one."""

    machine: str
    """The same, but empty for shards too, which figures show as one machine."""

    ns: float
    """0 without a time."""

    @property
    def problem(self) -> str:
        return self.record.problem + (TF32 if _rounds_to_tf32(self.record) else "")

    @property
    def backend(self) -> str:
        return self.record.backend or FREE_FORM

    @property
    def on_gpu(self) -> bool:
        return self.record.device is not None

    @property
    def place(self) -> str:
        threads = self.record.threads
        if self.on_gpu:
            return f"GPU {self.record.device}"
        return counted(threads, "thread") if threads else ""

    @property
    def place_order(self) -> tuple[bool, int]:
        """The CPU by its threads, and then the GPUs."""
        return self.on_gpu, self.record.device or self.record.threads or 0

    @property
    def contender(self) -> str:
        return joined(self.backend + self.variant, self.place)

    @property
    def waited_ns(self) -> float:
        """What the caller waits for one call. On a GPU, that is more than the GPU's own time."""
        return self.record.figures.get("host_ns", self.ns)

    @property
    def spread_ns(self) -> tuple[float, float]:
        """It holds the middle half of the samples of every round."""
        rounds = self.record.rounds
        return min(one.q1_ns for one in rounds), max(one.q3_ns for one in rounds)


def rows_of(results: Results) -> list[Row]:
    nodes = labels(results.machines) if len(results.machines) > 1 else [""]
    sharded = are_shards(results)
    sizes: defaultdict[str, set[int]] = defaultdict(set)
    for record in results.cases:
        sizes[_without_size(record)].add(_size(record))

    def row(record: Record) -> Row:
        operation, size = _without_size(record), _size(record)
        if len(sizes[operation]) == 1:
            operation, size = record.problem, 0
        target = Target(record.backend, record.device_kind, record.threads, record.device)
        variant = record.name.removeprefix(record.problem).removesuffix(target.name_part)
        if _rounds_to_tf32(record):
            operation, variant = operation + TF32, variant.replace(TF32, "")
        node = nodes[record.machine]
        machine = "" if sharded else node
        return Row(record, operation, size, variant, node, machine, record.ns_per_op or 0)

    return list(map(row, results.cases))


def are_shards(results: Results) -> bool:
    """Whether like machines each ran whole problems, so that no ratio can span two of them."""
    placed = {(record.problem, record.machine) for record in results.cases}
    whole = len(placed) == len({problem for problem, _ in placed})
    return len(results.machines) > 1 and share_one_sweep(results) and whole


def fastest(rows: Iterable[Row]) -> Row:
    return min(rows, key=lambda row: row.ns)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """In the order of first appearance."""
    groups: defaultdict[Key, list[Item]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def batches(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    return [items[start : start + most] for start in range(0, len(items), most)]


def joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _size(record: Record) -> int:
    """Only a positive one has a place on a logarithmic axis."""
    size = record.axes.get(SIZE)
    return size if isinstance(size, int) and size > 0 else 0


def _without_size(record: Record) -> str:
    size = _size(record)
    if not size:
        return record.problem
    benchmark, *axes = record.problem.split("/")
    return "/".join([benchmark, *(axis for axis in axes if axis != str(size))])


def _rounds_to_tf32(record: Record) -> bool:
    """By the backend's axis. A benchmark's own `math` is in the problem's name already."""
    return record.axes.get("math") == "tf32" and TF32 not in record.problem

"""A record as the page sees it: which operation, at what size, run by whom and where."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tensorbench.analysis.speedup import speedup, time_ratio
from tensorbench.analysis.verdicts import Verdict
from tensorbench.report.plot.against import place_names
from tensorbench.report.plot.axes import problem_without, size_axis
from tensorbench.report.text import joined
from tensorbench.results.key import Key, Part, spelled
from tensorbench.results.machines import hosts, labels, share_one_sweep
from tensorbench.results.merging import is_one_run
from tensorbench.results.record import LARGEST, Record, Results, Round, hinted

FREE_FORM = "free-form"


@dataclass(frozen=True)
class Row:
    record: Record

    operation: str
    """What rivals share at every size. An approximate one is an operation of its own."""

    size: int
    """0 unless the operation has several sizes; its only one stays in `operation`."""

    size_axis: str

    parts: tuple[Part, ...]
    """The backend's own axes, but for those in `operation`."""

    place: str

    node: str
    """The label of the machine that ran it, or of the revision; empty where there is only one."""

    machine: str
    """The same at every revision, and empty for shards, which figures show as one machine."""

    ns: float
    """0 without a time."""

    @property
    def problem(self) -> str:
        return self.record.problem + spelled(_backends_approximations(self.record.key))

    @property
    def at_size(self) -> str:
        return f"{self.size_axis} = {self.size}"

    @property
    def variant(self) -> str:
        return spelled(self.parts)

    @property
    def backend(self) -> str:
        return self.record.backend or FREE_FORM

    @property
    def on_gpu(self) -> bool:
        return self.record.device is not None

    @property
    def place_order(self) -> tuple[bool, str, int]:
        """The CPU by its threads, and then the GPUs."""
        return self.on_gpu, self.record.device_kind, self.record.device or self.record.threads or 0

    @property
    def contender(self) -> str:
        return joined(self.backend + self.variant, self.place)

    @property
    def whole_contender(self) -> str:
        return joined(self.contender, self.machine)

    def lead_over(self, rival: "Row") -> float:
        """How many times as fast it is, as the terminal's table has it."""
        return time_ratio(self.record, rival.record)


def rows_of(results: Results) -> list[Row]:
    nodes = labels(results.machines) if len(results.machines) > 1 else [""]
    host, places = hosts(results.machines), place_names(results.cases)
    as_one = are_shards(results) or len(set(host)) == 1
    axis = size_axis(results.cases)
    sizes: defaultdict[str, set[int]] = defaultdict(set)
    for record in results.cases:
        sizes[_without_size(record, axis)].add(_size(record, axis))

    def row(record: Record) -> Row:
        operation, size = _without_size(record, axis), _size(record, axis)
        if len(sizes[operation]) == 1:
            operation, size = record.problem, 0
        place = places[record.key.place]
        approximate = _backends_approximations(record.key)
        parts = tuple(part for part in record.key.variant if part not in approximate)
        node, ns = nodes[record.machine], record.ns_per_op or 0
        operation += spelled(approximate)
        machine = "" if as_one else host[record.machine]
        return Row(record, operation, size, axis, parts, place, node, machine, ns)

    return list(map(row, results.cases))


def are_shards(results: Results) -> bool:
    """Whether like machines each ran whole problems, so that no ratio can span two of them."""
    placed = {(record.problem, record.machine) for record in results.cases}
    whole = len(placed) == len({problem for problem, _ in placed})
    return len(results.machines) > 1 and share_one_sweep(results) and whole


def fastest_first(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=rows[0].lead_over)


def fastest(rows: Sequence[Row]) -> Row:
    return fastest_first(rows)[0]


def as_waits(rows: Iterable[Row], results: Results) -> list[Row]:
    """With the times that a caller waits. On a GPU, those are more than the GPU's own."""

    def waited(one: Round) -> Round:
        host_ns = hinted("host time", one.figures, results.metrics) or one.median_ns
        return replace(one, median_ns=host_ns, min_ns=one.min_ns * host_ns / one.median_ns)

    def changed(row: Row) -> Row:
        record = replace(row.record, rounds=list(map(waited, row.record.rounds)))
        return replace(row, record=record, ns=record.ns_per_op or 0)

    return [changed(row) if row.on_gpu else row for row in rows]


def beats(row: Row, rival: Row, results: Results) -> bool:
    """Whether it is faster beyond the noise."""
    side_by_side = is_one_run(results) and row.record.machine == rival.record.machine
    return speedup([(row.record, rival.record)], side_by_side).verdict == Verdict.FASTER


def _size(record: Record, axis: str) -> int:
    """Only a positive one has a place on a logarithmic axis."""
    plain_n = record.key.keyword_n and not record.one_process  # Such as a batch's N.
    size = None if plain_n else record.axes.get(axis)
    return size if isinstance(size, int) and 0 < size <= LARGEST else 0


def _without_size(record: Record, axis: str) -> str:
    return problem_without(axis, record) if _size(record, axis) else record.problem


def _backends_approximations(key: Key) -> list[Part]:
    """A benchmark's own are in the problem's name already."""
    return [part for part in key.approximations if part not in key.point]

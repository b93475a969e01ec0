"""Names the cases as the page shows them: which operation, at what size, run by whom and where."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from tensorbench.analysis.history import outdated
from tensorbench.analysis.ranking import Ranking, competes
from tensorbench.api import SIZE
from tensorbench.report.plot.against import place_names
from tensorbench.report.plot.axes import problem_without
from tensorbench.report.table.labels import with_math
from tensorbench.report.text import joined
from tensorbench.results.key import AxisLabel, Key, spelled
from tensorbench.results.machines import are_one_cluster, hosts, labels
from tensorbench.results.outcomes import LARGEST
from tensorbench.results.record import Record, Results, grouped

FREE_FORM = "free-form"


@dataclass(frozen=True)
class Row:
    """A case, with the names by which the page groups and labels it."""

    record: Record

    operation: str
    """This is its problem without the size. An approximate method makes another operation."""

    size: int
    """This is 0 if the operation has only one size, which then stays in `operation`."""

    parts: tuple[AxisLabel, ...]
    """These are the backend's own axes, apart from those in `operation`."""

    place: str
    """This names its threads or its device."""

    source: str
    """This names the machine or revision that ran it. It is empty if there is only one."""

    machine: str
    """This is the same at every revision. It is empty if figures show all machines as one."""

    @property
    def problem(self) -> str:
        return self.record.problem + spelled(_backends_approximations(self.record.key))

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
        """Return a key that sorts the CPU by its threads, and then the GPUs."""
        return self.on_gpu, self.record.device_kind, self.record.device or self.record.threads or 0

    @property
    def label(self) -> str:
        """Return what ran the problem and where, such as "numba, 4 threads"."""
        return joined(with_math(self.backend + self.variant, [self.record]), self.place)

    @property
    def label_with_machine(self) -> str:
        return joined(self.label, self.machine)


class Rows:
    """The rows of some results and their ranking, from which every section is made."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self.ranking = Ranking(results)
        self.size_axis = next(filter(None, (case.size_axis for case in results.cases)), SIZE)
        self.all = list(_rows(results, self.size_axis))

        old = outdated(results)
        operations = grouped(self.all, lambda row: row.operation).values()
        self.timed = [
            row
            for own in operations
            for row in own
            if row.record.rounds and (row.record.problem, row.record.machine) not in old
        ]
        """These have a time, at their problem's latest revision. They go by operation, so that
        the figures of several machines stand side by side."""

        self.ranked = [row for row in self.timed if competes(row.record)]
        self._by_case = {(row.record.name, row.record.machine): row for row in self.all}

    def of(self, case: Record) -> Row:
        """Return the row of a case that the ranking gave."""
        return self._by_case[case.name, case.machine]

    def fastest(self, rows: Iterable[Row]) -> Row:
        """Return the row with the shortest time."""
        by_case = {id(row.record): row for row in rows}
        return by_case[id(self.ranking.rank(row.record for row in by_case.values()).fastest)]

    def with_host_times(self, rows: Iterable[Row]) -> list[Row]:
        """Return the rows with the times that a caller waits, which on a GPU count the launch."""

        def changed(row: Row) -> Row:
            return replace(row, record=self.ranking.as_waited(row.record))

        return [changed(row) if row.on_gpu else row for row in rows]


def are_shards(results: Results) -> bool:
    """Return whether like machines each ran whole problems, so no ratio can span two of them."""
    placed = {(record.problem, record.machine) for record in results.cases}
    whole = len(placed) == len({problem for problem, _ in placed})
    return len(results.machines) > 1 and are_one_cluster(results) and whole


def _rows(results: Results, axis: str) -> Iterator[Row]:
    sources = labels(results.machines) if len(results.machines) > 1 else [""]
    host, places = hosts(results.machines), place_names(results.cases)
    as_one = are_shards(results) or len(set(host)) == 1
    sizes: defaultdict[str, set[int]] = defaultdict(set)
    for record in results.cases:
        sizes[_without_size(record, axis)].add(_size(record, axis))

    for record in results.cases:
        operation, size = _without_size(record, axis), _size(record, axis)
        if len(sizes[operation]) == 1:
            operation, size = record.problem, 0
        approximate = _backends_approximations(record.key)
        yield Row(
            record,
            operation=operation + spelled(approximate),
            size=size,
            parts=tuple(part for part in record.key.variant if part not in approximate),
            place=places[record.key.place],
            source=sources[record.machine],
            machine="" if as_one else host[record.machine],
        )


def _size(record: Record, axis: str) -> int:
    """Return a case's size, or 0 if it has none that fits on a logarithmic axis."""
    plain_n = record.key.keyword_n and not record.size_axis  # Such as a batch's N.
    size = None if plain_n else record.axes.get(axis)
    return size if isinstance(size, int) and 0 < size <= LARGEST else 0


def _without_size(record: Record, axis: str) -> str:
    return problem_without(axis, record) if _size(record, axis) else record.problem


def _backends_approximations(key: Key) -> list[AxisLabel]:
    """Return the backend's approximate axes. A benchmark's own are in the problem's name."""
    return [part for part in key.approximations if part not in key.point]

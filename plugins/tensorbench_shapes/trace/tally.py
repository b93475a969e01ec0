"""This module adds up a trace's calls and their time by shape."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from tensorbench_shapes.entries import Entry
from tensorbench_shapes.inputs import error_context, warn
from tensorbench_shapes.trace.events import NOT_A_TRACE, Arguments, read_events
from tensorbench_shapes.trace.nesting import NO_OPERATOR, Span, partition
from tensorbench_shapes.trace.operators import READERS, entries_of

NO_SHAPES = (
    "it has no shapes; record them with torch.profiler.profile(record_shapes=True), "
    "and save it with export_chrome_trace"
)
NO_OPERATORS = (
    f"it has no operators: either {NOT_A_TRACE}, or it was recorded without "
    "ProfilerActivity.CPU. It also needs record_shapes=True"
)

MAX_OTHERS_NAMED = 5
"""The warning about operators that are not timed names at most this many, to stay short."""

MIN_SHARE_NAMED = 0.01
"""It leaves out those with a smaller share of the trace's time, which hardly change a total."""


@dataclass
class Cost:
    """A cost is how often a trace calls one problem, and how many microseconds that takes."""

    entry: Entry
    calls: int = 0
    time: float = 0


@dataclass
class Tally:
    """A tally holds the cost of each problem in a trace, and the time of all else."""

    costs: dict[str, Cost] = field(default_factory=dict)
    """These are keyed by their entries' labels."""

    others: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """This is the time of each operator that tensorbench has no problem for."""

    differences: Counter[str] = field(default_factory=Counter)
    time: float = 0

    def add(self, span: Span, entries: list[Entry]) -> None:
        time = max(span.time, 0)
        self.time += time
        if not entries:
            self.others[span.event.name] += time
        for entry in entries:
            if entry.label not in self.costs:
                self.costs[entry.label] = Cost(entry)
            self.costs[entry.label].calls += 1
            # The trace does not say how a call's time divides between two gradients.
            self.costs[entry.label].time += time / len(entries)
            self.differences.update(entry.differences)

    def costliest_first(self) -> list[Cost]:
        return sorted(self.costs.values(), key=lambda cost: (-cost.time, cost.entry.label))

    def share(self, time: float) -> float | None:
        """Return a time as a fraction of the whole trace's, or None if the trace took no time."""
        return min(time / self.time, 1) if self.time else None

    def warnings(self) -> Iterator[str]:
        for difference, calls in sorted(self.differences.items()):
            yield f"{calls} call(s) are timed {difference}"
        costliest = sorted(self.others.items(), key=lambda item: (-item[1], item[0]))
        shares = ((name, self.share(time) or 0) for name, time in costliest[:MAX_OTHERS_NAMED])
        named = [f"{name!r:.80} {share:.1%}" for name, share in shares if share >= MIN_SHARE_NAMED]
        if named:
            yield f"the costliest operators that are not timed: {', '.join(named)}"


def read_trace(path: str) -> Tally:
    """Return the tally of a trace file, and warn of all that will not be timed as it ran."""
    with error_context(path):
        tally = _tally_of(path)
    for warning in tally.warnings():
        warn(path, warning)
    return tally


def _tally_of(path: str) -> Tally:
    tally, has_shapes = Tally(), False
    decoded: dict[tuple[str, tuple[bytes, ...]], list[Entry]] = {}
    for span in partition(read_events(path), READERS):
        name, arguments = span.event.name, span.event.args or Arguments()
        has_shapes = has_shapes or bytes(arguments.dims) != b"[]"
        if not span.known:
            tally.add(span, [])
            continue
        lists = arguments.dims, arguments.strides, arguments.types, arguments.values
        key = name, tuple(map(bytes, lists))
        if key not in decoded:
            decoded[key] = entries_of(name, arguments)
        tally.add(span, decoded[key])
    if not tally.costs and tally.others.keys() == {NO_OPERATOR}:
        raise ValueError(NO_OPERATORS)
    if not has_shapes:
        raise ValueError(NO_SHAPES)
    if not tally.costs:
        raise ValueError("it has no product, convolution, norm, softmax or attention")
    return tally

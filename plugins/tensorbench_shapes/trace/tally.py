"""This module adds up a trace's calls and their time by shape."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from tensorbench_shapes.entries import Entry
from tensorbench_shapes.inputs import error_context, warn
from tensorbench_shapes.trace.events import NOT_A_TRACE, read_events
from tensorbench_shapes.trace.nesting import Forest, Node, forest_of
from tensorbench_shapes.trace.work import Work

NO_OPERATOR = "kernels outside any operator"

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

    differences: Counter[str] = field(default_factory=Counter)
    """This counts the calls from which the problem differs, in each way."""


@dataclass
class Tally:
    """A tally holds the cost of each problem in a trace, and the time of all else."""

    costs: dict[str, Cost] = field(default_factory=dict)
    """These are keyed by their entries' labels."""

    others: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """This is the time of each operator that tensorbench has no problem for."""

    left_out: set[str] = field(default_factory=set)
    """These are the kinds of call that were no part of the model's work."""

    time: float = 0

    def add(self, operator: str, time: float, entries: list[Entry]) -> None:
        time = max(time, 0)
        self.time += time
        if not entries:
            self.others[operator] += time
        for entry in entries:
            if entry.label not in self.costs:
                self.costs[entry.label] = Cost(entry)
            cost = self.costs[entry.label]
            cost.calls += 1
            # The trace does not say how a call's time divides between two gradients.
            cost.time += time / len(entries)
            cost.differences.update(entry.differences)

    def costliest_first(self) -> list[Cost]:
        return sorted(self.costs.values(), key=lambda cost: (-cost.time, cost.entry.label))

    def share(self, time: float) -> float | None:
        """Return a time as a fraction of the whole trace's, or None if the trace took no time."""
        return min(time / self.time, 1) if self.time else None

    def warnings(self) -> Iterator[str]:
        for kind in sorted(self.left_out):
            yield f"leaving out {kind}"
        if named := self.costliest_others():
            yield f"the costliest operators that are not timed: {named}"

    def costliest_others(self) -> str:
        """Name the operators without a problem that took the most time, each with its share."""
        costliest = sorted(self.others.items(), key=lambda item: (-item[1], item[0]))
        shares = ((name, self.share(time) or 0) for name, time in costliest[:MAX_OTHERS_NAMED])
        named = [f"{name!r:.80} {share:.1%}" for name, share in shares if share >= MIN_SHARE_NAMED]
        return ", ".join(named)


def read_trace(path: str) -> Tally:
    """Return the tally of a trace file, and warn of what will not be timed."""
    with error_context(path):
        tally = _tally_of(path)
    for warning in tally.warnings():
        warn(path, warning)
    return tally


def _tally_of(path: str) -> Tally:
    forest = forest_of(read_events(path))
    if not forest.nodes:
        raise ValueError(NO_OPERATORS)
    if all(not node.event.args or bytes(node.event.args.dims) == b"[]" for node in forest.nodes):
        raise ValueError(NO_SHAPES)
    tally = _added_up(forest, Work(forest))
    if not tally.costs:
        apart_from = f", apart from {' and '.join(sorted(tally.left_out))}" * bool(tally.left_out)
        others = tally.costliest_others()
        raise ValueError(
            "it has no product, convolution, norm, softmax or attention that tensorbench reads"
            f"{apart_from}{f'; its costliest operators are {others}' if others else ''}"
        )
    return tally


def _added_up(forest: Forest, work: Work) -> Tally:
    """Return the tally, in which a call's time includes that of the operators that it uses."""
    tally = Tally()
    times: defaultdict[Node, float] = defaultdict(float)
    within: dict[Node | None, Node] = {}  # The call, or the operator left out, around each node.
    for node in forest.nodes:
        call = within.get(node.parent)
        if call not in work.left_out and (node in work.left_out or node in work.calls):
            call = node
        if call is None:
            tally.add(node.event.name, node.time, [])
            continue
        within[node] = call
        if call in work.left_out:
            tally.left_out.add(work.left_out[call])
        else:
            times[call] += node.time
    for call, time in times.items():
        tally.add(call.event.name, time, work.calls[call])
    tally.add(NO_OPERATOR, forest.outside, [])
    return tally

"""This module arranges a trace's operators as trees, and divides the trace's time among them.

Operators are nested: `linear` calls `addmm`, and the time of the one includes the other's.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from tensorbench_shapes.trace.events import Event, spans

OPERATORS = ("cpu_op", "operator")
ANNOTATIONS = ("user_annotation",)
GPU_WORK = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")
LAUNCHES = ("cuda_runtime", "cuda_driver", "xpu_runtime", "xpu_driver", "runtime")

TOLERANCE = 0.002
"""Events that overlap by fewer microseconds than this are neighbors. A trace rounds each start and
each duration to a nanosecond, so neighbors can seem to overlap slightly.
"""


class Node(Struct, eq=False, gc=False):
    """A node is one call of an operator. Nodes form no cycles, so the collector may ignore them."""

    event: Event
    parent: "Node | None"
    children: list[Event] | None = None

    time: float = 0
    """This is its share of the trace's microseconds, without those of its children."""


class Forest(NamedTuple):
    """A forest holds all the operators of a trace. Their times add up to the trace's."""

    nodes: list[Node]
    """Each node comes before its children."""

    on_gpu: bool
    """If this is true, the times are those of the GPU's work, and not the operators' own."""

    outside: float
    """This is the time of the GPU's work that no operator launched."""


def forest_of(events: list[Event]) -> Forest:
    """Return the operators of a trace. The steps of `torch.compile` count as operators."""
    compiling = filter(is_compiling, spans(events, ANNOTATIONS))
    by_thread = defaultdict(list)
    for event in (*spans(events, OPERATORS), *compiling):
        by_thread[event.pid, event.tid].append(event)
    threads = list(map(_nested, by_thread.values()))
    nodes = [node for of_thread in threads for node in of_thread]

    if kernels := spans(events, GPU_WORK):
        return Forest(nodes, True, _charge(kernels, spans(events, LAUNCHES), threads))
    for node in nodes:
        node.time += node.event.dur
        if node.parent:
            node.parent.time -= node.event.dur
    return Forest(nodes, False, 0)


def is_compiling(event: Event) -> bool:
    """Return whether an event is a step in which `torch.compile` traces or tunes the model."""
    return event.name == "dynamo" or event.name.endswith(" (dynamo_timed)")


def _nested(operators: Iterable[Event]) -> list[Node]:
    """Return the nodes of one thread, in the order in which they start."""
    nodes: list[Node] = []
    parent = None
    for event in sorted(operators, key=lambda one: (one.ts, -one.dur)):
        while parent and parent.event.end - event.ts < max(TOLERANCE, event.dur / 2):
            parent = parent.parent
        if parent:
            parent.children = parent.children or []
            parent.children.append(event)
        nodes.append(parent := Node(event, parent))
    return nodes


def _charge(
    kernels: Iterable[Event], launches: Iterable[Event], threads: list[list[Node]]
) -> float:
    """Add each kernel's time to the operator that launched it. Return the time of the others."""
    by_id = {node.event.operator_id: node for nodes in threads for node in nodes}
    by_thread = {nodes[0].event.thread: nodes for nodes in threads}
    by_correlation = {launch.correlation: launch for launch in launches}
    by_id.pop(None, None)
    by_correlation.pop(None, None)
    outside = 0.0
    for kernel in kernels:
        node = by_id.get(kernel.operator_id)
        if node is None and (launch := by_correlation.get(kernel.correlation)):
            # Older traces round to microseconds, so only a launch's middle is surely inside.
            node = _innermost(by_thread.get(launch.thread, []), launch.ts + launch.dur / 2)
        if node:
            node.time += kernel.dur
        else:
            outside += kernel.dur
    return outside


def _innermost(nodes: list[Node], moment: float) -> Node | None:
    """Return the innermost of a thread's operators that was running at this moment."""
    started = bisect_right(nodes, moment, key=lambda node: node.event.ts)
    node = nodes[started - 1] if started else None
    while node and node.event.end < moment:
        node = node.parent
    return node

"""This module divides a trace's time among its operators, so that each moment counts once.

Operators are nested: `linear` calls `addmm`, and the time of the one includes the other's.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from tensorbench_shapes.trace.events import Event, spans

OPERATORS = ("cpu_op", "operator")
GPU_WORK = ("kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset")

NO_OPERATOR = "kernels outside any operator"

TOLERANCE = 0.002
"""Events that overlap by fewer microseconds than this are neighbors. A trace rounds each start and
each duration to a nanosecond, so neighbors can seem to overlap slightly.
"""


@dataclass(slots=True)
class Span:
    """A span is the time that is charged to one call of an operator.

    For a known operator, it includes all the operators that it calls. For any other, it excludes
    them.
    """

    event: Event
    time: float = 0
    known: bool = False


def partition(events: list[Event], known: Container[str]) -> Iterator[Span]:
    """Yield spans whose times add up to the trace's.

    That is the time of the GPU's work if the trace has any, or else that of the operators.
    """
    gpu_time: defaultdict[int | None, float] = defaultdict(float)
    for kernel in spans(events, GPU_WORK):
        gpu_time[kernel.external_id] += kernel.dur
    on_gpu, unattributed = bool(gpu_time), gpu_time.pop(None, 0)
    threads = defaultdict(list)
    for operator in spans(events, OPERATORS):
        threads[operator.pid, operator.tid].append(operator)
    for operators in threads.values():
        yield from _spans_of_thread(operators, known, gpu_time if on_gpu else None)
    yield Span(Event(name=NO_OPERATOR), unattributed + sum(gpu_time.values()))


def _spans_of_thread(
    operators: Iterable[Event], known: Container[str], gpu_time: dict[int | None, float] | None
) -> list[Span]:
    """Return one thread's spans, and remove from `gpu_time` the work that they launched."""
    found: list[Span] = []
    ancestors: list[tuple[float, Span]] = []
    for event in sorted(operators, key=lambda one: (one.ts, -one.dur)):
        while ancestors and ancestors[-1][0] - event.ts < max(TOLERANCE, event.dur / 2):
            ancestors.pop()
        parent = ancestors[-1][1] if ancestors else None
        if parent and parent.known and event.name != parent.event.name:
            span = parent
        else:
            found.append(span := Span(event, known=event.name in known))
            if parent:
                # Autocast calls an operator again, in the type that really runs.
                parent.known = False
        if gpu_time is not None:
            span.time += gpu_time.pop(event.external_id, 0)
        else:
            span.time += event.dur
            if parent:
                parent.time -= event.dur
        ancestors.append((event.ts + event.dur, span))
    return found

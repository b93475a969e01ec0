"""Finds devices in a short-lived process, so that the parent loads none of their libraries."""

from collections.abc import Sequence
from typing import Any

from tensorbench.measure.messages import Discover
from tensorbench.measure.process import WorkerLost, WorkerProcess, wait_for_news


def probe(plugins: Sequence[str], kill_after: float, kind: str) -> list[dict[str, Any]] | str:
    """The descriptions of the devices of one kind, or why there are none."""
    worker = WorkerProcess(plugins)
    try:
        worker.send(Discover(kind), kill_after)
        while (found := worker.answer()) is None:
            wait_for_news([worker])
    except WorkerLost as lost:
        return f"looking for {kind} devices, {lost}"
    finally:
        worker.kill()
    answer: list[dict[str, Any]] | str = found
    return answer

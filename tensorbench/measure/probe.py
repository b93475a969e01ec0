"""Asks a short-lived process what the parent must not load libraries to find out."""

from collections.abc import Mapping, Sequence
from typing import Any

from tensorbench.errors import Fault
from tensorbench.measure.messages import DiscoverBackend, DiscoverDevices, Expand, Question
from tensorbench.measure.process import WorkerLost, WorkerProcess, wait_for_news
from tensorbench.plan.axes import Value
from tensorbench.plan.case import Case


class Probe:
    """Its process starts with the first question. Each answer may instead be why there is none."""

    def __init__(self, plugins: Sequence[str], kill_after: float) -> None:
        self._plugins = plugins
        self._kill_after = kill_after
        self._worker: WorkerProcess | None = None

    def devices(self, kind: str) -> Sequence[Mapping[str, Any]] | str:
        found: Sequence[Mapping[str, Any]] | str = self._ask(DiscoverDevices(kind))
        return found or f"there is no {kind} device"

    def versions(self, backend: str) -> Mapping[str, str] | str:
        found: Mapping[str, str] | str = self._ask(DiscoverBackend(backend))
        return found

    def values(self, case: Case, axis: str) -> Sequence[Value] | str:
        found: Sequence[Value] | str = self._ask(Expand(case, axis))
        return found or f"{axis}={case.variant[axis]} stands for nothing here"

    def close(self) -> None:
        if self._worker is not None:
            self._worker.kill()
            self._worker = None

    def _ask(self, question: Question) -> Any:
        self._worker = self._worker or WorkerProcess(self._plugins)
        try:
            self._worker.send(question, self._kill_after)
            while (answer := self._worker.answer()) is None:
                wait_for_news([self._worker])
        except WorkerLost as lost:
            self.close()
            return Fault(lost)
        return answer

"""Answers the planner's questions in a worker, so that the parent loads no backend's libraries."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tensorbench.api import Unsupported, Value, one_line
from tensorbench.api.backend import expanders_of
from tensorbench.plan.case import Case
from tensorbench.results.outcomes import Unmeasured
from tensorbench.workers.case_round import problem_of
from tensorbench.workers.messages import JobFailed
from tensorbench.workers.process import WorkerProcess
from tensorbench.workers.worker import Worker


class Probe:
    """A worker for the planner's questions, which starts when the first is asked."""

    def __init__(self, plugins: Sequence[str], kill_after: float) -> None:
        self._plugins = plugins
        self._kill_after = kill_after
        self._process: WorkerProcess | None = None

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process = None

    def ask(self, question: str, *arguments: object) -> Any:
        """Return the answer to one of `QUESTIONS`, or an `Unmeasured` that says why it has none."""
        self._process = self._process or WorkerProcess(self._plugins)
        try:
            return self._process.run(partial(_answer, question, arguments), self._kill_after)
        except JobFailed as failure:
            self.close()
            return Unmeasured("failed", str(failure))


def _answer(question: str, arguments: Sequence[object], worker: Worker) -> object:
    try:
        return QUESTIONS[question](worker, *arguments)
    except Unsupported as reason:
        return Unmeasured("skipped", str(reason))
    except Exception as error:
        return Unmeasured("failed", one_line(error))


def _devices(worker: Worker, kind: str) -> list[dict[str, Any]]:
    device = worker.catalog.devices[kind]
    with worker.catalog.importing_for(device):
        found = list(map(dict, device.discover()))
    if not found:
        raise Unsupported(f"there is no {kind} device")
    return found


def _versions(worker: Worker, name: str) -> dict[str, str]:
    backend = worker.catalog.backends[name]
    with worker.catalog.importing_for(backend):
        return dict(backend.discover())


def _values(worker: Worker, case: Case, axis: str) -> list[Value]:
    """Return the values of a backend's axis that one such as `all` stands for."""
    worker.open(case.key.place)
    value, backend = case.variant[axis], worker.catalog.backends[str(case.key.backend)]
    expand = expanders_of(backend)[axis, value]
    problem = problem_of(case, worker.catalog)
    with worker.catalog.importing_for(backend):
        values = list(expand(problem, case.axes, worker.catalog.options_for(backend, case.options)))
    if not values:
        raise Unsupported(f"{axis}={value} stands for nothing here")
    return values


QUESTIONS: dict[str, Callable[..., object]] = {
    "devices": _devices,
    "versions": _versions,
    "values": _values,
}

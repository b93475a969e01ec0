"""Runs a plan in rounds: fresh workers for each, and one case at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from tensorbench.measure.messages import Done, Job
from tensorbench.measure.process import WorkerLost, WorkerProcess
from tensorbench.plan.case import Case, Target
from tensorbench.results.record import Measured, Outcome, Record, Unmeasured


class Listener(Protocol):
    def case_started(self, job: Job) -> None: ...

    def case_ended(self, job: Job, record: Record, printed: str) -> None: ...

    def waiting(self) -> None:
        """Called twice a second while a case runs."""


class Scheduler:
    def __init__(self, cases: Sequence[Case], plugins: Sequence[str], cpus: Sequence[int]) -> None:
        """`cpus` are the usable ones, best first."""
        self._cases = cases
        self._plugins = plugins
        self._cpus = cpus
        self._workers: dict[Target, WorkerProcess] = {}
        self.records = [Record.of(case) for case in cases]
        """Always current, so that they can be saved whenever the run ends."""

    def run(self, rounds: int, listener: Listener) -> None:
        try:
            for round_index in range(rounds):
                for index, case in enumerate(self._cases):
                    if self.records[index].status in ("pending", "ok"):
                        self._run_job(index, Job(case, round_index), listener)
                for worker in self._workers.values():
                    worker.finish()
                self._dismiss_all()
        finally:
            self._dismiss_all()

    def _run_job(self, index: int, job: Job, listener: Listener) -> None:
        target = job.case.target
        listener.case_started(job)
        worker = self._worker_for(target)
        try:
            done: Done = worker.ask(job, job.case.options["kill_after"], listener.waiting)
        except WorkerLost as lost:
            done = Done(Unmeasured("failed", str(lost)), reusable=False)
        self.records[index] = self.records[index].after(self._marked(done.outcome, target))
        printed = worker.take_output()
        if not done.reusable:
            self._workers.pop(target).kill()
        listener.case_ended(job, self.records[index], printed)

    def _worker_for(self, target: Target) -> WorkerProcess:
        if target not in self._workers:
            cpus = self._cpus[: target.threads] if target.threads else None
            self._workers[target] = WorkerProcess(self._plugins, target.threads, cpus)
        return self._workers[target]

    def _marked(self, outcome: Outcome, target: Target) -> Outcome:
        if isinstance(outcome, Measured) and (target.threads or 0) > len(self._cpus):
            warning = f"oversubscribed: {target.threads} threads on {len(self._cpus)} core(s)"
            return replace(outcome, warnings=(*outcome.warnings, warning))
        return outcome

    def _dismiss_all(self) -> None:
        while self._workers:
            self._workers.popitem()[1].kill()

"""Keeps the workers of one round, one for each backend and place."""

import time
from collections.abc import Iterable, Iterator, Sequence

from tensorbench.workers.case_job import get_ready
from tensorbench.workers.case_round import CaseRound, Target
from tensorbench.workers.messages import JobFailed
from tensorbench.workers.process import EXIT_SECONDS, WorkerProcess, wait_for_news


class Pool:
    """The workers that are alive. Each is started when it is first needed."""

    def __init__(self, plugins: Sequence[str], cpus: Sequence[int]) -> None:
        self._plugins, self._cpus = plugins, cpus
        self.workers: dict[Target, WorkerProcess] = {}

    def start(self, jobs: Iterable[CaseRound]) -> Iterator[None]:
        """Start the missing workers side by side, and yield until all of them are idle."""
        starting = []
        for job in jobs:
            if job.target not in self.workers:
                self.worker_for(job).send(get_ready, job.case.options["kill_after"])
                starting.append(job.target)
        while starting := [target for target in starting if not self._is_up(target)]:
            wait_for_news(self.workers[target] for target in starting)
            yield

    def worker_for(self, job: CaseRound) -> WorkerProcess:
        if job.target not in self.workers:
            threads = job.case.key.place.threads
            cpus = self._cpus[:threads] if threads else None
            self.workers[job.target] = WorkerProcess(self._plugins, threads, cpus)
        return self.workers[job.target]

    def drop(self, target: Target) -> None:
        self.workers.pop(target).kill()

    def finish(self, seconds_left: float) -> None:
        """Let idle workers exit by themselves, so that profilers can write their files."""
        for worker in self.workers.values():
            worker.dismiss()
        deadline = time.monotonic() + min(EXIT_SECONDS, seconds_left)
        for worker in self.workers.values():
            worker.wait_for_exit(deadline - time.monotonic())
        self.kill()

    def kill(self) -> None:
        for target in list(self.workers):
            self.drop(target)

    def _is_up(self, target: Target) -> bool:
        try:
            return self.workers[target].answer() is not None
        except JobFailed:  # Its first job starts another, and tells of any fault.
            self.drop(target)
            return True

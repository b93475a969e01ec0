import math
from functools import partial
from types import SimpleNamespace

import pytest

from tensorbench.measure.stopping import sampling_seconds
from tensorbench.results.outcomes import Measured, Round
from tensorbench.runner import run
from tensorbench.workers import pool, precompile, scheduler
from tensorbench.workers.case_round import Done
from tensorbench.workers.deadline import Deadline
from tensorbench.workers.messages import Answer
from tensorbench.workers.process import TICK


class Workers:
    """Takes the place of all workers, on a clock of its own."""

    def __init__(self):
        self.now, self.interrupt_after = 0.0, math.inf
        self.call = lambda job: 1e-6
        self.timing = lambda job: "wall"
        self.compiles = lambda job: False
        self.jobs, self.set_ups, self.alive = [], [], []
        self.overlaps = 0
        """How often a case was timed while another worker had something to do."""

    def wait(self, workers):
        self.now = min([self.now + TICK, *(max(self.now, worker.end) for worker in workers)])


class Worker:
    def __init__(self, all_, plugins, threads, cpus):
        self._all, self.cpus, self.end = all_, cpus, 0.0
        self.dismiss = self.wait_for_exit = self.take_output = str
        all_.alive.append(self)

    def send(self, sent, _):
        job = sent.args[0] if isinstance(sent, partial) else None
        all_, self._answer, seconds = self._all, True, 0.5
        if job and job.only_set_up:
            all_.set_ups.append((job, self.cpus))
        elif job:
            if len(all_.jobs) >= all_.interrupt_after:
                raise KeyboardInterrupt
            all_.jobs.append(job)
            all_.overlaps += any(other.end > all_.now for other in all_.alive)
            call = all_.call(job)
            measured = Measured(Round.from_samples([call], 1, "criterion", {}), all_.timing(job))
            self._answer = Done(measured, reusable=True, compiled=all_.compiles(job))
            seconds = 0.1 + 2 * call + sampling_seconds(job.case.options, call, job.share)
        self.end = all_.now + seconds

    def answer(self):
        return Answer(self._answer) if self._all.now >= self.end else None

    def kill(self):
        self._all.alive.remove(self)


@pytest.fixture
def workers(monkeypatch):
    all_ = Workers()
    for module in (pool, precompile):
        monkeypatch.setattr(module, "WorkerProcess", partial(Worker, all_))
    for module in (pool, precompile, scheduler):
        monkeypatch.setattr(module, "wait_for_news", all_.wait)
    monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=lambda: all_.now))
    monkeypatch.setattr(run, "Deadline", partial(Deadline, clock=lambda: all_.now))
    monkeypatch.setattr(run.resources, "cpu_loads", lambda: {0: 0.0, 1: 0.0})
    return all_

"""Fills a backend's compile cache on many cores at once, while nothing is being timed."""

import random
from collections.abc import Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from tensorbench.results.key import Key
from tensorbench.workers.case_job import run_round
from tensorbench.workers.case_round import CaseRound
from tensorbench.workers.messages import JobFailed
from tensorbench.workers.process import WorkerProcess, wait_for_news

MAX_WORKERS = 16
"""Each worker loads a compiler of its own, so a large machine's memory needs a limit."""

JOBS_PER_WORKER = 3
"""With fewer jobs than this, starting a worker would cost more than it saves."""


def set_up_jobs(jobs: Iterable[CaseRound]) -> list[CaseRound]:
    """Return a job that only sets up, on one thread, for each distinct problem and variant."""
    distinct: dict[Key, CaseRound] = {}
    for job in jobs:
        key, place = job.case.key, job.case.key.place
        key = replace(key, place=place._replace(threads=place.threads and 1), repeat=1)
        distinct.setdefault(key, CaseRound(replace(job.case, key=key), 0, only_set_up=True))
    return list(distinct.values())


def cpus_for(jobs: Sequence[CaseRound], cpus: Sequence[int]) -> Sequence[int]:
    """Return the CPUs on which to compile ahead, or none if that would save no time."""
    count = min(len(cpus), len(jobs) // JOBS_PER_WORKER, MAX_WORKERS)
    return cpus[:count] if count > 1 else ()


def run(
    jobs: Sequence[CaseRound], plugins: Sequence[str], cpus: Sequence[int]
) -> Generator[None, None, None]:
    """Run the jobs, yielding while it waits. A fault is left for the case's own round to find."""
    # Neighbours tend to need the same code, which two workers would then both compile.
    waiting = iter(random.Random(0).sample(jobs, len(jobs)))

    def give_next(worker: WorkerProcess) -> bool:
        if job := next(waiting, None):
            worker.send(partial(run_round, job), job.case.options["kill_after"])
        return job is not None

    def is_busy(worker: WorkerProcess) -> bool:
        try:
            return worker.answer() is None or give_next(worker)
        except JobFailed:
            return False

    with ExitStack() as stack:
        busy = []
        for cpu in cpus:
            busy.append(WorkerProcess(plugins, 1, [cpu]))
            stack.callback(busy[-1].kill)
        busy = list(filter(give_next, busy))
        while busy := list(filter(is_busy, busy)):
            wait_for_news(busy)
            yield

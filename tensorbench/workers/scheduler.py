"""Runs a plan in rounds: fresh workers for each, and one case at a time, the cheapest first."""

import math
import time
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from typing import NamedTuple

from tensorbench.api import NANO, Device
from tensorbench.plan.case import Case
from tensorbench.registry.sources import Sources
from tensorbench.results.outcomes import Measured, Outcome, Unmeasured
from tensorbench.results.record import Record, grouped
from tensorbench.workers import precompile
from tensorbench.workers.added_rounds import ADDED_SHARE, extended, may_be_extended
from tensorbench.workers.case_job import run_round
from tensorbench.workers.case_round import CaseRound, Done
from tensorbench.workers.deadline import SHORTENED, Deadline, fit_first_rounds
from tensorbench.workers.estimate import Countdown, Estimate
from tensorbench.workers.messages import JobFailed
from tensorbench.workers.pool import Pool
from tensorbench.workers.process import TICK, wait_for_news

ESTIMATING_SHARE = 0.01
"""Estimating may take this share of a run. It is costly for a plan of very many cases."""

COMPILING_SHARE = 0.4
"""Compiling ahead may take this share of what is left of `--budget`, so most is for timing."""


class Event(NamedTuple):
    """News of a run: a job has started, or with a record has ended. With no job, time passed."""

    job: CaseRound | None = None
    record: Record | None = None
    printed: str = ""


def _contest(case: Case) -> object:
    """Return what a case shares with the rivals that it is ranked against."""
    return case.key.problem, case.key.methods, case.key.place


class Scheduler:
    """Decides which round runs next, sends it to a worker, and keeps the records."""

    def __init__(
        self,
        cases: Sequence[Case],
        devices: Mapping[str, Device],
        plugins: Sequence[str],
        cpus: Sequence[int],
        only_check: bool = False,
        earlier: Sequence[Record] = (),
        deadline: Deadline | None = None,
        sources: Sources | None = None,
    ) -> None:
        """`cpus` are the usable ones, best first. The first cases continue `earlier` records."""
        self.cases = cases
        self.rounds = 1 if only_check else max((c.options["rounds"] for c in cases), default=0)
        self.records = [*earlier, *map(Case.new_record, cases[len(earlier) :])]
        """These are always current, so that they can be saved whenever the run ends."""
        self.running: list[str] = []
        """The names of the cases that were started, and have no outcome yet."""
        self.dumped = False
        self._only_check, self._plugins, self._cpus = only_check, plugins, cpus
        self._estimate, self._next_estimate = Estimate(devices), 0.0
        self._problems = self._estimate.cheapest_first(cases)
        self._devices, self._sources = devices, sources
        self._rivals = grouped(range(len(cases)), lambda index: _contest(cases[index]))
        self._has_dropped_rounds = False
        self._pool = Pool(plugins, cpus)
        self._most_rounds = max(map(self._planned, self.records), default=0)
        self._compiles: dict[str | None, bool] = {}
        """The backends that were seen to compile, and whether the rest is yet to be compiled."""
        self._deadline = deadline or Deadline(None)
        self._share = 1.0
        """The share of their sampling time that the deadline leaves to first rounds."""
        self._countdown = Countdown(self.expected_seconds(self._deadline.left))

    def run(self, parallel_devices: bool = False) -> Generator[Event, None, None]:
        """Run all rounds, and yield the news. However it ends, no worker is left."""
        try:
            with closing(self._run_rounds(parallel_devices)) as events:
                for event in events:
                    yield event
                    if self._deadline.has_passed:  # A case that is running stays as it was.
                        break
        finally:
            self._pool.kill()

    def rounds_left(self, record: Record) -> int:
        """Return how many of a case's planned rounds are not yet measured."""
        going = record.status == "pending" or (record.status == "ok" and not self._only_check)
        return max(0, self._planned(record) - len(record.rounds)) if going else 0

    def seconds_left(self) -> float:
        """Return the time left for a progress bar. It changes smoothly, and is cheap to ask."""
        return self._countdown.seconds()

    def expected_seconds(self, limit: float = math.inf) -> float:
        """Estimate the seconds for all that is left, but stop adding at the limit."""
        jobs = (job for index in range(len(self.cases)) for job in self._expected_jobs(index))
        total = 0.0
        for seconds in self._estimate.each(jobs, self._pool.workers):
            if (total := total + seconds) >= limit:
                return limit
        return total

    def first_rounds_that_fit(self) -> tuple[int, float]:
        """Return how many first rounds fit before the deadline, and their share of sampling."""
        jobs, seconds = self._first_rounds(), self._deadline.left
        return fit_first_rounds(jobs, seconds, self._estimate, self._pool.workers)

    def _planned(self, record: Record) -> int:
        return 1 if self._only_check else record.rounds_planned

    def _job(self, index: int, round_index: int) -> CaseRound:
        case, record = self.cases[index], self.records[index]
        job = CaseRound(case, round_index, record.ns_per_op, self._only_check, record.restored)
        return job.with_share(ADDED_SHARE) if round_index >= case.options["rounds"] else job

    def _due(self, indices: Iterable[int], round_index: int) -> dict[int, CaseRound]:
        records = ((index, self.records[index]) for index in indices)
        due = (i for i, one in records if len(one.rounds) == round_index and self.rounds_left(one))
        return {index: self._job(index, round_index) for index in due}

    def _first_rounds(self) -> list[CaseRound]:
        return [job for problem in self._problems for job in self._due(problem, 0).values()]

    def _expected_jobs(self, index: int) -> list[CaseRound]:
        record, options = self.records[index], self.cases[index].options
        if not (left := self.rounds_left(record)):
            return []
        job = self._job(index, len(record.rounds))
        call_ns = self._estimate.call(job) / NANO
        left += not self._only_check and may_be_extended(record, options, call_ns)
        later = (self._job(index, job.round_index + ahead) for ahead in range(1, left))
        return [job, *(each._replace(earlier_ns=call_ns) for each in later)]

    def _cost(self, jobs: Iterable[CaseRound]) -> float:
        return sum(self._estimate.each(jobs, self._pool.workers))

    def _revise_estimate(self) -> None:
        """Estimate anew. This is done between jobs, so that it takes no core from one."""
        if (started := time.monotonic()) < self._next_estimate:
            return
        self._countdown.expect(self.expected_seconds(self._deadline.left))
        if self._deadline.left < math.inf:
            _, self._share = self.first_rounds_that_fit()
        self._next_estimate = started + (time.monotonic() - started) / ESTIMATING_SHARE

    def _run_rounds(self, parallel_devices: bool) -> Generator[Event, None, None]:
        for round_index in takewhile(lambda index: index < self._most_rounds, count()):
            for problem in takewhile(lambda _: self._deadline.left, self._problems):
                yield from self._run_problem(problem, round_index, parallel_devices)
                while self._has_dropped_rounds:
                    self._has_dropped_rounds = False
                    for again in range(round_index + 1):
                        yield from self._run_problem(problem, again, parallel_devices)
            self._pool.finish(self._deadline.left)

    def _run_problem(self, indices: list[int], round_index: int, at_once: bool) -> Iterator[Event]:
        """Run a round of a problem. With `at_once`, its cases on several devices run together."""
        due = self._due(indices, round_index)
        # Rivals get a further round all or none. A first is worth having for any of them.
        if not due or (round_index and self._cost(due.values()) > self._deadline.left):
            return
        yield from self._compile_ahead()
        yield from (Event() for _ in self._pool.start(due.values()))

        def step_of(index: int) -> object:
            key = self.cases[index].key
            return replace(key, place=key.place._replace(device=None)) if at_once else key

        for step in grouped(due, step_of).values():
            self._revise_estimate()
            jobs = {
                index: self._timed_as_rivals(job if round_index else job.with_share(self._share))
                for index, job in self._due(step, round_index).items()
            }
            longest = max((self._cost([job]) for job in jobs.values()), default=0.0)
            if round_index or longest <= self._deadline.left:
                yield from self._run_together(jobs)

    def _common_timing(self, case: Case, *further: str) -> str | None:
        """Return the method that a case and its rivals must all be timed by, if there is one."""
        timings = {self.records[index].timing for index in self._rivals[_contest(case)]}
        device = self._devices[case.key.place.kind]
        return device.common_timing({*filter(None, timings), *further})

    def _timed_as_rivals(self, job: CaseRound) -> CaseRound:
        if not (timing := self._common_timing(job.case)):
            return job
        options = job.case.options.replacing(timing=timing)
        return job._replace(case=replace(job.case, options=options))

    def _drop_rounds_unlike(self, outcome: Measured, case: Case) -> None:
        """Drop the earlier rounds of a case and its rivals, if this one needs another method."""
        common = self._common_timing(case, outcome.timing)
        if common == self._common_timing(case):
            return
        for index in self._rivals[_contest(case)]:
            if self.records[index].rounds and self.records[index].timing != common:
                self.records[index] = self.cases[index].new_record()
                self._has_dropped_rounds = True

    def _compile_ahead(self) -> Iterator[Event]:
        """Compile the remaining cases of each backend that has just been seen to compile."""
        if not (backends := [name for name, ahead in self._compiles.items() if ahead]):
            return
        self._compiles = dict.fromkeys(self._compiles, False)
        in_time = self._first_rounds()[: self.first_rounds_that_fit()[0]]
        jobs = precompile.set_up_jobs(job for job in in_time if job.case.key.backend in backends)
        end = time.monotonic() + COMPILING_SHARE * self._deadline.left
        cpus = precompile.cpus_for(jobs, self._cpus)
        with closing(precompile.run(jobs, self._plugins, cpus)) as ticks:
            yield from (Event() for _ in takewhile(lambda _: time.monotonic() < end, ticks))

    def _run_together(self, jobs: dict[int, CaseRound]) -> Iterator[Event]:
        for job in jobs.values():
            yield Event(job)
            dump = None if self.dumped else job.case.options["dump"]
            to_send = partial(run_round, job._replace(dump=dump))
            self._pool.worker_for(job).send(to_send, job.case.options["kill_after"])
            self.running.append(job.case.key.name)
        started = last_tick = time.monotonic()
        while jobs:
            wait_for_news(map(self._pool.worker_for, jobs.values()))
            for index, job in list(jobs.items()):
                if ended := self._collect(index, job, started):
                    del jobs[index]
                    self.running.remove(job.case.key.name)
                    yield ended
            if time.monotonic() - last_tick > TICK:
                last_tick = time.monotonic()
                yield Event()

    def _collect(self, index: int, job: CaseRound, started: float) -> Event | None:
        """Record the job's outcome, if it has one yet."""
        worker = self._pool.worker_for(job)
        try:
            if (answer := worker.answer()) is None:
                return None
            done: Done = answer.value
        except JobFailed as failure:
            done = Done(Unmeasured("failed", str(failure)), reusable=False)
        if self._sources and done.loaded:
            self._sources.add(done.loaded)
        if isinstance(done.outcome, Measured):
            self._drop_rounds_unlike(done.outcome, job.case)
        record = self.records[index].after(self._marked(done.outcome, job))
        seconds = time.monotonic() - started
        self._estimate.learn(job, record, seconds)
        self.records[index] = extended(record, job.case.options, seconds)
        self._most_rounds = max(self._most_rounds, self._planned(self.records[index]))
        self.dumped |= done.dumped
        if done.compiled:
            self._compiles.setdefault(job.case.key.backend, True)
        printed = worker.take_output()
        if not done.reusable:
            self._pool.drop(job.target)
        return Event(job, self.records[index], printed)

    def _marked(self, outcome: Outcome, job: CaseRound) -> Outcome:
        if not isinstance(outcome, Measured):
            return outcome
        if job.round_index == 0 and job.share < 1:
            outcome = replace(outcome, round=replace(outcome.round, stopped=SHORTENED))
        if (threads := job.case.key.place.threads or 0) > len(self._cpus):
            cores = f"{len(self._cpus)} cores" if len(self._cpus) > 1 else "one core"
            warning = f"oversubscribed: its {threads} threads share {cores}"
            outcome = replace(outcome, warnings=(*outcome.warnings, warning))
        return outcome

"""Sends the rows of a run to one worker for each device, and keeps the records."""

import os
import time
from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import islice
from typing import NamedTuple

from tensorbench.api import Options, Setup
from tensorbench.judging.job import Job, Verdict, end_run
from tensorbench.judging.plan import REFERENCE, Row
from tensorbench.judging.process import OWN_CODE_SECONDS
from tensorbench.results.key import Place
from tensorbench.results.outcomes import Outcome, Unmeasured
from tensorbench.results.record import Record, grouped
from tensorbench.workers.case_round import CaseRound
from tensorbench.workers.deadline import Deadline
from tensorbench.workers.messages import CannotStart, JobFailed
from tensorbench.workers.process import WorkerProcess, wait_for_news
from tensorbench.workers.scheduler import Event

TYPICAL_SECONDS = 2.0
"""A row is expected to take this long until one has been seen. It is a judgement."""

TIMING_CORES = 2
"""Builds leave this many cores to each device: one for its worker, and one for a solution."""

BUILDS_AHEAD = 2
"""A worker is told of this many builds for each that it may run, so that none waits for a job."""

NO_REFERENCE = "the reference: "
"""This starts the reason of a solution that was skipped for want of a reference."""


class _Kind(NamedTuple):
    """All that a worker takes from its start, and that must be the same for it to be used again."""

    place: Place
    plugins: tuple[str, ...]
    modules: frozenset[str]
    surroundings: tuple[object, ...]


_warm: dict[Place, tuple[_Kind, WorkerProcess]] = {}
"""The idle workers of earlier runs in this process."""

os.register_at_fork(after_in_child=_warm.clear)


def dismiss_warm_workers() -> None:
    while _warm:
        _warm.popitem()[1][1].kill()


@dataclass
class _Lane:
    """A device's worker, and the rows that are left for it."""

    kind: _Kind
    waiting: deque[int]
    to_build: deque[int]
    worker: WorkerProcess | None = None
    running: int | None = None
    seeds: dict[int, Mapping[str, int]] = field(default_factory=dict)
    """The seeds of its latest problem's rows. A solution could read them in the results file."""


class Scheduler:
    """Judges the rows that are pending. Each device has its own, and all work at once."""

    rounds = 1

    def __init__(
        self,
        rows: Sequence[Row],
        earlier: Sequence[Record],
        setups: Mapping[Place, Setup],
        options: Options,
        cores: int,
        deadline: Deadline,
    ) -> None:
        self._rows, self._setups, self._options, self._deadline = rows, setups, options, deadline
        self.records = list(_reopened(rows, earlier))
        """These are always current, so that they can be saved whenever the run ends."""
        self.changed: list[int] = []
        """The indices of the records that have changed since this list was last cleared."""
        pending = [index for index, one in enumerate(self.records) if one.status == "pending"]
        self._lanes = [
            self._lane(place, own)
            for place, own in grouped(pending, lambda at: rows[at].case.key.place).items()
        ]
        self._build_slots = max(1, cores // max(1, len(self._lanes)) - TIMING_CORES)
        self._began, self._ended = time.monotonic(), 0

    def seconds_left(self) -> float:
        taken = (time.monotonic() - self._began) * len(self._lanes)
        each = taken / self._ended if self._ended else TYPICAL_SECONDS
        left = (len(lane.waiting) + (lane.running is not None) for lane in self._lanes)
        return min(self._deadline.left, each * max(left, default=0))

    def run(self, parallel_devices: bool = True) -> Generator[Event, None, None]:
        """Judge all rows, and yield the news. Only a worker that is idle at the end is kept."""
        self._began = time.monotonic()
        try:
            while not self._deadline.has_passed:
                for lane in self._lanes:
                    yield from self._advance(lane)
                if not (
                    busy := [x.worker for x in self._lanes if x.worker and x.running is not None]
                ):
                    break
                wait_for_news(busy)
                yield Event()
        finally:
            for lane in self._lanes:
                self._reveal_seeds(lane)
                self._retire(lane)

    def _lane(self, place: Place, indices: list[int]) -> _Lane:
        rows = self._rows
        modules = frozenset(name for at in indices for name in rows[at].task.modules)
        plugins = tuple(self._options["plugin"])
        sources = [os.stat(one).st_mtime_ns for one in plugins if os.path.isfile(one)]
        # pytest sets a variable to the name of each test, which no worker needs.
        variables = {k: v for k, v in os.environ.items() if k != "PYTEST_CURRENT_TEST"}
        kind = _Kind(place, plugins, modules, (os.getcwd(), variables, sources))
        to_build = deque(at for at in indices if (one := rows[at].solution) and one.builds)
        return _Lane(kind, deque(indices), to_build)

    def _advance(self, lane: _Lane) -> Iterator[Event]:
        """Record the lane's verdict if it has one, and give it its next row if it is free."""
        if lane.running is not None:
            if (verdict := self._verdict(lane)) is None:
                return
            index, lane.running = lane.running, None
            yield from self._conclude(lane, index, verdict)
        if lane.waiting:
            lane.running = index = lane.waiting.popleft()
            lane.worker = lane.worker or self._worker(lane.kind)
            patience = max(OWN_CODE_SECONDS, 2 * self._options["kill_after"])
            lane.worker.send(self._job(lane, index), patience)
            yield Event(self._case_round(index))

    def _conclude(self, lane: _Lane, index: int, verdict: Verdict) -> list[Event]:
        """Record a verdict, which ends the rest of its problem too if the reference has failed."""
        if not verdict.reusable and lane.worker:
            lane.worker.kill()
            lane.worker = None
        ended = [index]
        while verdict.of_reference and self._has_successor(lane, index):
            ended.append(lane.waiting.popleft())
        for at in ended:
            outcomes = verdict.outcomes
            if verdict.of_reference and self._rows[at].solution:
                why = outcomes[0]
                assert isinstance(why, Unmeasured), "the reference has no time"
                outcomes = [Unmeasured("skipped", NO_REFERENCE + why.reason)]
            self._record(at, outcomes)
        if verdict.seeds:
            lane.seeds[index] = verdict.seeds
        if not self._has_successor(lane, index):
            self._reveal_seeds(lane)
        printed = {index: verdict.printed}
        return [Event(self._case_round(at), self.records[at], printed.get(at, "")) for at in ended]

    def _has_successor(self, lane: _Lane, index: int) -> bool:
        """Return whether the lane's next row is of the same problem as this one."""
        return bool(lane.waiting) and self._problem(lane.waiting[0]) == self._problem(index)

    def _verdict(self, lane: _Lane) -> Verdict | None:
        assert lane.worker, "it has a row"
        try:
            if (answer := lane.worker.answer()) is None:
                return None
        except JobFailed as failure:
            outcome = Unmeasured("failed", str(failure), facts={"failure": "crash"})
            printed, of_reference = lane.worker.take_output(), failure.progress.running == REFERENCE
            return Verdict([outcome], printed, reusable=False, of_reference=of_reference)
        verdict: Verdict = answer.value
        return verdict._replace(printed=verdict.printed or lane.worker.take_output())

    def _record(self, index: int, outcomes: Sequence[Outcome]) -> None:
        planned = self.records[index]
        record = reduce(Record.after, outcomes, planned)
        facts = {**planned.facts, **record.facts}
        self.records[index] = replace(record, facts=facts, rounds_planned=len(record.rounds) or 1)
        self.changed.append(index)
        self._ended += 1

    def _reveal_seeds(self, lane: _Lane) -> None:
        for index, seeds in lane.seeds.items():
            record = self.records[index]
            self.records[index] = replace(record, facts={**record.facts, "seeds": (seeds,)})
        self.changed += lane.seeds
        lane.seeds.clear()

    def _job(self, lane: _Lane, index: int) -> Job:
        while lane.to_build and lane.to_build[0] < index:
            lane.to_build.popleft()
        ahead = (self._rows[at] for at in islice(lane.to_build, BUILDS_AHEAD * self._build_slots))
        case, task, solution = self._rows[index]
        return Job(
            case.key.problem,
            task,
            solution,
            lane.kind.place,
            self._setups[lane.kind.place],
            self._options,
            [(row.task, row.solution) for row in ahead if row.solution],
            self._build_slots,
            self._has_successor(lane, index),
        )

    def _worker(self, kind: _Kind) -> WorkerProcess:
        warm_kind, worker = _warm.pop(kind.place, (None, None))
        if worker and warm_kind == kind and worker.is_alive:
            return worker
        if worker:
            worker.kill()
        return WorkerProcess(kind.plugins, kind.place.threads)

    def _retire(self, lane: _Lane) -> None:
        if not (worker := lane.worker):
            return
        if lane.running is None:
            with suppress(JobFailed, CannotStart):
                worker.run(end_run, OWN_CODE_SECONDS)
                # Another thread's run may have left one there meanwhile.
                if _warm.setdefault(lane.kind.place, (lane.kind, worker))[1] is worker:
                    return
        worker.kill()

    def _problem(self, index: int) -> str:
        return self._rows[index].case.key.problem

    def _case_round(self, index: int) -> CaseRound:
        return CaseRound(self._rows[index].case, 0)


def _reopened(rows: Sequence[Row], records: Sequence[Record]) -> Iterator[Record]:
    """Yield the records, but start over with those that lacked a reference which is now retried."""
    is_retried = False
    for row, record in zip(rows, records, strict=True):
        if row.solution is None:
            is_retried = record.status == "pending"
        lacked_it = record.status == "skipped" and str(record.reason).startswith(NO_REFERENCE)
        yield row.new_record() if is_retried and lacked_it else record

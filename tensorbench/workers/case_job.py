"""The job that runs one round of a case from the catalog."""

import io
import time
import zlib
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tensorbench.api import Device, Problem, WrongResult, one_line
from tensorbench.api.backend import implementation_of, precompiles
from tensorbench.host import distance, resources, shared_cache
from tensorbench.measure.arrays import Arrays
from tensorbench.measure.failures import outcome_of
from tensorbench.plan.case import Case
from tensorbench.registry.catalog import Catalog
from tensorbench.registry.sources import LoadedSources
from tensorbench.results.file import write_atomically
from tensorbench.results.outcomes import Measured, Outcome, Unmeasured
from tensorbench.verify.checker import Checker
from tensorbench.verify.rules import Rules
from tensorbench.workers.case_round import SETTING_UP, CaseRound, Done, problem_of
from tensorbench.workers.messages import STARTING, CannotStart
from tensorbench.workers.round import OpRound, run_free_form
from tensorbench.workers.worker import Worker, wait_until_idle

COMPILING_SECONDS = 0.2
"""A set-up that takes longer has compiled, since one that finds its code in a cache takes less."""

SHORT_CALL_NS = 1e5
"""The distance between a longer case's cores is not measured, as it can cost that under 1%."""


def run_round(job: CaseRound, worker: Worker) -> Done:
    """Run a round in a worker. The parent sends `partial(run_round, job)`."""
    if lacking := _lacking(worker.catalog, job.case):
        raise CannotStart(f"the plugins no longer offer {lacking}")
    runner = worker.state(_Runner)
    done = runner.do(job)
    # The pause may be among its times. Only once, for a job may be suspended again and again.
    if worker.was_suspended and done.reusable and isinstance(done.outcome, Measured):
        return runner.do(job)._replace(loaded=done.loaded)
    return done


def get_ready(worker: Worker) -> None:
    """Import what rounds need. As a new worker's first job, this runs beside those of others."""
    worker.release_memory()


class _Runner:
    """Runs the rounds of one worker, and holds what outlasts each of them."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._catalog = worker, worker.catalog
        self._shared: dict[object, Checker] = {}
        self._cpus = resources.usable_cpus()  # A thread pool may narrow this thread's later.
        self._sources = LoadedSources(self._catalog)
        self._dumped = False
        self._running = ""
        self._last_report = 0.0
        self._set_up_seconds: list[float] = []

    def do(self, job: CaseRound) -> Done:
        self._running = job.case.key.name
        loaded = self._sources.new()  # Now, since the files may be edited during the round.
        notes: dict[str, str] = {}
        facts: dict[str, Any] = {}
        outcome = replace(self._attempt(job, notes, facts), notes=notes, facts=facts)
        if isinstance(outcome, Measured) and _is_short_and_threaded(job, outcome):
            trip = distance.round_trip_ns(self._cpus)
            outcome = replace(outcome, round=replace(outcome.round, round_trip_ns=trip))
        if isinstance(outcome, Measured) and _uses_the_shared_cache(job):
            copy = shared_cache.copy_ns()
            outcome = replace(outcome, round=replace(outcome.round, shared_cache_ns=copy))
        status = outcome.status if isinstance(outcome, Unmeasured) else "ok"
        if job.only_check:
            reusable = status != "failed"
        else:
            # A kernel that misbehaved may have damaged the process, and the next would pay.
            behaved = status in ("ok", "skipped")
            reusable = behaved and self._worker.release_memory() and wait_until_idle()
        loaded = {**loaded, **self._sources.new()}
        return Done(outcome, reusable, self._dumped, self._has_compiled(job), loaded)

    def _has_compiled(self, job: CaseRound) -> bool:
        """Return whether a set-up has compiled. The first cannot tell: it imports the compiler."""
        backend = self._catalog.backends.get(job.case.key.backend or "")
        slow = max(self._set_up_seconds[1:], default=0.0) > COMPILING_SECONDS
        return bool(slow and backend and precompiles(backend))

    def _attempt(self, job: CaseRound, notes: dict[str, str], facts: dict[str, Any]) -> Outcome:
        catalog, key = self._catalog, job.case.key
        tested = catalog.backends[key.backend] if key.backend else catalog.benchmarks[key.benchmark]
        try:
            with catalog.importing_for(tested):
                return self._run(job, notes, facts)
        except CannotStart:
            raise
        except (Exception, SystemExit) as error:
            stage = self._worker.progress.stage
            # Once the operands fit, it is the kernel's fault. A free-form benchmark makes its own.
            sized = stage == STARTING or job.case.key.backend is None
            if isinstance(error, MemoryError) and sized:
                return Unmeasured("skipped", f"out of memory: {one_line(error)}")
            return outcome_of(error, stage)

    def _run(self, job: CaseRound, notes: dict[str, str], facts: dict[str, Any]) -> Outcome:
        self._report(STARTING)
        case = job.case
        criterion = self._catalog.criterion(case.options["stopping_criterion"])
        device = self._worker.open(case.key.place)
        if case.key.backend is None:
            benchmark = self._catalog.benchmarks[case.key.benchmark]
            return run_free_form(benchmark, criterion, job, self._report)
        problem = problem_of(case, self._catalog)
        backend = self._catalog.backends[case.key.backend]
        implementation = implementation_of(backend, problem)
        if implementation is None:
            raise CannotStart(f"{backend.name} no longer implements {problem.name}")
        arrays = Arrays(self._catalog.libraries.values(), device)
        one = OpRound(
            implementation,
            device,
            criterion,
            job,
            self._report,
            arrays,
            notes,
            facts,
            for_backend=partial(self._catalog.options_for, backend),
            for_device=partial(self._catalog.options_for, device),
        )
        checker = (self._shared_checker if job.only_check else _new_checker)(problem, device, job)
        if job.only_set_up:
            return one.set_up(checker)
        try:
            return one.check(checker) if job.only_check else one.run(checker)
        except WrongResult as wrong:
            if not (job.dump and checker.evidence):
                raise
            np.savez(content := io.BytesIO(), **checker.evidence)
            write_atomically(job.dump, content.getvalue())
            self._dumped = True
            raise WrongResult(f"{wrong}; its arrays are in {job.dump}", wrong.worst) from None

    def _shared_checker(self, problem: Problem, device: Device, job: CaseRound) -> Checker:
        # The latest checker is kept, so that a problem's many algorithms share its references.
        if (task := (job.case.key.problem, job.case.key.methods)) not in self._shared:
            self._shared.clear()
            self._worker.release_memory()
            self._shared[task] = _new_checker(problem, device, job)
        return self._shared[task]

    def _report(self, stage: str) -> None:
        now = time.monotonic()
        if self._worker.progress.stage == SETTING_UP and stage != STARTING:
            self._set_up_seconds.append(now - self._last_report)
        self._last_report = now
        self._worker.report(stage, self._running)


def _uses_the_shared_cache(job: CaseRound) -> bool:
    on_threads = job.case.key.place.threads is not None
    return on_threads and not job.only_check and job.case.bytes > shared_cache.private_bytes()


def _is_short_and_threaded(job: CaseRound, measured: Measured) -> bool:
    return (job.case.key.place.threads or 1) > 1 and measured.round.median_ns < SHORT_CALL_NS


def _lacking(catalog: Catalog, case: Case) -> str | None:
    """Name what the parent planned with, if an edit of a plugin has since taken it away."""
    key, criterion = case.key, case.options["stopping_criterion"]
    needs = {
        f"the benchmark {key.benchmark}": case.problem or key.benchmark in catalog.benchmarks,
        f"the backend {key.backend}": key.backend in (None, *catalog.backends),
        f"the device {key.place.kind}": key.place.kind in catalog.devices,
        f"the criterion {criterion}": criterion in catalog.criteria,
    }
    return next((name for name, there in needs.items() if not there), None)


def _new_checker(problem: Problem, device: Device, job: CaseRound) -> Checker:
    # Every backend of a problem gets the same data, and every round gets other data.
    # The seed is not from the case's name, so that a failure reproduces under another.
    seed = zlib.crc32(f"{[tensor.shape for tensor in problem.inputs]} {job.round_index}".encode())
    options = job.case.options
    rules = Rules(problem, job.case.key.methods, options["rtol"], options["atol"], bool(job.dump))
    return Checker(problem, device, seed, rules)

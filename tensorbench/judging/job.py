"""The job that a worker is sent for each row, and what the worker keeps from one to the next."""

import gc
import time
import warnings
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

from tensorbench.api import Options, Setup, Solution, Task
from tensorbench.judging import child
from tensorbench.judging.builds import Builds, with_cache
from tensorbench.judging.evaluation import Evaluation
from tensorbench.judging.forks import ForkServer, ServerLost
from tensorbench.judging.plan import REFERENCE, Itself
from tensorbench.judging.prepared import PreparedTask
from tensorbench.judging.process import OWN_CODE_SECONDS, SolutionFailed, SolutionProcess
from tensorbench.measure.arrays import Arrays
from tensorbench.measure.failures import outcome_of
from tensorbench.results.key import Place
from tensorbench.results.outcomes import Measured, Outcome, Unmeasured
from tensorbench.workers.worker import Worker

SERVER_SECONDS = 30.0
"""The fork server gets this long to answer, which is ample to remove a folder of many files."""

SHARE_OF_MEMORY = 4
"""A solution is given room for this many times the operands: for two results, and temporaries."""


class Verdict(NamedTuple):
    """What came of one row."""

    outcomes: Sequence[Outcome]
    printed: str = ""
    seeds: Mapping[str, int] | None = None
    reusable: bool = True
    """Whether the worker can take another job."""

    of_reference: bool = False
    """Whether it says why the problem cannot be set up, whichever row was asked for."""


@dataclass(frozen=True)
class Job:
    """A request to judge one solution, or with None the reference."""

    problem: str
    """What tells the task from others of this run. The worker keeps the latest set up."""

    task: Task
    solution: Solution | None
    place: Place
    setup: Setup
    options: Options
    upcoming: Sequence[tuple[Task, Solution]] = ()
    """The solutions to build, in order, which may begin with this one."""

    build_slots: int = 1
    has_successor: bool = False
    """Whether another solution follows, whose process may as well start now."""

    def __call__(self, worker: Worker) -> Verdict:
        try:
            for module in (*self.task.modules, *worker.catalog.devices[self.place.kind].modules):
                import_module(module)
        except ModuleNotFoundError as error:
            missing = Unmeasured("skipped", f"it needs {error.name}, which is not installed")
            return Verdict([missing], of_reference=True)
        return worker.state(Judge).judge(self)


def end_run(worker: Worker) -> None:
    """End a run: give back its memory and its processes, and stay warm for the next."""
    worker.state(Judge).end_run()


class Judge:
    """What a worker holds for judging: the fork server, the builds, and the latest problem."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        # A collection would walk all of the libraries' objects, and in a fork copy their pages too.
        gc.freeze()
        _show_each_warning_once()
        main = partial(child.serve, worker.catalog)
        self._server = ForkServer(main, worker.descriptors, SERVER_SECONDS)
        self._builds = Builds(self._fork, self._sleep)
        self._device = ExitStack()
        self._arrays: Arrays | None = None
        self._prepared: PreparedTask | None = None
        self._problem: str | None = None
        self._spare: SolutionProcess | None = None

    def judge(self, job: Job) -> Verdict:
        self._job = job
        try:
            verdict = self._judge(job)
        except ServerLost as error:
            lost = Unmeasured("failed", str(error), facts={"failure": "crash"})
            return Verdict([lost], reusable=False)
        return verdict._replace(seeds=self._prepared.seeds if self._prepared else None)

    def end_run(self) -> None:
        self._builds.stop()
        self._drop_problem()

    def _judge(self, job: Job) -> Verdict:
        is_host = self._worker.catalog.devices[job.place.kind].is_host
        if job.problem != self._problem:
            self._drop_problem()
        self._builds.expect(job.upcoming, job.setup, job.build_slots)
        if is_host:  # No core is idle while a kernel is timed there.
            self._builds.finish_all()
        try:
            prepared = self._prepared or self._set_up(job)
        except Exception as error:
            return Verdict([outcome_of(error)], reusable=self._device_works(), of_reference=True)
        if job.solution or job.has_successor:
            self._spare = self._spare or self._started()
        if job.solution:
            return self._try(prepared, job.solution)
        # A new process's heap, and its waking for each request, change a time on the host.
        if is_host and job.has_successor:
            verdict = self._try(prepared, Itself())
            if isinstance(verdict.outcomes[0], Measured):
                return verdict
        return Verdict([prepared.noted(one, {}) for one in prepared.reference.rounds])

    def _set_up(self, job: Job) -> PreparedTask:
        catalog, report = self._worker.catalog, partial(self._worker.report, running=REFERENCE)
        report("being set up")
        if self._arrays is None:
            device = catalog.devices[job.place.kind]
            self._device.enter_context(device.borrowed(job.place.device or 0))
            self._arrays = Arrays(catalog.libraries.values(), device)
        self._prepared = PreparedTask(job.task, job.setup, job.options, self._arrays, report)
        self._problem = job.problem
        return self._prepared

    def _try(self, prepared: PreparedTask, solution: Solution) -> Verdict:
        setup = with_cache(prepared.task, solution, prepared.setup)
        process, self._spare = self._spare, None
        assert process, "one was started for this job"
        assert setup.cache, "it was given one"
        prepared.arrays.make_room(SHARE_OF_MEMORY * prepared.checker.problem.bytes)
        outcomes: Sequence[Outcome]
        try:
            self._worker.report("being built")
            with self._builds.finished(solution, setup.cache):
                process.reply(patience=OWN_CODE_SECONDS)  # To `open`.
                self._spare = self._started() if self._job.has_successor else None
                evaluation = Evaluation(prepared, process, solution, self._worker.report)
                outcomes = evaluation.run(setup, self._spare)
        except SolutionFailed as failure:
            facts = {"failure": failure.kind or "load"}
            outcomes = [Unmeasured("failed", str(failure), facts=facts)]
        except ServerLost:
            raise
        except Exception as error:
            outcomes = [outcome_of(error)]
        finally:
            printed = process.end()
        return Verdict(outcomes, printed, reusable=self._device_works())

    def _started(self) -> SolutionProcess:
        """Have a process start the device. That slows a GPU's calls, so none is timed meanwhile."""
        process, job = self._fork(), self._job
        process.send("open", job.place, job.task, job.setup)
        return process

    def _fork(self) -> SolutionProcess:
        return SolutionProcess(self._server, self._job.options["kill_after"], self._alive)

    def _alive(self) -> None:
        self._worker.report(*self._worker.progress)

    def _sleep(self, seconds: float) -> None:
        self._alive()
        time.sleep(seconds)

    def _drop_problem(self) -> None:
        if self._spare:
            self._spare.end()
        self._prepared = self._problem = self._spare = None
        if self._arrays:
            self._arrays.release()

    def _device_works(self) -> bool:
        """Return whether the device is fit for further work, which a fault on a GPU prevents."""
        try:
            if self._arrays:
                self._arrays.device.synchronize()
            return True
        except Exception:
            return False


def _show_each_warning_once() -> None:
    """Python forgets what it has shown whenever a filter changes, which may be in every call."""
    show, shown = warnings.showwarning, set[tuple[str, str, int]]()

    def once(message: Any, category: Any, file: str, line: int, *rest: Any) -> None:
        if (key := (str(message), file, line)) not in shown:
            shown.add(key)
            show(message, category, file, line, *rest)

    warnings.showwarning = once  # type: ignore[assignment]

"""Carries out a run or a check on this machine, with its progress, results file and exports."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from tensorbench.api import Metric, Options, UsageError
from tensorbench.api.backend import requirements_of
from tensorbench.host import resources
from tensorbench.plan.request import Request
from tensorbench.registry.catalog import Catalog
from tensorbench.registry.sources import Edited, Sources
from tensorbench.report.render.progress import ProgressDisplay
from tensorbench.results import revisions
from tensorbench.results.file import Autosave
from tensorbench.results.record import Record
from tensorbench.results.roofline import Ceilings
from tensorbench.runner import machine
from tensorbench.runner.exports import Exports, attempt_all
from tensorbench.runner.forecast import budget_warning, forecast
from tensorbench.runner.outputs import claimed, keep_earlier_times
from tensorbench.runner.results import Results
from tensorbench.runner.resumption import BUDGET_WARNING, Resumption
from tensorbench.runner.selection import Selection
from tensorbench.workers.deadline import Deadline, as_finished
from tensorbench.workers.messages import CannotStart
from tensorbench.workers.scheduler import Event, Scheduler

log = logging.getLogger(__name__)


class Schedule(Protocol):
    """What a run needs of whatever does its work."""

    records: list[Record]
    rounds: int

    def run(self, parallel_devices: bool) -> Generator[Event, None, None]: ...

    def seconds_left(self) -> float: ...


class SavedRun(ABC):
    """Work on this machine whose records are shown, saved, resumed and exported."""

    losses = ()  # Unlike a run on Slurm, it has no shards to lose.
    _scheduler: Schedule

    def __init__(self, request: Request, catalog: Catalog) -> None:
        self._deadline = Deadline(request.options["budget"])
        self._request, self._catalog, self._options = request, catalog, request.options
        self._exports = Exports(catalog.reporters, request.options)

    def _open(
        self,
        here: dict[str, Any],
        records: Sequence[Record],
        settings: Mapping[str, Any],
        sources: Sources,
        inputs: Iterable[Path] = (),
    ) -> None:
        """Take the files, and refuse what could not be finished before anything can be lost."""
        options, catalog, output = self._options, self._catalog, self._options["output"]
        self.machine = here | {"revision": revisions.current(options["label"])}
        settings = {**self._request.settings(), **settings}
        self._start = Results([self.machine], settings, records, list(catalog.metrics.values()))
        self._exports.require_fit(self._start)
        self._sources = sources
        self._resumption: Resumption | None = None
        with ExitStack() as stack:
            stack.enter_context(claimed(catalog.options.values(), options, inputs))
            if options["resume"] and output.exists():
                self._resumption = self._resume(output)
                self._start = self._resumption.start
            self._claim = stack.pop_all()
        self._autosave = Autosave(output, lambda: self.results) if output else None
        self._replaces = bool(output and output.exists())

    @property
    def results(self) -> Results:
        """The results so far."""
        here = {**self._start.machines[0], "sources": dict(self._sources.known)}
        return replace(self._start, machines=[here], cases=self._records())

    def execute(self) -> None:
        with self._claim:
            if self._resumption:
                self._resumption.begin()
            if self._autosave and not self._replaces:
                self._save()
            try:
                for warning in self.machine["warnings"]:
                    log.warning(warning)
                _watch(self._scheduler, self._options, self._start.metrics, self._save_progress)
                self._tell_what_was_left_out()
            except KeyboardInterrupt:
                log.error(f"interrupted: {self._what_is_kept()}")
                raise
            except (CannotStart, Edited) as error:
                raise type(error)(f"{error}; {self._what_is_kept()}") from None
            finally:
                export = partial(self._exports.write, self.results, replacing=self._has_results())
                save = self._save if self._autosave and self._may_save() else None
                attempt_all(save, export)

    def _resume(self, output: Path) -> Resumption:
        return Resumption(output, self._start, self._catalog, self._sources)

    def _records(self) -> list[Record]:
        """Return the records of the user's cases, without any that were measured besides."""
        return self._scheduler.records[: len(self._start.cases)]

    def _save(self) -> None:
        assert self._autosave, "only a run with a file saves"
        if self._replaces:
            keep_earlier_times(self._options["output"], self.results)
        self._autosave.save()
        self._replaces = False

    @abstractmethod
    def _left_out(self, budget: float) -> str | None:
        """Say what the run that has just ended left out for the budget, if anything."""

    def _tell_what_was_left_out(self) -> None:
        if not (budget := self._options["budget"]):
            return
        text = self._left_out(budget)
        self._scheduler.records[:] = map(as_finished, self._scheduler.records)
        if text:
            (here,) = self._start.machines
            here = {**here, "warnings": [*here["warnings"], text], BUDGET_WARNING: text}
            self._start = replace(self._start, machines=[here])
            log.warning(f"{text}; --resume measures the rest" if self._autosave else text)

    def _has_results(self) -> bool:
        """Return whether there is anything to put in the place of an earlier run's files."""
        records = self._records()
        return any(one.rounds for one in records) or not any(one.unfinished for one in records)

    def _may_save(self) -> bool:
        return not self._replaces or self._has_results()

    def _save_progress(self) -> bool:
        """Save the results so far. Return False if that is put off."""
        if self._autosave and self._autosave.due and self._may_save():
            # A disk that is full for a while must not end the run. The last save reports it.
            with suppress(UsageError):
                self._save()
            return True
        return False

    def _what_is_kept(self) -> str:
        if not self._has_results():
            return "nothing was timed, so no file was replaced"
        advice = ", and --resume measures the rest" if self._autosave else ""
        return f"the results hold what was measured{advice}"


class Run(SavedRun):
    """Checks and times the selected cases on this machine, and saves and exports the results."""

    _scheduler: Scheduler

    def __init__(self, selection: Selection) -> None:
        request, catalog, targets = selection.request, selection.catalog, selection.targets
        super().__init__(request, catalog)
        self._plan = plan = selection.plan()
        loads, used = resources.cpu_loads(), {case.key.backend for case in plan.cases}
        backends = [backend for name, backend in catalog.backends.items() if name in used]
        packages = [package for backend in backends for package in requirements_of(backend)]
        here = machine.describe(packages, loads, targets.devices(backends))
        here["versions"] |= targets.versions(backends)
        records = [case.new_record() for case in plan.cases]
        self._open(here, records, {"plan": plan.fingerprint}, Sources(catalog))
        self._scheduler = Scheduler(
            [*plan.cases, *plan.ceilings],
            catalog.devices,
            request.options["plugin"],
            resources.best_cpus_first(loads),
            earlier=self._start.cases,
            deadline=self._deadline,
            sources=self._sources,
        )

    @property
    def results(self) -> Results:
        """The results so far, each against its ceiling if those are measured."""
        results, cases = super().results, self._plan.cases
        if not self._plan.ceilings:
            return results
        (here,) = results.machines
        ceilings = Ceilings(self._scheduler.records[len(cases) :], here.get("ceilings", ()))
        records = list(map(ceilings.placed, results.cases, [case.arithmetic for case in cases]))
        return replace(
            results, machines=[{**here, "ceilings": ceilings.described()}], cases=records
        )

    def unmeasured(self) -> Results:
        """Return the results as they stand with the expected seconds, in place of `execute`."""
        with self._claim:
            seconds = self._scheduler.expected_seconds(self._options["budget"] or math.inf)
            settings = {**self._start.settings, "expected_seconds": seconds}
            return replace(self.results, settings=settings)

    def forecast(self) -> str:
        """Return the text of `--dry-run`, in place of `execute`."""
        with self._claim:
            return forecast(self._scheduler, len(self._plan.cases), self._options["budget"])

    def _left_out(self, budget: float) -> str | None:
        return budget_warning(self._scheduler, len(self._plan.cases), budget)


class Check:
    """Checks the selected cases on this machine, and times none."""

    def __init__(self, selection: Selection) -> None:
        cases, plugins = selection.plan().cases, selection.request.options["plugin"]
        self._options, self._catalog = selection.request.options, selection.catalog
        devices, cpus = self._catalog.devices, resources.usable_cpus()
        self._scheduler = Scheduler(cases, devices, plugins, cpus, only_check=True)
        self.records = self._scheduler.records
        self._claim = ExitStack()
        self._claim.enter_context(claimed(self._catalog.options.values(), self._options))

    def execute(self) -> None:
        try:
            with self._claim:
                _watch(self._scheduler, self._options)
        except KeyboardInterrupt:
            log.error("interrupted: the report holds what was checked")
            raise

    def forecast(self) -> str:
        """Return the text of `--dry-run`, in place of `execute`."""
        with self._claim:
            return forecast(self._scheduler, len(self.records))

    def explanations(self) -> dict[str, list[str]]:
        """Return what plugins say of each wrong case, by its name."""
        found = {}
        for case, record in zip(self._scheduler.cases, self.records, strict=True):
            if record.status == "wrong":
                problem = self._catalog.benchmarks[record.benchmark].problem(case.point)
                own = {name: values[-1] for name, values in record.facts.items()}
                facts = {**case.axes, **record.notes, **own, "backend": record.backend}
                found[record.name] = self._catalog.explain(problem, facts, self._options)
        return found


def _watch(
    scheduler: Schedule,
    options: Options,
    metrics: Sequence[Metric] = (),
    save: Callable[[], bool] | None = None,
) -> None:
    """Run the scheduler, show how it is going, and keep the results file current."""
    display = ProgressDisplay(scheduler.records, scheduler.rounds, options, metrics)
    unsaved = False
    with display, closing(scheduler.run(options["parallel_devices"])) as events:
        for job, record, printed in events:
            if job and record:
                if printed and (job.round_index == 0 or record.status != "ok"):
                    display.say(f"{record.name} printed:\n{printed}")
                if record.faulty and not job.only_check:
                    display.say(f"{record.name}: {record.status}: {record.reason}")
                display.ended(record)
                unsaved = True
            elif job:
                display.started(job.case.key.name, job.round_index)
            display.refresh(scheduler.seconds_left())
            if save and unsaved:
                unsaved = not save()

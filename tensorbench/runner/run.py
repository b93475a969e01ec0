"""Carries out a run or a check on this machine, with its progress, results file and exports."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial

from tensorbench.api import Metric, Options, UsageError
from tensorbench.api.backend import requirements_of
from tensorbench.host import resources
from tensorbench.registry.sources import Edited, Sources
from tensorbench.report.render.progress import ProgressDisplay
from tensorbench.results import revisions
from tensorbench.results.file import Autosave
from tensorbench.results.roofline import Ceilings
from tensorbench.runner import machine
from tensorbench.runner.exports import Exports, attempt_all
from tensorbench.runner.forecast import budget_warning, forecast
from tensorbench.runner.outputs import claimed
from tensorbench.runner.results import Results
from tensorbench.runner.resumption import BUDGET_WARNING, Resumption
from tensorbench.runner.selection import Selection
from tensorbench.workers.deadline import Deadline, as_finished
from tensorbench.workers.messages import CannotStart
from tensorbench.workers.scheduler import Scheduler

log = logging.getLogger(__name__)


class Run:
    """Checks and times the selected cases on this machine, and saves and exports the results."""

    losses = ()  # Unlike a run on Slurm, it has no shards to lose.

    def __init__(self, selection: Selection) -> None:
        """Plan the run, and refuse what could not be finished before there is anything to lose."""
        request, catalog, targets = selection.request, selection.catalog, selection.targets
        self._deadline = Deadline(request.options["budget"])
        self._plan = plan = selection.plan()
        self._options = options = request.options
        self._exports = Exports(catalog.reporters, options)
        loads, used = resources.cpu_loads(), {case.key.backend for case in plan.cases}
        backends = [backend for name, backend in catalog.backends.items() if name in used]
        packages = [package for backend in backends for package in requirements_of(backend)]
        self.machine = machine.describe(packages, loads, targets.devices(backends))
        self.machine["versions"] |= targets.versions(backends)
        self.machine["revision"] = revisions.current(options["label"])

        output = options["output"]
        settings = {**request.settings(), "plan": plan.fingerprint}
        records = [case.new_record() for case in plan.cases]
        self._start = Results([self.machine], settings, records, list(catalog.metrics.values()))
        self._sources = Sources(catalog)
        self._resumption: Resumption | None = None
        with ExitStack() as stack:
            stack.enter_context(claimed(catalog.options.values(), options))
            if options["resume"] and output.exists():
                self._resumption = Resumption(output, self._start, catalog, self._sources)
                self._start = self._resumption.start
            self._claim = stack.pop_all()
        cases, cpus = [*plan.cases, *plan.ceilings], resources.best_cpus_first(loads)
        self._scheduler = Scheduler(
            cases,
            catalog.devices,
            options["plugin"],
            cpus,
            earlier=self._start.cases,
            deadline=self._deadline,
            sources=self._sources,
        )
        self._autosave = Autosave(output, lambda: self.results) if output else None
        self._replaces = bool(output and output.exists())

    @property
    def results(self) -> Results:
        """The results so far."""
        cases, records, (here,) = self._plan.cases, self._scheduler.records, self._start.machines
        here = {**here, "sources": dict(self._sources.known)}
        if self._plan.ceilings:
            ceilings = Ceilings(records[len(cases) :], here.get("ceilings", ()))
            records = list(map(ceilings.placed, records, [case.arithmetic for case in cases]))
            here = {**here, "ceilings": ceilings.described()}
        return replace(self._start, machines=[here], cases=records[: len(cases)])

    def execute(self) -> None:
        with self._claim:
            if self._resumption:
                self._resumption.begin()
            if self._autosave and not self._replaces:
                self._autosave.save()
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
                save = self._autosave.save if self._autosave and self._may_save() else None
                attempt_all(save, export)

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

    def _tell_what_was_left_out(self) -> None:
        if not (budget := self._options["budget"]):
            return
        text = budget_warning(self._scheduler, len(self._plan.cases), budget)
        self._scheduler.records[:] = map(as_finished, self._scheduler.records)
        if text:
            (here,) = self._start.machines
            here = {**here, "warnings": [*here["warnings"], text], BUDGET_WARNING: text}
            self._start = replace(self._start, machines=[here])
            log.warning(f"{text}; --resume measures the rest" if self._autosave else text)

    def _has_results(self) -> bool:
        """Return whether there is anything to put in the place of an earlier run's files."""
        records = self._scheduler.records[: len(self._plan.cases)]
        return any(one.rounds for one in records) or not any(one.unfinished for one in records)

    def _may_save(self) -> bool:
        return not self._replaces or self._has_results()

    def _save_progress(self) -> bool:
        """Save the results so far. Return False if that is put off."""
        if self._autosave and self._autosave.due and self._may_save():
            # A disk that is full for a while must not end the run. The last save reports it.
            with suppress(UsageError):
                self._autosave.save()
            return True
        return False

    def _what_is_kept(self) -> str:
        if not self._has_results():
            return "nothing was timed, so no file was replaced"
        advice = ", and --resume measures the rest" if self._autosave else ""
        return f"the results hold what was measured{advice}"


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
    scheduler: Scheduler,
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

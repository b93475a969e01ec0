"""Carries out `tensorbench judge` on this machine, as a run whose kernels are solutions."""

import os
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from tensorbench.api import CPU, Options, Setup, UsageError
from tensorbench.host import resources
from tensorbench.judging import plan
from tensorbench.judging.scheduler import Scheduler
from tensorbench.plan.request import Request
from tensorbench.registry.catalog import Catalog
from tensorbench.registry.sources import Sources, fingerprint
from tensorbench.report.text import counted
from tensorbench.results.journal import Journal
from tensorbench.results.key import Key, Place
from tensorbench.results.outcomes import Unmeasured
from tensorbench.runner import machine
from tensorbench.runner.resumption import Resumption
from tensorbench.runner.run import SavedRun
from tensorbench.runner.selection import NoMatch
from tensorbench.workers.probe import Probe

DISCOVERY_SECONDS = 120.0
"""Finding the GPUs may take this long, whatever `--kill-after` allows a solution."""


class Selection:
    """The rows that a request asks for, and the devices that they are dealt out to."""

    def __init__(self, request: Request, catalog: Catalog) -> None:
        if sys.platform != "linux":
            raise UsageError("judge needs Linux, whose processes and shared memory it relies on")
        options = request.options
        entries = plan.read(request.patterns, catalog.formats.values())
        self.devices = _devices(options, catalog)
        self.setups = _setups(options, self.devices)
        self.plan = plan.make(entries, options, self.setups)
        if not (self.plan.rows or self.plan.fingerprint):
            raise NoMatch(f"no problem matches the filter {options['benchmark_filter']!r}")


class JudgeRun(SavedRun):
    """Judges the solutions, and saves and exports the results as any run does."""

    _scheduler: Scheduler

    def __init__(self, request: Request, catalog: Catalog) -> None:
        super().__init__(request, catalog)
        options, selection = request.options, Selection(request, catalog)
        rows, files, output = selection.plan.rows, selection.plan.files, options["output"]
        modules = dict.fromkeys(name for row in rows for name in row.task.modules)
        self._journal = Journal(output) if output else None
        self._has_saved = False
        self._open(
            machine.describe(modules, resources.cpu_loads(), selection.devices),
            [row.new_record() for row in rows],
            {"command": "judge", "plan": selection.plan.fingerprint},
            _JudgedSources(catalog, rows),
            inputs=files,
        )
        cores = len(resources.usable_cpus())
        self._scheduler = Scheduler(
            rows, self._start.cases, selection.setups, options, cores, self._deadline
        )

    def _resume(self, output: Path) -> Resumption:
        Journal(output).fold_in()
        return super()._resume(output)

    def _save(self) -> None:
        super()._save()
        self._has_saved = True
        self._scheduler.changed.clear()
        if self._journal:
            self._journal.clear()

    def _save_progress(self) -> bool:
        """Save the results, or if that is put off, add what is new to their journal."""
        is_saved, changed = super()._save_progress(), self._scheduler.changed
        if changed and self._journal and self._has_saved:
            self._journal.add(self._start, [self._scheduler.records[index] for index in changed])
            changed.clear()
        return is_saved

    def _left_out(self, budget: float) -> str | None:
        records = self._scheduler.records
        if not (pending := sum(record.status == "pending" for record in records)):
            return None
        left = f"{pending} of {counted(len(records), 'case')}"
        return f"to end within --budget {budget:g}s, the run left {left} unjudged"


class _JudgedSources(Sources):
    """The code of a run, with the files of problems and solutions, each of which few rows use."""

    def __init__(self, catalog: Catalog, rows: Sequence[plan.Row]) -> None:
        super().__init__(catalog)
        self._of_plugins = set(self.known)
        self._files = {row.case.key: set(map(os.path.realpath, row.files)) for row in rows}
        paths = {path for files in self._files.values() for path in files}
        self.known |= {path: found for path in sorted(paths) if (found := fingerprint(path))}
        self._changed: set[str] = set()

    def resume(self, earlier: Mapping[str, str] | None) -> list[str]:
        self._changed = set(changed := super().resume(earlier))
        return changed

    def affect(self, changed: Collection[str], key: Key) -> bool:
        return any(
            not own.isdisjoint(self._changed) for own in (self._of_plugins, self._files[key])
        )


def _devices(options: Options, catalog: Catalog) -> list[dict[str, Any]]:
    """Describe the GPUs to judge on, which are those of the first kind that has any."""
    wanted, reason = options["devices"], "no plugin supplies one"
    for kind in (name for name, device in catalog.devices.items() if not device.is_host):
        visible = tuple(sorted(item for item in os.environ.items() if "VISIBLE" in item[0]))
        if isinstance(found := _discovered(kind, tuple(options["plugin"]), visible), Unmeasured):
            reason = found.reason
            continue
        if absent := [index for index in wanted or () if index >= len(found)]:
            known = ", ".join(map(str, range(len(found))))
            raise UsageError(f"there is no {kind} device '{absent[0]}'; the devices are {known}")
        return [{"kind": kind, "index": at, **found[at]} for at in wanted or range(len(found))]
    if wanted:
        raise UsageError(f"there is no device '{wanted[0]}': {reason}")
    return []


@cache
def _discovered(kind: str, plugins: Sequence[str], visible: object) -> Any:
    """Ask a worker, but only once for each choice of visible devices."""
    with closing(Probe(plugins, DISCOVERY_SECONDS)) as probe:
        return probe.ask("devices", kind)


def _setups(options: Options, devices: Sequence[Mapping[str, Any]]) -> dict[Place, Setup]:
    threads, *others = options["threads"] or [len(resources.usable_cpus())]
    if others:
        raise UsageError("judge takes one number for --threads")
    if devices:
        places = [Place(one["kind"], device=one["index"]) for one in devices]
        pairs = zip(places, devices, strict=True)
        return {at: Setup(f"{at.kind}:{at.device}", one, options) for at, one in pairs}
    return {Place(CPU, threads): Setup(CPU, {}, options)}

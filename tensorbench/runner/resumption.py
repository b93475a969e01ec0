"""Continues a results file, without the rounds of code that has since been edited."""

import logging
from dataclasses import replace
from pathlib import Path

from tensorbench.api import UsageError
from tensorbench.registry.catalog import Catalog
from tensorbench.registry.sources import Sources
from tensorbench.report.text import counted
from tensorbench.results import resuming
from tensorbench.runner.outputs import keep_a_copy
from tensorbench.runner.results import Results, load

BUDGET_WARNING = "budget_warning"
"""Under this key a machine says which of its warnings `--resume` takes back."""

log = logging.getLogger(__name__)


class Resumption:
    """Works out the results at which a run starts again. Nothing is written before `begin`."""

    def __init__(self, path: Path, fresh: Results, catalog: Catalog, sources: Sources) -> None:
        """Raise UsageError if the run that is about to start, `fresh`, cannot continue the file."""
        stored = _without_budget_warning(load(path))
        if obstacle := resuming.obstacle(stored, fresh, catalog.options.values()):
            raise UsageError(f"cannot resume {path}: {obstacle}")
        if moved := resuming.other_commit(stored, fresh):
            log.warning(f"{path} was begun at the commit {moved}, so it is now marked as dirty")
        self._path, self._edited = path, sources.resume(stored.machines[0].get("sources"))
        begun = {case.name for case in stored.cases if case.status != "pending"}
        # A case that the plan itself skips never ran.
        to_run = (case for case in fresh.cases if case.status == "pending" and case.name in begun)
        self._outdated = {case.name for case in to_run if sources.affect(self._edited, case.key)}
        self.start = Results(**vars(resuming.resumed(stored, fresh, self._outdated)))

    def begin(self) -> None:
        """Say what is kept, and copy the file if any of it is about to be replaced."""
        if self._outdated:
            copy = keep_a_copy(self._path, "before-edit")
            first, *others = self._edited
            more = f" and {counted(len(others), 'other')}" if others else ""
            log.warning(
                f"the code has changed in {first}{more}, so {counted(len(self._outdated), 'case')} "
                f"will be measured from the start; the earlier results are kept in {copy}"
            )
        held = counted(sum(len(record.rounds) for record in self.start.cases), "round")
        log.info(f"resuming {self._path}, which already holds {held}")


def _without_budget_warning(stored: Results) -> Results:
    """Drop the warning of what `--budget` left out, since that is about to be measured."""
    here, *others = map(dict, stored.machines)
    outdated = here.pop(BUDGET_WARNING, None)
    here["warnings"] = [text for text in here["warnings"] if text != outdated]
    return replace(stored, machines=[here, *others])

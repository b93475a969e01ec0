"""Runs `--slurm N`: one shard on each of N nodes, which are merged when they end."""

import logging
import os
import platform
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tensorbench.api import LONG_RUNS, OUTPUT, UsageError
from tensorbench.plan.request import Request, spell
from tensorbench.registry.catalog import Catalog
from tensorbench.registry.sources import Sources
from tensorbench.results import settings
from tensorbench.results.key import Shard
from tensorbench.runner.exports import Exports, attempt_all
from tensorbench.runner.job_array import Cluster, SlurmJob
from tensorbench.runner.outputs import claimed
from tensorbench.runner.report import merge
from tensorbench.runner.results import Results, load

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ShardJob:
    """The work of one node: a shard of the plan, and the file for its results."""

    shard: Shard
    path: Path
    selection: Sequence[str]
    """The arguments that all shards share."""

    resume_flag: str = "--resume"
    """The flag with which it continues a file that is there."""

    def measure(self) -> int:
        """Run the shard on this node. Rounds that another node measured are measured again."""
        stored = self.stored()
        own = [f"--shard={self.shard}", f"--output={self.path}"]
        if stored and stored.machines[0]["hostname"] == platform.node():
            own.append(self.resume_flag)
        return subprocess.call([sys.executable, "-P", "-m", "tensorbench", *self.selection, *own])

    def stored(self) -> Results | None:
        return load(self.path) if self.path.exists() else None


class ShardFiles:
    """The folder beside the output in which each shard keeps its results."""

    def __init__(self, output: Path, count: int, selection: Sequence[str]) -> None:
        self._output = output
        self.folder = output.absolute().with_name(f"{output.name}.shards")
        self.shards = [
            ShardJob(Shard(number, count), self.folder / f"{number}-of-{count}.json", selection)
            for number in range(1, count + 1)
        ]

    def stored(self) -> dict[Path, Results]:
        return {part.path: results for part in self.shards if (results := part.stored())}

    @contextmanager
    def started_afresh(self, superseded: Callable[[], bool]) -> Iterator[None]:
        """Move earlier files aside, lest one hide a lost shard. They return unless superseded."""
        aside = {path: path.replace(path.with_suffix(".old")) for path in self._present()}
        try:
            yield
        finally:
            if superseded():
                for earlier in aside.values():
                    earlier.unlink()
            elif aside:
                for path in self._present():
                    path.unlink()
                for path, earlier in aside.items():
                    earlier.replace(path)

    def left_to_do(
        self,
        asks_the_same: Callable[[Sequence[str]], bool],
        is_edited: Callable[[Results], bool],
        retry: bool,
    ) -> list[ShardJob]:
        """Return the unfinished and outdated shards. Another run's are refused, lest they go."""
        stored = self.stored()
        for path in self._present():
            if path not in stored:
                raise UsageError(f"cannot resume: {path} is of another number of shards")
            if not asks_the_same(arguments := stored[path].settings["arguments"]):
                raise UsageError(f"cannot resume {path}: it was made with: {' '.join(arguments)}")
        if self._output.exists():
            sources = load(self._output).settings.get("merged") or [{}]
            ours = [(one.settings["shard"], one.settings["plan"]) for one in stored.values()]
            if any((source.get("shard"), source.get("plan")) not in ours for source in sources):
                raise UsageError(
                    f"cannot resume {self._output}: it was not merged from those in {self.folder}"
                )
        done = [
            path
            for path, one in stored.items()
            if not any(r.unfinished or (retry and r.status == "failed") for r in one.cases)
            and not is_edited(one)
        ]
        due = [part for part in self.shards if part.path not in done]
        return [replace(part, resume_flag="--retry-failed") for part in due] if retry else due

    def _present(self) -> list[Path]:
        found = self.folder.glob("*-of-*.json")
        return sorted(path for path in found if "." not in path.stem)  # Not the copies of edits.


class SlurmRun:
    """A run whose cases are measured on the nodes of a cluster."""

    def __init__(self, request: Request, catalog: Catalog) -> None:
        """Prepare the jobs. Each node plans for itself, as it may have devices that this lacks."""
        self._request, self._catalog, options = request, catalog, request.options
        self._exports = Exports(catalog.reporters, options)
        uses = [use for use in request.uses if use.option.group not in (LONG_RUNS, OUTPUT)]
        self._selection = spell(request.patterns, uses, request.command)
        self._files = ShardFiles(options["output"], options["slurm"], self._selection)
        self._cluster = Cluster(self._files.folder / "logs", dict(options["slurm_option"]))
        self.results: Results | None = None
        self.losses: list[str] = []

    def execute(self) -> None:
        with claimed(self._catalog.options.values(), self._request.options):
            self._submit_and_collect()

    def _submit_and_collect(self) -> None:
        files, options = self._files, self._request.options
        resume, retry = options["resume"], options["retry_failed"]
        due = files.shards
        if resume:
            due = files.left_to_do(self._asks_the_same, self._is_edited, retry)
        with nullcontext() if resume else files.started_afresh(self._has_results):
            submitted = self._cluster.submit(ShardJob.measure, due) if due else []
            jobs = dict(zip(submitted, due, strict=True))
            try:
                self._wait(jobs)
            finally:
                self._collect(jobs)

    def _has_results(self) -> bool:
        """Return whether there is anything to put in the place of an earlier run's files."""
        stored = self._files.stored()
        cases = [case for results in stored.values() for case in results.cases]
        whole = len(stored) == len(self._files.shards) and not any(c.unfinished for c in cases)
        return whole or any(case.rounds for case in cases)

    def _is_edited(self, shard: Results) -> bool:
        return bool(Sources(self._catalog).resume(shard.machines[0].get("sources")))

    def _asks_the_same(self, earlier: Sequence[str]) -> bool:
        """Return whether a stored shard's arguments select and measure as this run's do."""
        free = {o.flag for o in self._catalog.options.values() if o.group in (LONG_RUNS, OUTPUT)}
        free |= {self._catalog.options[name].flag for name in settings.INCIDENTAL}
        both = earlier, self._selection
        old, new = ([word for word in side if word.partition("=")[0] not in free] for side in both)
        return old == new if self._request.scopes else sorted(old) == sorted(new)

    def _wait(self, jobs: Mapping[SlurmJob, ShardJob]) -> None:
        left = dict(jobs)

        def ended(job: SlurmJob) -> None:
            log.info(f"shard {left.pop(job).shard} has ended; {len(left)} to go")

        try:
            for job, part in jobs.items():
                log.info(f"shard {part.shard} is job {job.job_id}")
            self._cluster.wait(list(jobs), ended)
        except KeyboardInterrupt:
            log.error("interrupted: cancelling the jobs; --resume continues the run")
            for job in left:
                job.cancel(check=False)
            self._cluster.wait(list(left), ended)
            raise

    def _collect(self, jobs: Mapping[SlurmJob, ShardJob]) -> None:
        stored, options = self._files.stored(), self._request.options
        for job, part in jobs.items():
            if loss := _loss(job, part, stored.get(part.path)):
                self.losses.append(loss)
                log.error(f"tensorbench: {loss}")
        if stored:
            merged = merge(list(stored), self._catalog)
            ours = {"arguments": list(self._request.arguments), "by_family": options["by_family"]}
            label = {"label": options["label"]}  # As an option of output, it reached no shard.
            nodes = [{**one, "revision": one["revision"] | label} for one in merged.machines]
            merged = replace(merged, machines=nodes)
            self.results = results = replace(merged, settings={**merged.settings, **ours, **label})
            output, has_results = options["output"], self._has_results()
            save = partial(results.save, output) if has_results or not output.exists() else None
            attempt_all(save, partial(self._exports.write, results, replacing=has_results))


def _loss(job: SlurmJob, part: ShardJob, stored: Results | None) -> str | None:
    """Say what became of a shard that did not finish, or return None if it did."""
    what = "was lost"
    if stored:
        if not (short := sum(record.unfinished for record in stored.cases)):
            return None
        what = f"was cut short, with {short} of {len(stored.cases)} cases unfinished"
    path = job.paths.stdout
    if not path.exists():
        return f"shard {part.shard} {what}: job {job.job_id} never started"
    lines = os.fsdecode(path.read_bytes()).splitlines()
    cause = next((line for line in lines if line.startswith("tensorbench: ")), "")
    return f"shard {part.shard} {what}{cause.removeprefix('tensorbench')}; see {path}"

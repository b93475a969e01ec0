"""`--slurm N`: a shard on each of N nodes, merged when they end."""

import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tensorbench import exit_status
from tensorbench.catalog import Catalog
from tensorbench.cli import syntax
from tensorbench.cli.flags import OUTPUT, SWEEPS
from tensorbench.commands.exports import Exports
from tensorbench.commands.merge import merged
from tensorbench.commands.watching import stop_on_signals
from tensorbench.errors import UsageError
from tensorbench.measure.cluster import Cluster, Job
from tensorbench.plan.request import Request
from tensorbench.plan.shards import Shard
from tensorbench.report import header, table
from tensorbench.results.file import check_writable, dumps, write_atomically
from tensorbench.results.reading import read
from tensorbench.results.record import Results


@dataclass(frozen=True)
class _Part:
    shard: Shard
    path: Path
    selection: Sequence[str]
    """The arguments that all shards share."""

    def measure(self) -> int:
        """On a node. Rounds from another node cannot be continued there, so they are redone."""
        command = [sys.executable, "-P", "-m", "tensorbench", *self.selection]
        command += [f"--shard={self.shard}", f"--output={self.path}"]
        if self.path.exists():
            status = subprocess.call([*command, "--resume"])
            if status != exit_status.BAD_USAGE:
                return status
        return subprocess.call(command)

    def stored(self) -> Results | None:
        return read(self.path) if self.path.exists() else None


def sweep(request: Request, catalog: Catalog, arguments: Sequence[str]) -> int:
    options, output = request.options, request.options["output"]
    exports = Exports(catalog.reporters, options)
    check_writable(output)
    folder = output.absolute().with_name(f"{output.name}.shards")
    cluster = Cluster(folder / "logs", dict(options["slurm_option"]))
    selection = _selection(arguments, catalog)
    shards = [Shard(number + 1, options["slurm"]) for number in range(options["slurm"])]
    parts = [_Part(s, folder / f"{s.number}-of-{s.count}.json", selection) for s in shards]
    due = _unfinished(parts, folder) if options["resume"] else _cleared(parts, folder)

    submitted = cluster.submit(_Part.measure, due) if due else []
    jobs = dict(zip(submitted, due, strict=True))
    interrupted = _wait(cluster, jobs, options["quiet"])

    files = {part.path: stored for part in parts if (stored := part.stored())}
    losses = [text for job, part in jobs.items() if (text := _loss(job, part, files))]
    for text in losses:
        print(f"tensorbench: {text}", file=sys.stderr)
    status = exit_status.PROBLEM_FOUND if losses else exit_status.OK
    if files:
        results = merged(list(files.items()), catalog)
        ours = {"arguments": list(arguments), "by_family": options["by_family"]}
        _deliver(replace(results, settings={**results.settings, **ours}), request, exports)
        status = status or exit_status.of(results.cases)
    return exit_status.INTERRUPTED if interrupted else status


def _selection(arguments: Sequence[str], catalog: Catalog) -> list[str]:
    words = arguments[1:] if arguments[0] == "run" else arguments
    patterns, uses = syntax.read(words, list(catalog.options.values()))
    return syntax.spell(patterns, [use for use in uses if use.option.group not in (SWEEPS, OUTPUT)])


def _cleared(parts: Sequence[_Part], folder: Path) -> list[_Part]:
    """So that no file of an earlier sweep can stand in for a lost shard."""
    check_writable(parts[0].path)
    for path in folder.glob("*-of-*.json"):
        path.unlink()
    return list(parts)


def _unfinished(parts: Sequence[_Part], folder: Path) -> list[_Part]:
    by_path, finished = {part.path: part for part in parts}, set()
    for path in sorted(folder.glob("*-of-*.json")):
        stored = read(path)
        if path not in by_path:
            raise UsageError(f"cannot resume: {path} is of another number of shards")
        made_with = [word for word in stored.settings["arguments"] if word != "--resume"][:-2]
        if made_with != by_path[path].selection:
            raise UsageError(f"cannot resume {path}: it was made with: {' '.join(made_with)}")
        if not any(record.unfinished for record in stored.cases):
            finished.add(path)
    return [part for part in parts if part.path not in finished]


def _wait(cluster: Cluster, jobs: dict[Job, _Part], quiet: bool) -> bool:
    """Whether it was interrupted."""
    left = dict(jobs)

    def say(text: str) -> None:
        if not quiet:
            print(text, file=sys.stderr, flush=True)

    def ended(job: Job) -> None:
        say(f"shard {left.pop(job).shard} has ended; {len(left)} to go")

    with suppress(KeyboardInterrupt):
        stop_on_signals()
        for job, part in jobs.items():
            say(f"shard {part.shard} is job {job.job_id}")
        cluster.wait(list(jobs), ended)
        return False
    print("interrupted: cancelling the jobs; --resume goes on from there", file=sys.stderr)
    for job in left:
        job.cancel(check=False)
    cluster.wait(list(left), ended)
    return True


def _loss(job: Job, part: _Part, files: dict[Path, Results]) -> str | None:
    log = job.paths.stdout
    if stored := files.get(part.path):
        short = sum(record.unfinished for record in stored.cases)
        what = f"was cut short, with {short} of {len(stored.cases)} cases unfinished"
        return f"shard {part.shard} {what}; see {log}" if short else None
    if not log.exists():
        return f"shard {part.shard} was lost: job {job.job_id} never started"
    lines = log.read_text(errors="replace").splitlines()
    cause = next((line for line in lines if line.startswith("tensorbench: ")), "")
    return f"shard {part.shard} was lost{cause.removeprefix('tensorbench')}; see {log}"


def _deliver(results: Results, request: Request, exports: Exports) -> None:
    options = request.options
    text = header.of_all(results.machines) + table.render(results, color=options["color"])
    # These run last to first, and each whether or not another fails.
    with ExitStack() as outputs:
        outputs.callback(exports.show, text)
        outputs.callback(exports.write, results)
        outputs.callback(write_atomically, options["output"], dumps(results))

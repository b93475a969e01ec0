"""`--slurm N`: a shard on each of N nodes, merged when they end."""

import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from tensorbench import exit_status
from tensorbench.catalog import Catalog
from tensorbench.cli import parser, syntax
from tensorbench.commands.exports import Exports, attempt_all
from tensorbench.commands.merge import merged
from tensorbench.commands.shard_files import Part, ShardFiles
from tensorbench.commands.watching import stop_on_signals
from tensorbench.measure.cluster import Cluster, SlurmJob
from tensorbench.options import OUTPUT, SWEEPS, Options
from tensorbench.plan.request import Request
from tensorbench.report import header, table
from tensorbench.results import settings
from tensorbench.results.file import check_writable, dumps, write_atomically
from tensorbench.results.record import Results


def sweep(request: Request, catalog: Catalog, arguments: Sequence[str]) -> int:
    options, output = request.options, request.options["output"]
    exports = Exports(catalog.reporters, options)
    check_writable(output)
    files = ShardFiles(output, options["slurm"], _selection(arguments, catalog))
    cluster = Cluster(files.folder / "logs", dict(options["slurm_option"]))
    due = files.parts
    if options["resume"]:
        due = files.left_to_do(
            lambda earlier: _asked(earlier, catalog) == _asked(arguments, catalog)
        )
    with nullcontext() if options["resume"] else files.started_afresh():
        jobs = dict(zip(cluster.submit(Part.measure, due) if due else [], due, strict=True))
        interrupted = _wait(cluster, jobs, options["quiet"])
        stored = files.stored()

    losses = [
        text for job, part in jobs.items() if (text := _loss(job, part, stored.get(part.path)))
    ]
    for text in losses:
        print(f"tensorbench: {text}", file=sys.stderr)
    status = exit_status.PROBLEM_FOUND if losses else exit_status.OK
    if stored:
        results = merged(list(stored.items()), catalog)
        ours = {"arguments": list(arguments), "by_family": options["by_family"]}
        results = replace(results, settings={**results.settings, **ours})
        attempt_all(
            partial(write_atomically, output, dumps(results)),
            partial(exports.write, results),
            partial(exports.show, header.of_all(results.machines)),
            partial(exports.show, table.render(results, color=options["color"])),
        )
        status = status or exit_status.of(results.cases)
    return exit_status.INTERRUPTED if interrupted else status


def _selection(arguments: Sequence[str], catalog: Catalog) -> list[str]:
    words = arguments[1:] if arguments[0] == "run" else arguments
    patterns, uses = syntax.read(words, list(catalog.options.values()))
    return syntax.spell(patterns, [use for use in uses if use.option.group not in (SWEEPS, OUTPUT)])


def _asked(arguments: Sequence[str], catalog: Catalog) -> object:
    """Which cases these arguments select, and how they are measured."""
    free = {o.name for o in catalog.options.values() if o.group in (SWEEPS, OUTPUT)}
    free.update(settings.INCIDENTAL)

    def given(options: Options) -> dict[str, object]:
        return {name: options[name] for name in options.given - free}

    request = parser.preview(arguments, catalog)
    scopes = [(scope.benchmark, scope.axes, given(scope.options)) for scope in request.scopes]
    return set(request.patterns), request.axes, given(request.options), scopes


def _wait(cluster: Cluster, jobs: dict[SlurmJob, Part], quiet: bool) -> bool:
    """Whether it was interrupted."""
    left = dict(jobs)

    def say(text: str) -> None:
        if not quiet:
            print(text, file=sys.stderr, flush=True)

    def ended(job: SlurmJob) -> None:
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


def _loss(job: SlurmJob, part: Part, stored: Results | None) -> str | None:
    what = "was lost"
    if stored:
        if not (short := sum(record.unfinished for record in stored.cases)):
            return None
        what = f"was cut short, with {short} of {len(stored.cases)} cases unfinished"
    log = job.paths.stdout
    if not log.exists():
        return f"shard {part.shard} {what}: job {job.job_id} never started"
    lines = log.read_text(errors="replace").splitlines()
    cause = next((line for line in lines if line.startswith("tensorbench: ")), "")
    return f"shard {part.shard} {what}{cause.removeprefix('tensorbench')}; see {log}"

"""The `tensorbench` command: arguments, then a plan, then whatever was asked of it."""

import os
import sys
import textwrap
from collections.abc import Sequence
from functools import partial

from tensorbench import catalog as catalogs
from tensorbench import exit_status
from tensorbench.catalog import Catalog
from tensorbench.cli import parser, syntax
from tensorbench.commands.configure import configure
from tensorbench.errors import UsageError
from tensorbench.measure import host
from tensorbench.measure.probe import probe
from tensorbench.plan import axis_spec
from tensorbench.plan.patterns import nearest
from tensorbench.plan.planner import make_plan
from tensorbench.plan.request import Request
from tensorbench.plan.targets import Targets
from tensorbench.report import listing
from tensorbench.version import __version__


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        status = _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except UsageError as error:
        print(f"tensorbench: {error}", file=sys.stderr)
        return exit_status.BAD_USAGE
    except KeyboardInterrupt:
        return exit_status.INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would fail again flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return exit_status.PROBLEM_FOUND
    return status


def _dispatch(arguments: Sequence[str]) -> int:
    catalog = catalogs.load(syntax.named_plugins(arguments))
    for warning in catalog.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    request = parser.parse(arguments, catalog)
    options = request.options
    if options["help"]:
        print(syntax.help_text(catalog.options.values()), end="")
        return exit_status.OK
    if options["help_axes"]:
        print(axis_spec.HELP, end="")
        return exit_status.OK
    if options["version"]:
        print(f"tensorbench {__version__}")
        return exit_status.OK

    find_devices = partial(probe, options["plugin"], options["kill_after"])
    targets = Targets(catalog, len(host.usable_cpus()), find_devices)
    if request.changes and not (options["list"] or options["list_cases"]):
        return configure(request.changes, catalog, targets)
    if options["list"] and not (request.selects or request.axes):
        print(listing.render(catalog, targets, None), end="")
        return exit_status.OK
    plan = make_plan(request, catalog, targets, host.free_memory())
    if not plan.cases:
        print(_no_match(request, catalog), file=sys.stderr)
        return exit_status.PROBLEM_FOUND
    if options["list"]:
        print(listing.render(catalog, targets, {case.benchmark for case in plan.cases}), end="")
        return exit_status.OK
    if options["list_cases"]:
        print(*(case.name for case in plan.cases), sep="\n")
        return exit_status.OK

    # Imported late, to keep --list and --help quick.
    from tensorbench.commands.run import run

    return run(plan, request, catalog, targets, arguments)


def _no_match(request: Request, catalog: Catalog) -> str:
    names = list(catalog.benchmarks)
    wanted = " or ".join(map(repr, request.patterns)) or "anything"
    if request.scopes:
        wanted += f" in {', '.join(dict.fromkeys(scope.benchmark for scope in request.scopes))}"
    if name_filter := request.options["benchmark_filter"]:
        wanted += f" with the filter {name_filter!r}"
    if backends := request.options["backend"]:
        wanted += f" on {', '.join(backends)}"
    suggestion = nearest(request.patterns, names)
    hint = ""
    if suggestion and any(suggestion.lower() in p.lower() for p in request.patterns):
        hint = f"; for the cases there are, try: tensorbench {suggestion} --list-cases"
    elif suggestion:
        hint = f"; did you mean {suggestion!r}?"
    listed = textwrap.fill(f"The benchmarks are: {', '.join(names)}", width=100)
    return f"tensorbench: no case matches {wanted}{hint}\n{listed}"

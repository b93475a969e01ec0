"""The `tensorbench` command: arguments, then a plan, then whatever was asked of it."""

import importlib
import os
import sys
import textwrap
from collections.abc import Sequence
from contextlib import closing

from tensorbench import catalog as catalogs
from tensorbench import exit_status
from tensorbench.catalog import Catalog
from tensorbench.cli import commands, parser, syntax
from tensorbench.commands.configure import configure
from tensorbench.errors import UsageError
from tensorbench.measure import host
from tensorbench.measure.probe import Probe
from tensorbench.plan import axis_spec
from tensorbench.plan.case import Plan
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
    if arguments and arguments[0] in commands.COMMANDS:
        return _work_on_results(arguments[0], arguments[1:], catalog)
    return _plan_and_carry_out(arguments, catalog)


def _work_on_results(name: str, arguments: Sequence[str], catalog: Catalog) -> int:
    command, invocation = commands.COMMANDS[name], commands.parse(name, arguments, catalog)
    if invocation.options["help"]:
        print(syntax.help_text(command.options(catalog), command.page), end="")
        return exit_status.OK
    module = importlib.import_module(f"tensorbench.commands.{name}")
    return int(getattr(module, name)(invocation, catalog))


def _plan_and_carry_out(arguments: Sequence[str], catalog: Catalog) -> int:
    request = parser.preview(arguments, catalog)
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

    if request.command == "check":
        from tensorbench.commands.check import choose_tests

        choose_tests(catalog, options)
    else:
        made = {b.name: b for b in catalog.make_benchmarks("run", options, request.selects)}
        asked_for = any(benchmark.default for benchmark in made.values())
        catalog.benchmarks = made if asked_for else {**catalog.benchmarks, **made}
    request = parser.parse(arguments, catalog)
    only_asks = options["list"] or options["list_cases"]
    if options["slurm"] and not only_asks:
        from tensorbench.commands.sweep import sweep

        # Each node plans for itself: it may have devices that this one lacks.
        return sweep(request, catalog, arguments)
    with closing(Probe(options["plugin"], options["kill_after"])) as probe:
        targets = Targets(catalog, options, len(host.usable_cpus()), probe)
        if request.changes and not only_asks:
            return configure(request.changes, catalog, targets)
        if options["list"] and not (request.selects or request.axes):
            print(listing.render(catalog, targets, None), end="")
            return exit_status.OK
        plan = make_plan(request, catalog, targets, host.free_memory())
        for warning in plan.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        if not (plan.cases or plan.fingerprint):
            print(_no_match(request, catalog), file=sys.stderr)
            return exit_status.PROBLEM_FOUND
        if options["list"]:
            print(listing.render(catalog, targets, {c.benchmark for c in plan.cases}), end="")
            return exit_status.OK
    return _carry_out(plan, request, catalog, targets, arguments)


def _carry_out(
    plan: Plan, request: Request, catalog: Catalog, targets: Targets, arguments: Sequence[str]
) -> int:
    """The commands are imported late, to keep --list and --help quick."""
    if request.options["list_cases"]:
        sys.stdout.writelines(f"{case.name}\n" for case in plan.cases)
        return exit_status.OK
    if request.command == "check":
        from tensorbench.commands.check import check

        return check(plan, request.options, catalog)
    from tensorbench.commands.run import run

    return run(plan, request, catalog, targets, arguments)


def _no_match(request: Request, catalog: Catalog) -> str:
    names = list(catalog.benchmarks)
    wanted = " or ".join(map(repr, request.patterns)) or "anything"
    if request.scopes:
        wanted += f" in {', '.join(dict.fromkeys(scope.benchmark for scope in request.scopes))}"
    if name_filter := request.options["benchmark_filter"]:
        wanted += f" with the filter {name_filter!r}"
    if globs := request.options["gtest_filter"]:
        wanted += f" with the globs {globs!r}"
    if backends := request.options["backend"]:
        wanted += f" on {', '.join(backends)}"
    suggestion = nearest(request.patterns, names)
    hint = ""
    if command := next((word for word in request.patterns if word in commands.COMMANDS), None):
        hint = f"; as a command, {command} must be the first word"
    elif suggestion and any(suggestion.lower() in p.lower() for p in request.patterns):
        hint = f"; '{suggestion} --list-cases' shows its cases, and -a and --threads make others"
    elif suggestion:
        hint = f"; did you mean {suggestion!r}?"
    usual = [name for name, b in catalog.benchmarks.items() if b.default or not b.made]
    more = (
        f", and {len(names) - len(usual)} that --list '.' shows" if len(usual) < len(names) else ""
    )
    listed = textwrap.fill(f"The benchmarks are: {', '.join(usual)}{more}", width=100)
    if not usual:
        listed = "Without a selection, --list-cases shows what there is."
    return f"tensorbench: no case matches {wanted}{hint}\n{listed}"

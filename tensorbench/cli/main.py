"""The `tensorbench` command: which thing is asked for, and its exit status."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from tensorbench.api import UsageError, __version__
from tensorbench.cli import google_flags, help, syntax
from tensorbench.cli.terminal import showing_messages
from tensorbench.plan import axis_spec
from tensorbench.plan.request import Request, make_request
from tensorbench.registry.catalog import Catalog, load
from tensorbench.report.render.layout import Layout, fitted
from tensorbench.runner.selection import ON_RESULTS, NoMatch, Selection

OK, PROBLEM_FOUND, BAD_USAGE, INTERRUPTED = 0, 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with showing_messages():
            all_is_well = _dispatch(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except UsageError as error:
        print(fitted(f"tensorbench: {error}", sys.stderr), file=sys.stderr)
        return PROBLEM_FOUND if isinstance(error, NoMatch) else BAD_USAGE
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would fail again flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PROBLEM_FOUND
    return OK if all_is_well else PROBLEM_FOUND


def _dispatch(arguments: Sequence[str]) -> bool:
    """The commands are imported late, to keep --list and --help quick."""
    catalog, first = load(syntax.named_plugins(arguments)), arguments[0] if arguments else ""
    if first in ON_RESULTS:
        from tensorbench.cli import commands

        return commands.on_results(first, arguments[1:], catalog)
    command, words = (first, arguments[1:]) if first in ("run", "check") else ("run", arguments)
    patterns, uses = syntax.read(google_flags.translated(words), list(catalog.options.values()))
    request = make_request(command, list(arguments), patterns, uses, catalog)
    if (answer := _answer(request, catalog)) is not None:
        print(answer, end="")
        return True
    if request.changes:
        for line in Selection(request, catalog).configure():
            print(fitted(line, sys.stdout), flush=True)
        return True
    from tensorbench.cli import commands

    return (commands.check if command == "check" else commands.run)(request, catalog)


def _answer(request: Request, catalog: Catalog) -> str | None:
    """To an option that only asks."""
    options = request.options
    if options["help"]:
        return help.of_run(catalog.options.values(), request.uses, request.patterns)
    if options["help_axes"]:
        return fitted(axis_spec.HELP, sys.stdout)
    if options["version"]:
        return f"tensorbench {__version__}\n"
    if options["list"]:
        return Selection(request, catalog).listing(Layout.of(sys.stdout, options))
    if options["list_cases"]:
        names = (case.key.name for case in Selection(request, catalog).plan().cases)
        return fitted("".join(f"{name}\n" for name in names), sys.stdout)
    if options.own("dry_run"):
        from tensorbench.runner.run import Check, Run

        job = Check if request.command == "check" else Run
        return fitted(job(Selection(request, catalog)).forecast(), sys.stdout)
    if options.own("list_json"):
        keys = []
        with suppress(NoMatch):
            keys = [asdict(case.key) for case in Selection(request, catalog).plan().cases]
        return json.dumps(keys) + "\n"
    return None

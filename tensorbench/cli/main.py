"""The `tensorbench` command: finds out what is asked for, and gives the exit status."""

import sys
from collections.abc import Sequence

from tensorbench.api import UsageError
from tensorbench.cli import google_flags, help, syntax
from tensorbench.cli.command import Command, Invocation
from tensorbench.cli.on_cases import CHECK, RUN
from tensorbench.cli.on_results import COMPARE, MERGE, REPORT
from tensorbench.cli.on_solutions import JUDGE
from tensorbench.cli.streams import show
from tensorbench.cli.terminal import showing_messages
from tensorbench.plan.request import options_in_force
from tensorbench.report.render.layout import fitted
from tensorbench.runner.plugins import load_catalog
from tensorbench.runner.selection import NoMatch

OK = 0
PROBLEM_FOUND = 1
BAD_USAGE = 2
INTERRUPTED = 130
"""This is what a shell reports for a process that Ctrl-C ended."""

COMMANDS = {command.name: command for command in (RUN, CHECK, JUDGE, COMPARE, REPORT, MERGE)}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    with showing_messages():
        try:
            all_is_well = _dispatch(sys.argv[1:] if arguments is None else arguments)
        except UsageError as error:
            print(fitted(f"tensorbench: {error}", sys.stderr), file=sys.stderr)
            return PROBLEM_FOUND if isinstance(error, NoMatch) else BAD_USAGE
        except KeyboardInterrupt:
            return INTERRUPTED
        except BrokenPipeError:  # The reader, such as `head`, has had enough.
            return PROBLEM_FOUND
    return OK if all_is_well else PROBLEM_FOUND


def _dispatch(arguments: Sequence[str]) -> bool:
    """Parse the line for its command, and execute that. Without a command's name, it is a run."""
    catalog = load_catalog(syntax.named_plugins(arguments))
    is_named = bool(arguments) and arguments[0] in COMMANDS
    command, rest = (COMMANDS[arguments[0]], arguments[1:]) if is_named else (RUN, arguments)
    if command.takes_run_options:
        rest = google_flags.translated(rest, catalog.options)
    own = command.options(catalog)
    taken = {flag for option in own for flag in option.flags}
    of_runs = [o for o in catalog.options.values() if o not in own and taken.isdisjoint(o.flags)]
    words, uses = syntax.read(rest, [*own, *of_runs])
    options = options_in_force([use for use in uses if use.option in own], own)
    call = Invocation(arguments, words, uses, own, options, catalog)
    if options["help"]:
        show(_help(command, call))
        return True
    foreign = next((use for use in uses if use.option not in own), None)
    if foreign and not command.takes_run_options:
        raise UsageError(f"{command.name} takes no {foreign.flag}")
    try:
        return command.execute(call)
    except NoMatch:
        if misplaced := next((word for word in words if word in COMMANDS), None):
            advice = f"as a command, {misplaced} must be the first word"
            raise NoMatch(f"no case matches {misplaced!r}; {advice}") from None
        raise


def _help(command: Command, call: Invocation) -> str:
    others = {name: one for name, one in COMMANDS.items() if one not in (RUN, CHECK)}
    if command.name in others:
        help.refuse_unknown_topic(call)
        return help.of_command(command, call.own)
    if asked := others.get(help.word_after_flag(call) or ""):
        return help.of_command(asked, asked.options(call.catalog))
    return help.of_run(RUN, list(others.values()), call)

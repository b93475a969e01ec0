"""What a command such as `run` or `compare` declares, and what it is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tensorbench.api import Option, Options
from tensorbench.plan.request import Use
from tensorbench.registry.catalog import Catalog


@dataclass(frozen=True)
class Invocation:
    """A parsed command line."""

    arguments: Sequence[str]
    """The whole line, as it was typed."""

    words: list[str]
    """The arguments that belong to no option, such as patterns or files."""

    uses: list[Use]
    """Each use of an option, in order."""

    own: Sequence[Option]
    """The command's own options."""

    options: Options
    """The values of its own options."""

    catalog: Catalog


@dataclass(frozen=True)
class Command:
    """All that the parser, the help and the messages know of a command.

    To add one, make one of these and list it in `main.COMMANDS`. Its functions import what is
    slow only when they are called, so that every other command starts quickly.
    """

    name: str
    execute: Callable[[Invocation], bool]
    """Does the work and prints it. It returns whether all is well."""

    options: Callable[[Catalog], Sequence[Option]]
    """Returns its own options, which win over any of a run's with the same flag."""

    usage: Sequence[str]
    description: str
    examples: Sequence[tuple[str, str]]
    """Command lines, each with a few words on what it does."""

    takes_run_options: bool = False
    """Whether the options of a run are passed on to it too, instead of being refused."""

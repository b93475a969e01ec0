"""Reads the words of the command line, in order."""

import argparse
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from tensorbench.api import Option, UsageError
from tensorbench.plan.request import Use
from tensorbench.registry.names import LOADING_FLAGS


class _Parser(argparse.ArgumentParser):
    """A parser that raises UsageError, instead of printing its usage and exiting."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(" ".join(message.splitlines()))


def named_plugins(arguments: Sequence[str]) -> tuple[str, ...]:
    """Return the arguments of `-p`, which must be loaded first because they can add options."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument(*LOADING_FLAGS, action="append", default=[])
    return tuple(parser.parse_known_args(arguments)[0].plugin)


def read(arguments: Sequence[str], declared: Sequence[Option]) -> tuple[list[str], list[Use]]:
    """Return the words that belong to no option, and each use of an option."""
    uses: list[Use] = []
    rest = _build(declared, uses).parse_intermixed_args(_attach_values(arguments, declared))
    return getattr(rest, "patterns", []), uses


def _attach_values(arguments: Sequence[str], declared: Sequence[Option]) -> list[str]:
    """Join a value such as `-1e-3` to its flag with `=`, or argparse would take it for a flag."""
    takes_value = {flag: bool(o.parse) for o in declared for flag in o.flags}
    words: list[str] = []
    for word in arguments:
        dashed_value = word[:1] == "-" and word[:2] != "--" and word not in takes_value
        if dashed_value and words and takes_value.get(words[-1]):
            words[-1] += f"={word}"
        else:
            words.append(word)
    return words


def _build(declared: Iterable[Option], uses: list[Use]) -> _Parser:
    parser = _Parser(argument_default=argparse.SUPPRESS, add_help=False, allow_abbrev=False)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN")
    for option in declared:
        action, values = _recorder(option, uses), None if option.parse else 0
        try:
            parser.add_argument(*option.aliases, option.flag, action=action, nargs=values)
        except (argparse.ArgumentError, ValueError) as error:
            raise UsageError(f"a plugin declares a bad option: {error}") from None
    return parser


def _recorder(option: Option, uses: list[Use]) -> type[argparse.Action]:
    """Return an action that appends each use of the option, so that their order is kept."""

    class Record(argparse.Action):
        def __call__(self, parser: object, namespace: object, text: Any, flag: Any = None) -> None:
            # Of `--flag=--`, some versions of argparse leave an empty list.
            if option.parse and text in ("--", []):
                raise UsageError(f"{flag}: bad value '--'")
            uses.append(Use.parse(option, flag, text if option.parse else None))

    return Record

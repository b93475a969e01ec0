"""Turns the command line into a request."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

from tensorbench.cli.flags import OUTPUT, SELECTING
from tensorbench.errors import UsageError
from tensorbench.options import Option, Options
from tensorbench.plan.axis_spec import AxisSpec
from tensorbench.plan.request import Request

DESCRIPTION = """\
Checks tensor kernels against a float64 reference, then times them.

examples:
  tensorbench 'contraction.*'                   every contraction, on every backend
  tensorbench --quick -o results.json           the whole suite, briefly
  tensorbench memcpy -a 'N=[100,333]' --backend numba --threads 1,2
  tensorbench -p mine.py softmax                a plugin that is not installed
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def named_plugins(arguments: Sequence[str]) -> tuple[str, ...]:
    """The arguments of `-p`, which must be loaded first because they can add options."""
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("-p", "--plugin", action="append", default=[])
    return tuple(parser.parse_known_args(arguments)[0].plugin)


def help_text(declared: Iterable[Option]) -> str:
    return _build(declared).format_help()


def parse(arguments: Sequence[str], declared: Sequence[Option]) -> Request:
    if arguments and arguments[0] == "run":
        arguments = arguments[1:]
    given = vars(_build(declared).parse_intermixed_args(arguments))
    patterns = tuple(given.pop("patterns", ()))
    axes = tuple(map(AxisSpec.parse, given.pop("axis", ())))
    defaults = {option.name: option.default if option.parse else False for option in declared}
    if given.get("quick"):
        defaults |= {option.name: option.quick for option in declared if option.quick is not None}
    budgets = frozenset(option.name for option in declared if option.split)
    return Request(patterns, axes, Options(defaults | given, frozenset(given), budgets))


def _build(declared: Iterable[Option]) -> argparse.ArgumentParser:
    parser = _Parser(
        prog="tensorbench",
        usage="tensorbench [run] [PATTERN...] [OPTION...]",
        description=DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        argument_default=argparse.SUPPRESS,
        add_help=False,
        allow_abbrev=False,
    )
    selecting = parser.add_argument_group(SELECTING)
    selecting.add_argument(
        "patterns", nargs="*", metavar="PATTERN",
        help="run the cases in whose name this regular expression is found, in any letter case",
    )  # fmt: skip
    selecting.add_argument(
        "-a", "--axis", action="append", metavar="SPEC", help="replace an axis: 'N=[100,333]'"
    )
    selecting.add_argument(
        "-p", "--plugin", action="append", metavar="FILE_OR_MODULE",
        help="load a plugin without installing it",
    )  # fmt: skip
    groups = {SELECTING: selecting}
    for option in declared:
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        try:
            groups[option.group].add_argument(*option.aliases, option.flag, **_keywords(option))
        except (argparse.ArgumentError, ValueError) as error:
            raise UsageError(f"a plugin declares a bad option: {error}") from None
    groups[OUTPUT].add_argument("--version", action="store_true", help="print the version")
    groups[OUTPUT].add_argument("-h", "--help", action="store_true", help="show this help")
    return parser


def _keywords(option: Option) -> dict[str, Any]:
    default = "" if option.default is None else f" (default: {option.default})"
    keywords = {"dest": option.name, "help": (option.help + default).replace("%", "%%")}
    if option.parse is None:
        return {**keywords, "action": "store_true"}
    return {**keywords, "type": _quoting_errors(option.parse), "metavar": option.metavar}


def _quoting_errors(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"bad value {text!r}: {error}") from None

    return convert

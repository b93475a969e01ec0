"""Translates those of Google Benchmark's flags that are other spellings of ours."""

from collections.abc import Mapping, Sequence

from tensorbench.api import Option, UsageError, parsers
from tensorbench.measure.stopping import PATIENCE
from tensorbench.plan.request import Use

SHORTEST_MAX_TIME = 0.001
"""`--max-time` must be above 0 seconds, though Google Benchmark takes a time of 0."""

TIMEOUT_MARGIN = 15.0
"""`--timeout` comes this many seconds after `--max-time`. It is the default of `--timeout`."""

_TRUTHS = {
    **dict.fromkeys(("", "1", "t", "true", "y", "yes", "on"), True),
    **dict.fromkeys(("0", "f", "false", "n", "no", "off"), False),
}
_FORMATS = {"console": None, "json": "benchmark_out", "csv": "csv"}
"""The export that each of Google Benchmark's formats stands for."""


def _min_time(text: str) -> int | float:
    """Parse a number of iterations, as in `100x`, or of seconds, as in `2s` or `2`."""
    if text.endswith("x"):
        return parsers.count(text.removesuffix("x"))
    return parsers.non_negative(text.removesuffix("s"))


LIST = Option("--benchmark_list_tests", "", lambda text: parsers.one_of(_TRUTHS)(text.lower()))
FORMAT = Option("--benchmark_format", "", parsers.one_of(_FORMATS))
REPETITIONS = Option("--benchmark_repetitions", "", parsers.rounds)
MIN_TIME = Option("--benchmark_min_time", "", _min_time)
_BY_FLAG = {option.flag: option for option in (LIST, FORMAT, REPETITIONS, MIN_TIME)}


def translated(arguments: Sequence[str], options: Mapping[str, Option]) -> list[str]:
    """Replace them by our flags, and put those first, so that they apply to every benchmark."""
    given, rest, words = {}, [], iter(arguments)
    for word in words:
        flag, equals, text = word.partition("=")
        if option := _BY_FLAG.get(flag):
            if (value := text if equals or option is LIST else next(words, None)) is None:
                raise UsageError(f"argument {flag}: expected one argument")
            given[option] = Use.parse(option, flag, value).value
        else:
            rest.append(word)
    ours = [options["list_cases"].flag] if given.get(LIST) else []
    values: dict[str, object] = {}
    if export := given.get(FORMAT):
        values[export] = "stdout"
    if REPETITIONS in given:
        values["rounds"] = given[REPETITIONS]
    if MIN_TIME in given:
        # Google Benchmark gives each repetition the whole time, and our rounds share theirs.
        values |= _stopping(given[MIN_TIME] * given.get(REPETITIONS, 1))
    return [*ours, *(f"{options[name].flag}={value}" for name, value in values.items()), *rest]


def _stopping(total: int | float) -> dict[str, object]:
    """Return the options that stop a case after so many samples, or so many seconds."""
    if isinstance(total, int):
        return {"stopping_criterion": "sample-count", "target_samples": total}
    # Google Benchmark ends a case soon after its time, however noisy it is, and never before.
    max_time = max(PATIENCE * total, SHORTEST_MAX_TIME)
    return {"min_time": total, "max_time": max_time, "timeout": max_time + TIMEOUT_MARGIN}

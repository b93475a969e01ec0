"""Google Benchmark's flags that are other spellings of ours."""

from collections.abc import Sequence

from tensorbench.api import Option, UsageError, parsers
from tensorbench.measure.stopping import PATIENCE
from tensorbench.plan.request import Use

SHORTEST, SPARE = 0.001, 15.0
"""Seconds: the least `--max-time`, and how much later `--timeout` comes."""

_TRUTHS = {
    **dict.fromkeys(("", "1", "t", "true", "y", "yes", "on"), True),
    **dict.fromkeys(("0", "f", "false", "n", "no", "off"), False),
}
_FORMATS = {"console": [], "json": ["--benchmark_out=stdout"], "csv": ["--csv=stdout"]}


def _min_time(text: str) -> int | float:
    """Iterations, as in `100x`; or seconds, as in `2s` or `2`."""
    if text.endswith("x"):
        return parsers.count(text.removesuffix("x"))
    return parsers.non_negative(text.removesuffix("s"))


LIST = Option("--benchmark_list_tests", "", lambda text: parsers.one_of(_TRUTHS)(text.lower()))
FORMAT = Option("--benchmark_format", "", parsers.one_of(_FORMATS))
REPETITIONS = Option("--benchmark_repetitions", "", parsers.rounds)
MIN_TIME = Option("--benchmark_min_time", "", _min_time)
_BY_FLAG = {option.flag: option for option in (LIST, FORMAT, REPETITIONS, MIN_TIME)}


def translated(arguments: Sequence[str]) -> list[str]:
    """With ours in their place, and first, so that they apply to every benchmark."""
    given, rest, words = {}, [], iter(arguments)
    for word in words:
        flag, equals, text = word.partition("=")
        if option := _BY_FLAG.get(flag):
            if (value := text if equals or option is LIST else next(words, None)) is None:
                raise UsageError(f"argument {flag}: expected one argument")
            given[option] = Use.parse(option, flag, value).value
        else:
            rest.append(word)
    ours = [*given.get(FORMAT, ()), *["--list-cases"] * given.get(LIST, False)]
    if REPETITIONS in given:
        ours.append(f"--rounds={given[REPETITIONS]}")
    if MIN_TIME in given:
        # There each repetition has the whole of it, and here the rounds share a budget.
        ours += _budget(given[MIN_TIME] * given.get(REPETITIONS, 1))
    return [*ours, *rest]


def _budget(total: int | float) -> list[str]:
    if isinstance(total, int):
        return ["--stopping-criterion=sample-count", f"--target-samples={total}"]
    # There a case ends soon after its time, however noisy it is, and never before.
    enough = max(PATIENCE * total, SHORTEST)
    return [f"--min-time={total}", f"--max-time={enough}", f"--timeout={enough + SPARE}"]

"""Options as data, so that the core and plugins declare them alike."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# The groups of the core's options.
SELECTING = "selecting cases"
MEASURING = "measuring"
SWEEPS = "long runs and many machines"
OUTPUT = "output"
ASKING = "asking, without measuring"

_STREAM_NAMES = {"-": "stdout", "/dev/stdout": "stdout", "/dev/stderr": "stderr"}


@dataclass(frozen=True)
class Option:
    """A command-line option, offered through the `tensorbench_options` hook."""

    flag: str
    """Such as `--min-time`, which is read back as `options["min_time"]`."""

    help: str
    parse: Callable[[str], Any] | None = None
    """Turns the text into the value, or raises ValueError. None makes the option a switch."""

    default: Any = None
    metavar: str | None = None
    aliases: tuple[str, ...] = ()
    group: str = "plugins"
    """The heading under which `--help` lists it."""

    split: bool = False
    """Whether it is a budget for the whole case, of which each round gets its share."""

    quick: Any = None
    """The default under `--quick`, if that is another."""

    scoped: bool = False
    """Whether, after a `-b`, it applies only to that benchmark."""

    repeats: bool = False
    """Whether its value is the tuple of all that were given, instead of the last."""

    @property
    def name(self) -> str:
        return self.flag.lstrip("-").replace("-", "_")

    @property
    def flags(self) -> tuple[str, ...]:
        return self.flag, *self.aliases


@dataclass(frozen=True, eq=False)
class Options(Mapping[str, Any]):
    """The value of every option, and which of them the user gave."""

    in_force: Mapping[str, Any]
    given: frozenset[str] = frozenset()
    budgets: frozenset[str] = frozenset()

    def __getitem__(self, name: str) -> Any:
        return self.in_force[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.in_force)

    def __len__(self) -> int:
        return len(self.in_force)

    def share(self, round_index: int) -> "Options":
        """The options of one round, whose budgets add up to the whole over all rounds."""
        rounds = self["rounds"]
        shares = {
            name: (total + rounds - 1 - round_index) // rounds
            if isinstance(total, int)
            else total / rounds
            for name in self.budgets
            if (total := self[name]) is not None
        }
        return self.replacing(**shares)

    def replacing(self, **values: Any) -> "Options":
        return Options({**self.in_force, **values}, self.given, self.budgets)


def count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise ValueError("expected a whole number of at least 1")
    return int(text)


def non_negative(text: str) -> float:
    if not 0 <= _number(text) < math.inf:
        raise ValueError("expected a number that is not negative")
    return float(text)


def positive(text: str) -> float:
    if not 0 < _number(text) < math.inf:
        raise ValueError("expected a number above 0")
    return float(text)


def fraction(text: str) -> float:
    if not 0 <= _number(text) <= 1:
        raise ValueError("expected a number from 0 to 1")
    return float(text)


def percent(text: str) -> float:
    """`5` or `5%`, as 0.05."""
    return non_negative(text.strip().removesuffix("%")) / 100


def seconds_or_off(text: str) -> float:
    return -1.0 if _number(text) == -1 else non_negative(text)


def destination(text: str) -> str:
    if not text or text.endswith("/"):
        raise ValueError("expected a file, stdout or stderr")
    return _STREAM_NAMES.get(text, text)


def file(text: str) -> Path:
    if destination(text) in _STREAM_NAMES.values():
        raise ValueError("expected a file, and not a stream")
    return Path(text)


def folder(text: str) -> Path:
    if not text:
        raise ValueError("expected a folder")
    return Path(text)


def words(text: str) -> tuple[str, ...]:
    """A comma-separated list, without repeats."""
    items = [item.strip() for item in text.split(",")]
    if not all(items):
        raise ValueError("expected values separated by commas")
    return tuple(dict.fromkeys(items))


def key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip("- ")):
        raise ValueError("expected KEY=VALUE")
    return key.strip("- "), value


def counts(text: str) -> tuple[int, ...]:
    return tuple(sorted({count(item) for item in words(text)}))


def indices(text: str) -> tuple[int, ...] | None:
    """`0`, `0,1` or `[0,1]`; None for `all`."""
    text = text.strip()
    if text == "all":
        return None
    items = words(text[1:-1] if text.startswith("[") and text.endswith("]") else text)
    if not all(item.isdecimal() for item in items):
        raise ValueError("expected 'all', or device numbers such as 0,1")
    return tuple(sorted(set(map(int, items))))


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError("expected a number") from None

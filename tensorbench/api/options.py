"""Options are data, so that the core and plugins declare them in the same way."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

# The headings under which --help lists the core's options.
SELECTING = "selecting cases"
MEASURING = "measuring"
LONG_RUNS = "long runs and many machines"
OUTPUT = "output"
ASKING = "asking, without measuring"

PLUGIN_PREFIX = "plugin:"
"""The start of the key under which a plugin's option is kept, if a built-in one has its name."""

FileName = str | PathLike[str]
Files = bool | Callable[[Any], Iterable[FileName]]


@dataclass(frozen=True)
class Option:
    """A command-line option, offered through the `tensorbench_options` hook."""

    flag: str
    """Its main spelling, such as `--min-time`, which is read back as `options["min_time"]`."""

    help: str
    parse: Callable[[str], Any] | None = None
    """Turns the text into the value, or raises ValueError. None makes the option a switch."""

    default: Any = None
    metavar: str | None = None
    aliases: tuple[str, ...] = ()
    group: str = "plugins"
    """The heading under which `--help` lists it."""

    split: bool = False
    """Whether it is a total for the whole case, of which each round gets its share."""

    quick: Any = None
    """The default under `--quick`, if that differs."""

    scoped: bool = False
    """Whether, after a `-b`, it applies only to that benchmark."""

    repeats: bool = False
    """Whether its value is the tuple of all that were given, instead of the last."""

    example: str | None = None
    """A line for the examples at the top of `--help`."""

    reads: Files = False
    """Whether its value is a file that is read, and that no output may therefore replace.

    It may also be a function that lists such files, given a value or else the default.
    """

    writes: Files = False
    """The same for a file that is written, which must not be an input or another output."""

    signature: str = ""
    """A regular expression that matches the start of what it writes. A file that begins in another
    way is never replaced."""

    @property
    def keyword(self) -> str:
        """Its keyword in `tensorbench.run`."""
        return self.flag.lstrip("-").replace("-", "_")

    @property
    def name(self) -> str:
        """Its key in the options."""
        return self.keyword

    @property
    def flags(self) -> tuple[str, ...]:
        """The flag and its aliases."""
        return self.flag, *self.aliases


@dataclass(frozen=True, eq=False)
class Options(Mapping[str, Any]):
    """The value of every option, and which of them the user gave."""

    in_force: Mapping[str, Any]
    given: frozenset[str] = frozenset()
    split: frozenset[str] = frozenset()
    """The names of the options whose value the rounds share."""

    def __getitem__(self, name: str) -> Any:
        return self.in_force[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.in_force)

    def __len__(self) -> int:
        return len(self.in_force)

    def share(self, round_index: int) -> "Options":
        """Return the options of one round. The rounds' shares add up to each split option."""
        rounds = self["rounds"]
        shares = {
            name: (total + rounds - 1 - round_index % rounds) // rounds
            if isinstance(total, int)
            else total / rounds
            for name in self.split
            if (total := self[name]) is not None
        }
        return self.replacing(**shares)

    def replacing(self, **values: Any) -> "Options":
        """Return a copy with these values."""
        return replace(self, in_force={**self.in_force, **values})

    def for_plugins(self) -> "Options":
        """Return them as a plugin reads them: a name that it took from us means its own option."""
        taken = (key for key in self if key.startswith(PLUGIN_PREFIX))
        return self.replacing(**{key.removeprefix(PLUGIN_PREFIX): self[key] for key in taken})

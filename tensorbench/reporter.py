"""A reporter: an export format, and the option that asks for it."""

from collections.abc import Callable
from dataclasses import dataclass

from tensorbench.results.record import Results


@dataclass(frozen=True)
class Reporter:
    """Offered through the `tensorbench_reporters` hook."""

    name: str
    """`csv` makes the option `--csv FILE`."""

    help: str
    render: Callable[[Results], str]
    """The whole export, from nothing but its argument."""

    aliases: tuple[str, ...] = ()

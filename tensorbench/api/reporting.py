"""What plugins add to the reports: export formats, and descriptions of what they measure."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Hint = Literal[
    "host time",
    "launch time",
    "batch time",
    "batch size",
    "clock",
    "algorithm",
    "workspace",
    "pick",
    "table",
]
"""A role that an export or a chart looks for. docs/how-to/plugins.md describes each."""


@dataclass(frozen=True)
class Metric:
    """Describes the figure, note or fact of this name, from whichever device or backend.

    It is offered by `Device.describe_metrics`, or through the `tensorbench_metrics` hook.
    """

    name: str
    title: str = ""
    """With a title, a figure or a note gets a column wherever any case has it."""

    unit: str = ""
    """The unit decides how a figure is shown: `--units auto` scales "ns" and "B"."""

    hint: Hint | None = None
    """The role that it plays for the reports that look for one. A column needs none."""

    axis: str | None = None
    """For an algorithm, this is the backend's axis by which a user names one."""

    meaning: str = ""
    """A sentence that explains its column on the report page."""

    @property
    def heading(self) -> str:
        """The heading of its column."""
        return f"{self.title} {self.unit}".strip()


@dataclass(frozen=True)
class Reporter:
    """An export format, which is offered through the `tensorbench_reporters` hook."""

    name: str
    """The name `csv` makes the option `--csv FILE`."""

    help: str
    render: Callable[[Any], str]
    """Makes the whole export, from nothing but the `tensorbench.Results` that it is given."""

    aliases: tuple[str, ...] = ()

    require: Callable[[Any], None] | None = None
    """Raises ValueError for results that the format cannot hold. A run also asks it at the start,
    while the cases are pending."""

    signature: str = ""
    """A regular expression that matches the start of every such export. A file that begins in
    another way is never replaced."""

"""What the parent and a worker say to each other, on a channel of their own."""

from dataclasses import dataclass

from tensorbench.plan.case import Case
from tensorbench.results.record import Outcome


@dataclass(frozen=True)
class Start:
    """The parent's first message."""

    plugins: tuple[str, ...]
    import_path: tuple[str, ...]


@dataclass(frozen=True)
class Job:
    """One round of one case."""

    case: Case
    round_index: int

    earlier_ns: float | None = None
    """The ns/op of its earlier rounds."""

    @property
    def rounds_left(self) -> int:
        """Of its case, this one included."""
        return int(self.case.options["rounds"]) - self.round_index


@dataclass(frozen=True)
class Discover:
    """Asks for the devices of one kind. The answer is their descriptions, or why there are none."""

    kind: str


@dataclass(frozen=True)
class Progress:
    """A sign of life."""

    stage: str


@dataclass(frozen=True)
class Done:
    outcome: Outcome
    reusable: bool
    """False if the worker is no longer fit to take another case."""

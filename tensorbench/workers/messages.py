"""The messages between the parent and a worker, apart from the jobs themselves."""

from typing import Any, NamedTuple, Self

from tensorbench.api import UsageError

STARTING = "starting"
"""Every job is at this stage until it reports another."""


class Start(NamedTuple):
    """The parent's first message, which tells the worker what to load."""

    plugins: tuple[str, ...]
    import_path: tuple[str, ...]


class Progress(NamedTuple):
    """A sign of life from a job, which says what it is doing."""

    stage: str = STARTING
    """A phrase that can follow "while", such as "being timed"."""

    running: str | None = None
    """The name of the case or function that is at this stage, and to blame if the worker dies."""


class Answer(NamedTuple):
    """What a job returned."""

    value: Any


class JobFailed(Exception):
    """A job raised an exception, or its worker crashed or hung. That worker should be killed."""

    def __init__(self, how: str, progress: Progress) -> None:
        super().__init__(how, progress)
        self.how, self.progress = how, progress

    def __str__(self) -> str:
        return f"{self.how} while {self.progress.stage}"


class CannotStart(UsageError):
    """A worker cannot start. No case is to blame and none would fare better, so the run ends."""

    @classmethod
    def because(cls, cause: object) -> Self:
        return cls(f"a worker could not start: {cause}")

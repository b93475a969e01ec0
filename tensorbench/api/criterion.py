"""A stopping criterion: the rule that says when a round has enough samples."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tensorbench.api.options import Option


class Criterion(ABC):
    """Decides when a round has enough samples.

    Subclasses are offered through the `tensorbench_criteria` hook. Each round of each case makes
    one, from its share of the options.
    """

    name: ClassVar[str]
    """What `--stopping-criterion` takes."""

    parameters: ClassVar[Sequence[Option]] = ()
    """Its own options. They are scoped, and refused with any other criterion."""

    step: ClassVar[float] = 0.0
    """The relative step to which it wants a CPU's samples rounded, so that some can be equal."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.options = options

    @abstractmethod
    def add(self, seconds: float) -> None:
        """Take note of a sample."""

    @abstractmethod
    def finished(self) -> bool:
        """Return whether to stop. It is asked after each sample, from `--min-samples` on."""

    def unmet(self) -> Sequence[str]:
        """Return the conditions that it still waits for, which a timeout's warning names."""
        return [f"the {self.name} criterion"]

    @classmethod
    def fixed_samples(cls, options: Mapping[str, Any]) -> int | None:
        """Return how many samples a case gets, if that is known beforehand.

        That number then limits the rounds, and the default of `--min-samples`.
        """
        return None

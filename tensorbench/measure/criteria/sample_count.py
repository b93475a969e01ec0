"""`--stopping-criterion sample-count`: take a fixed number of samples."""

from collections.abc import Mapping
from typing import Any

from tensorbench.api import Criterion, Option
from tensorbench.api.parsers import count


class SampleCount(Criterion):
    """Stops after a number of samples, whatever they are."""

    name = "sample-count"
    parameters = (
        Option("--target-samples", "samples over all rounds", count, 100, "COUNT", split=True),
    )

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(options)
        self._missing: int = options["target_samples"]

    def add(self, seconds: float) -> None:
        self._missing -= 1

    def finished(self) -> bool:
        return self._missing <= 0

    def unmet(self) -> list[str]:
        return ["--target-samples"]

    @classmethod
    def fixed_samples(cls, options: Mapping[str, Any]) -> int:
        return int(options["target_samples"])

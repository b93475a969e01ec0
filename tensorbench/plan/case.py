"""The plan: plain, frozen data that a worker can be sent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tensorbench.device import CPU
from tensorbench.ops.problem import Problem
from tensorbench.options import Options
from tensorbench.plan.axes import Value

MOST_CASES = 100_000


@dataclass(frozen=True)
class Target:
    """Where a case runs. Each target has a worker of its own in each round."""

    backend: str | None = None
    """None for a free-form benchmark."""

    kind: str = CPU
    threads: int | None = None
    device: int | None = None

    @property
    def name_part(self) -> str:
        if self.backend is None:
            return ""
        place = f"threads:{self.threads}" if self.device is None else f"device:{self.device}"
        return f"/{self.backend}/{place}"


@dataclass(frozen=True)
class Case:
    name: str
    benchmark: str

    problem: str
    """The start of the name, which all backends of one problem share."""

    point: Mapping[str, Value]
    """The values of the benchmark's axes."""

    options: Options
    target: Target = field(default_factory=Target)

    variant: Mapping[str, Value] = field(default_factory=dict)
    """The values of the backend's axes."""

    bytes: int = 0
    flops: int = 0

    dtype: str = ""
    family: str | None = None

    skip: str | None = None
    """Why it cannot run, where that is known before any worker starts. A `Fault` fails it."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    """The options that its `-b` or its problem made differ from the run's."""

    made: Problem | None = None
    """Its problem, where a worker could not make that from the benchmark's name."""

    position: int | None = None
    """In a shard: its index in the whole plan."""

    @property
    def axes(self) -> dict[str, Value]:
        return {**self.point, **self.variant}


@dataclass(frozen=True)
class Plan:
    cases: tuple[Case, ...]
    """Those that share a problem are next to each other."""

    warnings: tuple[str, ...] = ()

    ceilings: tuple[Case, ...] = ()
    """What `--roofline` measures besides."""

    fingerprint: str | None = None
    """In a shard, which may be empty: what tells the whole plan from any other."""

"""What the user asked for."""

from dataclasses import dataclass
from typing import Any

from tensorbench.options import Options
from tensorbench.plan.axis_spec import AxisSpec


@dataclass(frozen=True)
class Scope:
    """One `-b`, and what follows it."""

    benchmark: str
    axes: tuple[AxisSpec, ...]
    options: Options
    """All that are in force for it, the request's included."""


@dataclass(frozen=True)
class Change:
    """One use of a device's setting, such as `--lock-gpu-clocks base`."""

    kind: str
    devices: tuple[int, ...] | None
    """Those of the latest `-d`; None for all."""

    setting: str
    value: Any


@dataclass(frozen=True)
class Request:
    patterns: tuple[str, ...]
    axes: tuple[AxisSpec, ...]
    options: Options
    scopes: tuple[Scope, ...] = ()
    changes: tuple[Change, ...] = ()
    command: str = "run"

    @property
    def selects(self) -> bool:
        """Whether it names what it wants, and so may get benchmarks that are not default."""
        return bool(self.patterns or self.scopes) or "benchmark_filter" in self.options.given

"""The plan: plain, frozen data that a worker can be sent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tensorbench.api import CPU, Options, Problem, Value
from tensorbench.api.benchmarks import Part
from tensorbench.results.key import Key
from tensorbench.results.record import Record, Unmeasured

MAX_CASES = 100_000

SPLIT = "split"
"""The `math` that is as accurate as strict float32, and runs on units with a higher ceiling."""


@dataclass(frozen=True)
class Case:
    key: Key
    point: Mapping[str, Value]
    """The values of the benchmark's axes."""

    options: Options
    variant: Mapping[str, Value] = field(default_factory=dict)
    """The values of the backend's axes."""

    bytes: int = 0
    flops: int = 0

    dtype: str = ""
    family: str | None = None
    part: Part = field(default_factory=Part)

    skip: Unmeasured | None = None
    """Why it cannot run, where that is known before any worker starts."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    """The options that its `-b` or its problem made differ from the run's."""

    made: Problem | None = None
    """Its problem, where a worker could not make that from the benchmark's name."""

    position: int | None = None
    """In a shard: its index in the whole plan."""

    operand_bytes: int = 0
    """What checking works through, though a call may touch little of it."""

    @property
    def axes(self) -> dict[str, Value]:
        return {**self.point, **self.variant}

    @property
    def arithmetic(self) -> str:
        """Which ceiling applies to its FLOPs."""
        is_split = self.variant.get("math") == SPLIT
        return "+".join(self.key.methods) or (SPLIT if is_split else self.dtype)

    @property
    def is_cold(self) -> bool:
        """Whether its operands are rotated. Other devices clear their own caches."""
        return bool(self.options.own("cold")) and self.key.place.kind == CPU

    def new_record(self) -> Record:
        record = Record(
            self.key, self.axes, self.bytes, self.flops, settings=self.settings, family=self.family,
            rounds_planned=self.options["rounds"], position=self.position, **self.part._asdict(),
        )  # fmt: skip
        return record.after(self.skip) if self.skip else record


@dataclass(frozen=True)
class Plan:
    cases: tuple[Case, ...]
    """Those that share a problem are next to each other."""

    ceilings: tuple[Case, ...] = ()
    """What `--roofline` measures besides."""

    fingerprint: str | None = None
    """In a shard, which may be empty: what tells the whole plan from any other."""

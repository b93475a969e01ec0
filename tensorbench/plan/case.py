"""The plan: plain, frozen data that a worker can be sent."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tensorbench.api import Options, Problem, Value
from tensorbench.api.backend import Emulation
from tensorbench.api.benchmarks import Contribution
from tensorbench.registry.folders import importing_from
from tensorbench.results.key import Key
from tensorbench.results.outcomes import Unmeasured
from tensorbench.results.record import Record

MAX_CASES = 100_000
"""The most cases in a plan. At a second each they take over a day, so more is surely a slip."""


@dataclass(frozen=True)
class Case:
    """One row of a run: a problem on one backend, at one place."""

    key: Key
    point: Mapping[str, Value]
    """The values of the benchmark's axes."""

    options: Options
    variant: Mapping[str, Value] = field(default_factory=dict)
    """The values of the backend's axes."""

    bytes: int = 0
    flops: int = 0

    dtype: str = ""
    """The type that it computes with."""

    emulation: Emulation | None = None
    """How its backend says that it computes products, if it makes them from narrower ones."""

    family: str | None = None
    contribution: Contribution = field(default_factory=Contribution)

    skip: Unmeasured | None = None
    """Why it cannot run, where that is known before any worker starts."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    """The options that its `-b` or its problem made differ from the run's."""

    problem: Problem | None = None
    """Its problem, where a worker could not make that from the benchmark's name."""

    folder: Path | None = None
    """The folder of the `-p` plugin that declared its benchmark."""

    position: int | None = None
    """In a shard, its index in the whole plan."""

    operand_bytes: int = 0
    """The size of its operands. Checking works through them all, though a call may not."""

    @property
    def axes(self) -> dict[str, Value]:
        """The values of the benchmark's axes and of the backend's."""
        return {**self.point, **self.variant}

    @property
    def arithmetic(self) -> str:
        """The name of the ceiling that applies to its FLOPs."""
        return "+".join(self.key.methods) or (self.emulation.name if self.emulation else self.dtype)

    def new_record(self) -> Record:
        """Return its record before any round has run."""
        record = Record(
            self.key,
            self.axes,
            self.bytes,
            self.flops,
            settings=self.settings,
            family=self.family,
            rounds_planned=self.options["rounds"],
            position=self.position,
            **self.contribution._asdict(),
        )
        return record.after(self.skip) if self.skip else record

    def __reduce__(self) -> tuple[Callable[..., "Case"], tuple[object, ...]]:
        # Its problem's class may be in a module beside its plugin, whose name another has too.
        with importing_from(self.folder):
            return _unpickled, (self.folder, pickle.dumps(vars(self)))


def _unpickled(folder: Path | None, fields: bytes) -> Case:
    with importing_from(folder):
        return Case(**pickle.loads(fields))


@dataclass(frozen=True)
class Plan:
    """The cases of a run, in order."""

    cases: tuple[Case, ...]
    """Cases that share a problem are next to each other."""

    ceilings: tuple[Case, ...] = ()
    """The cases that `--roofline` measures besides."""

    fingerprint: str | None = None
    """In a shard, which may be empty, a digest that tells the whole plan from any other."""

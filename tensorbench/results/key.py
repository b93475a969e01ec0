"""The keys that tell cases apart, from which their names are made, and the names of shards."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias

from tensorbench.api import CPU, SIZE, Axis, Value
from tensorbench.api.axes import label
from tensorbench.results.outcomes import Count

AxisLabel: TypeAlias = tuple[str, str]
"""An axis, and the label of its value."""


class Place(NamedTuple):
    """Where a case runs: on some threads of the CPU, or on one device of another kind."""

    kind: str = CPU
    threads: Count | None = None
    device: Count | None = None

    def __str__(self) -> str:
        return f"threads:{self.threads}" if self.device is None else f"device:{self.device}"


ANYWHERE = Place()


@dataclass(frozen=True)
class Key:
    """The identity of a case: its problem, its backend and its place."""

    benchmark: str
    point: tuple[AxisLabel, ...] = ()
    """The benchmark's axes that are not at their default."""

    variant: tuple[AxisLabel, ...] = ()
    """The backend's axes that are not at their default."""

    backend: str | None = None
    """A free-form benchmark has no backend."""

    place: Place = ANYWHERE
    repeat: int = 1
    """The number that tells apart cases which would otherwise have one name."""

    approximations: tuple[AxisLabel, ...] = ()
    """The axes whose value declares an approximate method, even as their default."""

    keyword_n: bool = False
    """Whether the point's `N` is an ordinary axis, and not the size of a range."""

    @property
    def numbered_benchmark(self) -> str:
        return self.benchmark + (f"#{self.repeat}" if self.repeat > 1 else "")

    @cached_property
    def problem(self) -> str:
        """The start of the name, which all backends of one problem share."""
        return self.numbered_benchmark + spelled(self.point, self.keyword_n)

    @cached_property
    def name(self) -> str:
        where = f"/{self.backend}/{self.place}" if self.backend else ""
        return self.problem + spelled(self.variant) + where

    @property
    def methods(self) -> tuple[str, ...]:
        return tuple(sorted({method for _, method in self.approximations}))


def shown_parts(axes: Iterable[Axis], values: Mapping[str, Value]) -> tuple[AxisLabel, ...]:
    return tuple((a.name, label(values[a.name])) for a in axes if values[a.name] != a.default)


def approximate_parts(axes: Iterable[Axis], values: Mapping[str, Value]) -> tuple[AxisLabel, ...]:
    return tuple((a.name, label(values[a.name])) for a in axes if values[a.name] in a.methods)


def spelled(parts: Iterable[AxisLabel], keyword_n: bool = False) -> str:
    bare = None if keyword_n else SIZE
    return "".join(f"/{value}" if axis == bare else f"/{axis}:{value}" for axis, value in parts)


def key_from_name(name: str) -> Key:
    """Parse as much of a key as a name alone tells. Every part is taken for a benchmark's axis."""
    numbered, *parts = name.split("/")
    found = re.fullmatch(r"(.*)#([2-9]|[1-9]\d{1,8})", numbered)
    benchmark, repeat = (found[1], int(found[2])) if found else (numbered, 1)
    split = (part.partition(":") for part in parts)
    pairs = tuple((axis, value) if colon else (SIZE, axis) for axis, colon, value in split)
    return Key(benchmark, pairs, repeat=repeat)


@dataclass(frozen=True)
class Shard:
    """One of the `count` parts into which a run is split. They are numbered from 1."""

    number: int
    count: int

    @classmethod
    def parse(cls, text: str) -> Self:
        number, _, count = (part.strip() for part in text.partition("/"))
        if not (number.isdecimal() and count.isdecimal() and 1 <= int(number) <= int(count)):
            raise ValueError("expected K/N, with K from 1 to N")
        return cls(int(number), int(count))

    def __str__(self) -> str:
        return f"{self.number}/{self.count}"

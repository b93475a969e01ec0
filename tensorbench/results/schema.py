"""The types of what reports rely on in a file's machines and settings, for msgspec to check.

Both may hold more, which is kept as it is. `Record` and `Round` are the types of the cases.
"""

from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta

from tensorbench.results.outcomes import Count, Positive, PositiveCount


class _Device(TypedDict):
    kind: str
    index: Count
    name: Any
    memory: NotRequired[Count]


class _Blas(TypedDict):
    library: str
    version: str | None
    kernel: str | None


class _Ceiling(TypedDict):
    device_kind: str
    threads: Count | None
    device: Count | None
    bytes_per_second: dict[Annotated[str, Meta(pattern="^[1-9][0-9]{0,29}$")], Positive]
    flops_per_second: dict[str, Positive]


class _Revision(TypedDict, total=False):
    commit: str | None
    dirty: bool | None
    label: Any  # 0.1.0 stored whatever `tb.timeit` was given.
    order: tuple[int, int]
    started: str


class _Machine(TypedDict):
    hostname: str
    cpu: str
    cores: Count
    memory: Count
    platform: str
    devices: list[_Device]
    versions: dict[str, Any]
    blas: list[_Blas]
    warnings: list[str]
    load_warning: NotRequired[str | None]
    file: NotRequired[str]
    caches: NotRequired[list[dict[str, Any]]]
    pyperf: NotRequired[dict[str, Any]]
    ceilings: NotRequired[list[_Ceiling]]
    revision: NotRequired[_Revision]
    sources: NotRequired[dict[str, str]]


class _Source(TypedDict):
    arguments: list[str]
    started: str
    shard: NotRequired[str | None]
    plan: NotRequired[str | None]
    file: NotRequired[str]


class _Interleaved(TypedDict):
    id: str
    looks: PositiveCount


class _Settings(_Source):
    by_family: NotRequired[str | None]
    given: NotRequired[list[str]]
    resumed: NotRequired[list[str]]
    incomplete: NotRequired[list[str]]
    merged: NotRequired[list[_Source]]
    interleaved: NotRequired[_Interleaved | None]


class Content(TypedDict):
    """The `tensorbench` part of a file, without its cases and metrics."""

    format: PositiveCount
    version: NotRequired[str]
    machines: Annotated[list[_Machine], Meta(min_length=1)]
    settings: _Settings


class CaseSettings(TypedDict):
    revision: NotRequired[_Revision]
    given: NotRequired[list[str]]

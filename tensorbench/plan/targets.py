"""Which backends run, and where."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from tensorbench.api import Backend, Options, Problem, UsageError
from tensorbench.registry.catalog import Catalog
from tensorbench.results.key import Place
from tensorbench.results.outcomes import Unmeasured

EIGEN_THREADS = (4, 8, 12, 16)
"""The thread counts of Eigen's CPU benchmarks."""


def default_threads(cores: int) -> tuple[int, ...]:
    """Return one thread, all the cores, and those of Eigen's counts that fit between."""
    return tuple(sorted({1, cores, *(threads for threads in EIGEN_THREADS if threads <= cores)}))


class Targets:
    """Knows the backends and devices of this machine.

    This process must not load their libraries, so `ask` puts the questions to a worker:
    ("devices", kind), ("versions", backend) or ("values", case, axis). It returns `Unmeasured`
    where there is no answer.
    """

    def __init__(
        self, catalog: Catalog, options: Options, cores: int, ask: Callable[..., Any]
    ) -> None:
        self._catalog = catalog
        self._options = options
        self._cores = cores
        self._probe = cache(partial(ask, "devices"))
        self._probe_versions = cache(partial(ask, "versions"))
        self.ask = ask

    def why_unavailable(self, backend: Backend) -> str | None:
        """Return why a backend cannot run here, or None if it can."""
        if reason := backend.unavailable(self._catalog.options_for(backend, self._options)):
            return reason
        if backend.device not in self._catalog.devices:
            return f"no plugin supplies its device, {backend.device}"
        if isinstance(found := self._numbered(backend.device), Unmeasured):
            return found.reason
        versions = self._versions(backend)
        return versions.reason if isinstance(versions, Unmeasured) else None

    def versions(self, backends: Iterable[Backend]) -> dict[str, str]:
        """Return the versions of these backends' libraries."""
        found = [one for one in map(self._versions, backends) if not isinstance(one, Unmeasured)]
        return {name: version for versions in found for name, version in versions.items()}

    def devices(self, backends: Iterable[Backend]) -> list[dict[str, Any]]:
        """Return descriptions of the devices that these backends can use, besides the host."""
        kinds = dict.fromkeys(b.device for b in backends if not self.why_unavailable(b))
        return [
            {"kind": kind, "index": index, **description}
            for kind in kinds
            for index, description in enumerate(self._found(kind))
        ]

    def backends(self, named: Sequence[str] | None) -> list[Backend]:
        """Return the backends that `--backend` names, or else the available default ones."""
        known = self._catalog.backends
        if named is None:
            return [b for b in known.values() if b.default and not self.why_unavailable(b)]
        for name in named:
            if name not in known:
                raise UsageError(f"unknown backend {name!r}; the backends are {', '.join(known)}")
            if reason := self.why_unavailable(known[name]):
                raise UsageError(f"the backend {name} is unavailable: {reason}")
        return [known[name] for name in named]

    def places(self, backend: Backend, problem: Problem, options: Options) -> list[Place]:
        """Return the devices, or the thread counts, on which a backend runs a problem."""
        implementation = self._catalog.implementation(backend, problem)
        if implementation is None:
            return []
        if not self._catalog.devices[backend.device].is_host:
            indices = self._indices(backend.device, options["devices"])
            return [Place(backend.device, device=index) for index in indices]
        counts = options["threads"] or default_threads(self._cores)
        return [Place(backend.device, n) for n in (counts if implementation.threaded else [1])]

    def is_host(self, place: Place) -> bool:
        """Return whether a case at this place uses the host's own memory and threads."""
        return self._catalog.devices[place.kind].is_host

    def described(self, kind: str, wanted: Sequence[int] | None) -> list[dict[str, Any]]:
        """Return descriptions of these devices of one kind, or of all. They must exist."""
        if isinstance(found := self._probe(kind), Unmeasured):
            raise UsageError(f"no {kind} device can be used: {found.reason}")
        return [{"index": index, **found[index]} for index in self._indices(kind, wanted)]

    def refuse_absent(self, wanted: Sequence[int]) -> None:
        """Refuse a `-d` that names no real device, even if no case would run on it."""
        present = {device["index"] for device in self.devices(self._catalog.backends.values())}
        for index in wanted:
            if index not in present:
                raise UsageError(f"there is no device '{index}'; --list shows what there is")

    def _versions(self, backend: Backend) -> Mapping[str, str] | Unmeasured:
        has_own = type(backend).discover is not Backend.discover
        return self._probe_versions(backend.name) if has_own else {}

    def _numbered(self, kind: str) -> Sequence[Mapping[str, Any]] | Unmeasured:
        """Return the devices of a kind that `-d` can name. The host is not among them."""
        return [] if self._catalog.devices[kind].is_host else self._probe(kind)

    def _found(self, kind: str) -> Sequence[Mapping[str, Any]]:
        found = self._numbered(kind)
        return [] if isinstance(found, Unmeasured) else found

    def _indices(self, kind: str, wanted: Sequence[int] | None) -> Sequence[int]:
        present = range(len(self._found(kind)))
        for index in wanted or ():
            if index not in present:
                known = ", ".join(map(str, present))
                raise UsageError(f"there is no {kind} device '{index}'; the devices are {known}")
        return wanted or present

"""Which backends run, and where."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from tensorbench.api import CPU, Backend, Options, Problem, UsageError
from tensorbench.registry.catalog import Catalog
from tensorbench.results.key import Place
from tensorbench.results.record import Unmeasured

EIGEN_THREADS = (4, 8, 12, 16)


def default_threads(cores: int) -> tuple[int, ...]:
    return tuple(sorted({1, cores, *(threads for threads in EIGEN_THREADS if threads <= cores)}))


class Targets:
    def __init__(
        self, catalog: Catalog, options: Options, cores: int, ask: Callable[..., Any]
    ) -> None:
        """`ask` finds out what this process must not load libraries for: ("devices", kind),
        ("versions", backend) or ("values", case, axis). Where it cannot, it gives `Unmeasured`."""
        self._catalog = catalog
        self._options = options
        self._cores = cores
        self._probe = cache(partial(ask, "devices"))
        self._probe_versions = cache(partial(ask, "versions"))
        self.ask = ask

    def why_unavailable(self, backend: Backend) -> str | None:
        if reason := backend.unavailable(self._options):
            return reason
        if backend.device not in self._catalog.devices:
            return f"no plugin supplies its device, {backend.device}"
        if backend.device != CPU and isinstance(found := self._probe(backend.device), Unmeasured):
            return found.reason
        versions = self._versions(backend)
        return versions.reason if isinstance(versions, Unmeasured) else None

    def versions(self, backends: Iterable[Backend]) -> dict[str, str]:
        """What these backends have discovered of their libraries."""
        found = [one for one in map(self._versions, backends) if not isinstance(one, Unmeasured)]
        return {name: version for versions in found for name, version in versions.items()}

    def devices(self, backends: Iterable[Backend]) -> list[dict[str, Any]]:
        """Descriptions of the devices, other than the CPU, that these backends can use."""
        kinds = dict.fromkeys(b.device for b in backends if not self.why_unavailable(b))
        return [
            {"kind": kind, "index": index, **description}
            for kind in kinds
            for index, description in enumerate(self._found(kind))
        ]

    def backends(self, named: Sequence[str] | None) -> list[Backend]:
        """Those that `--backend` names; without it, every available default one."""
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
        implementation = self._catalog.implementation(backend, problem)
        if implementation is None:
            return []
        if backend.device != CPU:
            indices = self._indices(backend.device, options["devices"])
            return [Place(backend.device, device=index) for index in indices]
        counts = options["threads"] or default_threads(self._cores)
        return [Place(threads=n) for n in (counts if implementation.threaded else [1])]

    def described(self, kind: str, wanted: Sequence[int] | None) -> list[dict[str, Any]]:
        """Descriptions of these devices of one kind, or of all. They must exist."""
        if isinstance(found := self._probe(kind), Unmeasured):
            raise UsageError(f"no {kind} device can be used: {found.reason}")
        return [{"index": index, **found[index]} for index in self._indices(kind, wanted)]

    def refuse_absent(self, wanted: Sequence[int]) -> None:
        """`-d` must name real devices, even if no case would run on them."""
        present = {device["index"] for device in self.devices(self._catalog.backends.values())}
        for index in wanted:
            if index not in present:
                raise UsageError(f"there is no device '{index}'; --list shows what there is")

    def _versions(self, backend: Backend) -> Mapping[str, str] | Unmeasured:
        has_own = type(backend).discover is not Backend.discover
        return self._probe_versions(backend.name) if has_own else {}

    def _found(self, kind: str) -> Sequence[Mapping[str, Any]]:
        found = self._probe(kind) if kind != CPU else []
        return [] if isinstance(found, Unmeasured) else found

    def _indices(self, kind: str, wanted: Sequence[int] | None) -> Sequence[int]:
        present = range(len(self._found(kind)))
        for index in wanted or ():
            if index not in present:
                known = ", ".join(map(str, present))
                raise UsageError(f"there is no {kind} device '{index}'; the devices are {known}")
        return wanted or present

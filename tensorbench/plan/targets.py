"""Which backends run, and where."""

from collections.abc import Sequence

from tensorbench.backend import Backend, implementation_of
from tensorbench.catalog import Catalog
from tensorbench.errors import UsageError
from tensorbench.options import Options
from tensorbench.plan.case import Target

EIGEN_THREADS = (4, 8, 12, 16)


def default_threads(cores: int) -> tuple[int, ...]:
    return tuple(sorted({1, cores, *(threads for threads in EIGEN_THREADS if threads <= cores)}))


class Targets:
    def __init__(self, catalog: Catalog, cores: int) -> None:
        self._catalog = catalog
        self._cores = cores

    def why_unavailable(self, backend: Backend) -> str | None:
        if reason := backend.unavailable():
            return reason
        if backend.device not in self._catalog.devices:
            return f"no plugin supplies its device, {backend.device}"
        return None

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

    def of(self, backend: Backend, operation: str, options: Options) -> list[Target]:
        implementation = implementation_of(backend, operation)
        if implementation is None:
            return []
        counts = options["threads"] or default_threads(self._cores)
        return [
            Target(backend.name, threads=n) for n in (counts if implementation.threaded else [1])
        ]

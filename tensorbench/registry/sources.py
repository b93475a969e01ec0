"""Fingerprints the code behind kernels, so that rounds of two versions never make one time.

A source is a file of the user's, or the whole folder of an installed or built-in package. Workers
say which modules they loaded, since a set-up may import what the parent never does.
"""

import math
import os
import sys
import time
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from tensorbench.api import UsageError
from tensorbench.api.backend import is_written_in
from tensorbench.api.hooks import PROJECT
from tensorbench.registry.catalog import Catalog
from tensorbench.registry.folders import INSTALLED, all_modules, is_installed
from tensorbench.results.key import Key

NATIVE = (".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".ptx", ".pyx", ".so", ".dylib")
"""A module may compile or load such a file without importing it."""

_STANDARD_LIBRARY = os.path.join(os.path.dirname(os.__file__), "")

Loaded = Mapping[str, str | None]
"""The path of each source that a worker has loaded, and the fingerprint of those that are files."""


class Edited(UsageError):
    """A worker has loaded another version of a file than the earlier rounds had."""


class LoadedSources:
    """The sources of this process's modules. Each file is read once, when it is first seen."""

    def __init__(self, catalog: Catalog) -> None:
        self._built_in = _built_in_packages(catalog)
        self._seen: set[str] = set()

    def new(self) -> Loaded:
        """Return those of the modules that were loaded since the last call."""
        found: dict[str, str | None] = {}
        for module in all_modules():
            if (file := vars(module).get("__file__")) and file not in self._seen:
                self._seen.add(file)
                if source := _source_of(module, self._built_in):
                    found[source] = fingerprint(source) if os.path.isfile(source) else None
        return found


class Sources:
    """The fingerprint of each source that a run's rounds were measured with."""

    def __init__(self, catalog: Catalog) -> None:
        self.known: dict[str, str] = {}
        self._catalog, self._built_in = catalog, _built_in_packages(catalog)
        self._started_ns = math.inf  # No plugin is generated, whatever a file server's clock says.
        self._generated: set[str] = set()
        modules = (plugin.module for plugin in catalog.plugins.loaded)
        of_plugins = (_source_of(one, self._built_in) for one in modules)
        self.add(dict.fromkeys(filter(None, of_plugins)))
        self._started_ns = time.time_ns()

    def add(self, loaded: Loaded) -> None:
        """Note what a worker has loaded, or raise Edited if one of its files has changed."""
        for path, found in loaded.items():
            if found and found != self.known.get(path, found):
                raise Edited(f"{path} was edited during the run")
            if path not in self.known and path not in self._generated:
                self._note(path, found)
                for native in _native_files_beside(path):
                    if native not in self.known:
                        self._note(native)

    def resume(self, earlier: Mapping[str, str] | None) -> list[str]:
        """Take over an earlier run's sources as they are now, and return those that differ."""
        if earlier is None:  # The run has recorded none.
            return []
        present = {path: self.known.get(path) or fingerprint(path) for path in earlier}
        # A file that is gone matters only if something imports it, which has then changed too.
        changed = [path for path, now in present.items() if now not in (None, earlier[path])]
        added = [path for path in self.known if path not in earlier and not path.endswith(NATIVE)]
        self.known |= {path: now for path, now in present.items() if now}
        return changed + added

    def affect(self, changed: Collection[str], key: Key) -> bool:
        """Return whether a case may use any of these. A wholly built-in one uses no plugin's."""
        catalog = self._catalog
        if any(path in changed for path in self._built_in.values()):
            return True
        backend = catalog.backends.get(key.backend or "")
        others = [one for one in catalog.plugins.loaded if not one.built_in]
        names = [getattr(one.module, "__name__", "") for one in others]
        is_ours = (
            backend is not None
            and catalog.plugins.is_built_in(backend)
            and not any(is_written_in(backend, name) for name in names)
            and catalog.benchmarks[key.benchmark].built_in
        )
        return bool(changed) and not is_ours

    def _note(self, path: str, found: str | None = None) -> None:
        with suppress(OSError):
            if os.path.isfile(path) and os.stat(path).st_mtime_ns > self._started_ns:
                self._generated.add(path)  # A set-up wrote it, and may write it anew for each case.
            elif found := found or fingerprint(path):
                self.known[path] = found


def fingerprint(path: str) -> str | None:
    """Return a checksum of a file or of a package's code, or None if it cannot be read.

    An installed package may be gigabytes, so there each file's size and date stand for its content.
    """
    total = 0
    try:
        for file in _code_in(path) if os.path.isdir(path) else [path]:
            if is_installed(path):
                status = os.stat(file)
                total = zlib.crc32(f"{status.st_size} {status.st_mtime_ns}".encode(), total)
            else:
                total = zlib.crc32(Path(file).read_bytes(), total)
    except OSError:
        return None
    return f"{total:08x}"


def _code_in(package: str) -> Iterator[str]:
    for folder, below, names in os.walk(package):
        below[:] = sorted(set(below) - {"__pycache__"})
        code = (name for name in sorted(names) if name.endswith((".py", *NATIVE)))
        yield from (os.path.join(folder, name) for name in code)


def _native_files_beside(path: str) -> list[str]:
    if os.path.isfile(path) and not is_installed(path):
        with suppress(OSError):
            return sorted(str(one) for one in Path(path).parent.iterdir() if one.suffix in NATIVE)
    return []


def _built_in_packages(catalog: Catalog) -> dict[str, str]:
    """Return the folder of each built-in plugin's package, by the package's name."""
    names = (vars(one.module)["__name__"] for one in catalog.plugins.loaded if one.built_in)
    packages = {name.partition(".")[0] for name in names} - {PROJECT}
    return {name: sys.modules[name].__path__[0] for name in packages}


def _source_of(module: object, built_in: Mapping[str, str]) -> str | None:
    """Return a module's source, or None for Python's and the core's, whose versions are known."""
    file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    if not isinstance(file, str):
        return None
    package = str(vars(module).get("__name__")).partition(".")[0]
    if package in built_in:
        return built_in[package]
    if package in (PROJECT, "__main__") or not os.path.isabs(file):
        return None
    parts = Path(file).parts
    if ends := [index + 2 for index, part in enumerate(parts) if part in INSTALLED]:
        return os.path.join(*parts[: ends[-1]])
    return None if file.startswith(_STANDARD_LIBRARY) else os.path.realpath(file)

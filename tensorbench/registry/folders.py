"""Lets each `-p` plugin import the modules beside it, even if another has some of the same names.

Python keeps one module for each name, and renaming modules would break pickles and Numba's cache.
So a plugin's code runs inside `importing_from(its folder)`, which puts that folder's modules into
`sys.modules` for a while. Outside such a block, imports work as they always do.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

INSTALLED = frozenset({"site-packages", "dist-packages"})
"""The names of the folders that hold installed packages."""

_plugins: list[Path] = []
"""The plugins that `-p` named in the latest load."""

_added_to_path: list[str] = []

_set_aside: dict[tuple[str, str | None], dict[str, ModuleType]] = {}
"""The modules that wait outside `sys.modules`, by the name and location of their top level."""


def make_importable(plugins: Sequence[Path]) -> None:
    """Put these plugins' folders on the import path, in place of those of the previous call."""
    sys.path[:] = [entry for entry in sys.path if entry not in _added_to_path]
    _plugins[:] = plugins
    _added_to_path[:] = [str(folder) for folder in _folders() if str(folder) not in sys.path]
    sys.path += _added_to_path  # They come last, so that they hide no library.


@contextmanager
def importing_from(folder: Path | None) -> Iterator[None]:
    """Make imports prefer the modules of a plugin's folder. With None, nothing changes."""
    with ExitStack() as undo:
        if folder is not None:
            finder = _Finder(folder)
            names = {name.partition(".")[0] for name in list(sys.modules)}
            for name in names | {name for name, _ in _set_aside}:
                if spec := finder.find_spec(name):
                    undo.enter_context(_swapped_in(spec))
            sys.meta_path.insert(0, finder)
            undo.callback(sys.meta_path.remove, finder)
        yield


def add_alias(name: str, module: ModuleType) -> None:
    """Let the modules beside a plugin import it by its file's name, though it has another."""
    _set_aside[name, _location(module.__spec__)] = {name: module}


def all_modules() -> list[ModuleType]:
    """Return every module that was imported, including those that are set aside."""
    families = [sys.modules.copy(), *_set_aside.values()]
    # Not `isinstance`, which would wake a lazy module or a proxy.
    return [one for own in families for one in own.values() if issubclass(type(one), ModuleType)]


class _Finder:
    """Finds the top-level modules of one plugin's folder, for `sys.meta_path`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._subfolders = cache(_subfolders_on)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None or name in sys.stdlib_module_names:
            return None
        if name.startswith(("tensorbench", "__")) or not (own := self._find(name, self._folder)):
            return None
        others = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
        usual = next(filter(None, others), own)
        is_library = is_installed(_location(usual) or "")
        if own.origin is None:
            # A plain folder, such as one called cuda, is not meant to hide a module. Its path is
            # fixed here, or Python would add the other plugins' folders of that name to it.
            own.submodule_search_locations = list(own.submodule_search_locations or ())
            return None if is_library or usual.origin else own
        if not is_library:
            return own
        # Nor is a plugin called torch.py. But two folders hold versions of a library to compare.
        versions = sum(self._find(name, folder) is not None for folder in _folders())
        return own if versions > 1 and Path(own.origin) not in _plugins else None

    def _find(self, name: str, folder: Path) -> ModuleSpec | None:
        entries = [str(folder / subfolder) for subfolder in self._subfolders(*sys.path)]
        return PathFinder.find_spec(name, entries)


def _folders() -> list[Path]:
    return list(dict.fromkeys(plugin.parent for plugin in _plugins))


def _subfolders_on(*path: str) -> list[Path]:
    """Return where the import path leads inside any plugin's folder, such as `.` and `src`."""
    found, folders = [], _folders()
    for entry in map(Path, map(os.path.realpath, path)):
        innermost = next((one for one in (entry, *entry.parents) if one in folders), None)
        if innermost and not is_installed(str(subfolder := entry.relative_to(innermost))):
            found.append(subfolder)
    return list(dict.fromkeys(found))


@contextmanager
def _swapped_in(spec: ModuleSpec) -> Iterator[None]:
    """Let a name mean this module for a while, and then whatever it meant before."""
    key = name, location = spec.name, _location(spec)
    if name in sys.modules:
        current = _location(getattr(sys.modules[name], "__spec__", None))
        if current in (location, None):  # A module without a location is somebody's stand-in.
            yield
            return
    previous = _take_out(name)
    sys.modules.update(_set_aside.pop(key, {}))
    try:
        yield
    finally:
        _set_aside[key] = _take_out(name)
        sys.modules.update(previous)


def _take_out(name: str) -> dict[str, ModuleType]:
    """Remove a top-level module and its submodules from `sys.modules`, and return them."""
    family = [key for key in list(sys.modules) if key.partition(".")[0] == name]
    return {key: sys.modules.pop(key) for key in family}


def _location(spec: ModuleSpec | None) -> str | None:
    if spec is None:
        return None
    return spec.origin or os.pathsep.join(spec.submodule_search_locations or ())


def is_installed(path: str) -> bool:
    """Return whether a path leads into an installed package."""
    return not INSTALLED.isdisjoint(Path(path).parts)

"""Gives each `-p` plugin the modules that lie beside it, though others have the same names.

Python knows one module by a name. Renaming them would break pickles and Numba's cache, so they
take turns in `sys.modules`: an import first puts there the one that its author means.
"""

import builtins
import importlib
import io
import os
import pickle
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from traceback import walk_stack
from types import FunctionType, ModuleType
from typing import Any

_aside: dict[tuple[str, str | None], dict[str, ModuleType]] = {}
"""By the name and location of a top-level module that is out of turn: it and its submodules."""

_undo = ExitStack()


def make_importable(plugins: Sequence[Path]) -> None:
    """Let these plugins, in place of the last call's, import what is in their folders."""
    _undo.close()
    neighbors = _Neighbors(plugins)
    for folder in map(str, neighbors.folders):
        if folder not in sys.path:
            sys.path.append(folder)  # Last, so that it shadows no library.
            _undo.callback(_leave_path, folder)
    if neighbors.may_clash():
        neighbors.watch_imports()


class _Neighbors:
    def __init__(self, plugins: Sequence[Path]) -> None:
        self.folders = list(dict.fromkeys(plugin.parent for plugin in plugins))
        self._plugins = {str(plugin) for plugin in plugins}
        self._owner = cache(self._find_owner)
        self._versions = cache(self._find_versions)

    def may_clash(self) -> bool:
        """If not, imports stay as they are."""
        if len(self.folders) > 1:
            return True
        for _, name, _ in pkgutil.iter_modules(map(str, self.folders)):
            places = set(map(_location, self._versions(name, *sys.path).values()))
            if places and name in sys.modules:
                places.add(_location(getattr(sys.modules[name], "__spec__", None)))
            if len(places) > 1:
                return True
        return False

    def watch_imports(self) -> None:
        statement, function = builtins.__import__, importlib.import_module

        def own_statement(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> ModuleType:
            self._prepare((globals or {}).get("__package__") or "" if level else name)
            return statement(name, globals, locals, fromlist, level)

        def own_function(name: str, package: str | None = None) -> ModuleType:
            self._prepare(package or "" if name.startswith(".") else name)
            return function(name, package)

        vars(builtins).update(__import__=own_statement)
        vars(importlib).update(import_module=own_function)
        _undo.callback(vars(builtins).update, __import__=statement)
        _undo.callback(vars(importlib).update, import_module=function)

    def _prepare(self, name: str) -> None:
        if versions := self._versions(name.partition(".")[0], *sys.path):
            # A library may import on a plugin's behalf, so the nearest plugin on the stack counts.
            files = (frame.f_code.co_filename for frame, _ in walk_stack(sys._getframe()))
            owners = (self._owner(os.path.dirname(file)) for file in files if os.path.isabs(file))
            _give_turn(versions.get(next(filter(None, owners), None), versions[None]))

    def _find_versions(self, name: str, *path: str) -> dict[Path | None, ModuleSpec]:
        """The module of each folder that has its own, and under None that of everybody else."""
        if not name or name in sys.stdlib_module_names or name.startswith(("tensorbench", "__")):
            return {}
        own: dict[Path | None, ModuleSpec] = {}
        for folder in self.folders:
            entries = [entry for entry in path if self._owner(entry) == folder]
            if spec := PathFinder.find_spec(name, entries):
                own[folder] = spec
        found = (finder.find_spec(name, None) for finder in sys.meta_path)
        if not own or (usual := next(filter(None, found), None)) is None:
            return {}
        library = _is_installed(_location(usual) or "")
        for owner, spec in list(own.items()):
            # Neither a plain folder called cuda nor a plugin called torch.py is meant to hide one.
            plain_folder = spec.origin is None
            if plain_folder:  # Fixed, or it would take in the other folders of its name.
                spec.submodule_search_locations = list(spec.submodule_search_locations or ())
            modest = plain_folder or spec.origin in self._plugins
            if (modest and library) or (plain_folder and usual.origin):
                del own[owner]
        # One folder's file does not hide a library either, but two are versions of it to compare.
        return {None: usual, **own} if len(own) >= (2 if library else 1) else {}

    def _find_owner(self, folder: str) -> Path | None:
        """The innermost plugin's folder that this one is in."""
        path = Path(os.path.realpath(folder))
        inside = (one for one in (path, *path.parents) if one in self.folders)
        owner = next(inside, None)
        return None if owner is None or _is_installed(str(path.relative_to(owner))) else owner


def _give_turn(spec: ModuleSpec) -> None:
    name, location = spec.name, _location(spec)
    if name in sys.modules:
        current = _location(getattr(sys.modules[name], "__spec__", None))
        if current in (location, None):  # None: somebody has put a stand-in there.
            return
        family = [key for key in list(sys.modules) if key.partition(".")[0] == name]
        _aside[name, current] = {key: sys.modules.pop(key) for key in family}
    if (name, location) in _aside:
        sys.modules.update(_aside.pop((name, location)))
        return
    for key, module in list(sys.modules.items()):  # A plugin whose name was taken has another.
        if key.startswith("tensorbench_plugin") and _location(module.__spec__) == location:
            sys.modules[name] = module
            return
    sys.modules[name] = module = module_from_spec(spec)
    try:
        assert spec.loader is not None
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def pickled(message: object) -> bytes:
    """For a worker, in which another module of some class's name may have the turn."""
    _Pickler(buffer := io.BytesIO()).dump(message)
    return buffer.getvalue()


class _Pickler(pickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        if not isinstance(thing, type | FunctionType):
            return NotImplemented
        module, name = str(thing.__module__), thing.__qualname__
        top = module.partition(".")[0]
        if rivals := [family for (key, _), family in _aside.items() if key == top]:
            for family in (sys.modules, *rivals):
                if getattr(family.get(module), name, None) is thing:
                    location = Path(_location(family[top].__spec__) or "")
                    folder = location.parents[location.stem == "__init__"]
                    return _member, (str(folder), module, name)
        return NotImplemented


def _member(folder: str, module: str, name: str) -> Any:
    if spec := PathFinder.find_spec(module.partition(".")[0], [folder]):
        _give_turn(spec)
    return getattr(importlib.__import__(module, fromlist=[name]), name)


def _location(spec: ModuleSpec | None) -> str | None:
    if spec is None:
        return None
    return spec.origin or os.pathsep.join(spec.submodule_search_locations or ())


def _is_installed(path: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)


def _leave_path(folder: str) -> None:
    if folder in sys.path:
        sys.path.remove(folder)

"""Loads the built-in plugins, the installed ones, and those that `-p` names."""

import importlib.metadata
import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from tensorbench.api import Backend, UsageError, hooks, one_line
from tensorbench.api.backend import is_written_in
from tensorbench.api.benchmarks import declarations
from tensorbench.registry.catalog import Catalog
from tensorbench.registry.folders import make_importable
from tensorbench.registry.plugin_files import import_named
from tensorbench.registry.plugins import Plugin, Plugins

log = logging.getLogger(__name__)


def load(core: Iterable[ModuleType], named: Sequence[str] = ()) -> Catalog:
    """Load the core's own modules that have hooks, the installed plugins, and the `named` ones.

    An installed plugin that fails is left out with a warning. A named one that fails is an error.
    """
    earlier, loader = set(sys.modules), _Loader()
    for module in core:
        loader.add(partial(importlib.import_module, module.__name__), built_in=True)
    entries = importlib.metadata.entry_points(group=hooks.PROJECT)
    # Ours come first, so that installing a plugin changes the index of no built-in benchmark.
    for entry in sorted(entries, key=lambda entry: (not _is_ours(entry), entry.name)):
        try:
            loader.add(entry.load, built_in=_is_ours(entry))
        except (Exception, SystemExit) as error:
            log.warning(f"the plugin {entry.name} failed to load: {one_line(error)}")
    paths = {name: Path(os.path.realpath(name)) for name in named}
    make_importable(list(paths.values()))
    modules = {}
    for name, path in paths.items():
        try:
            importer = partial(import_named, name, stale=earlier - loader.module_names)
            modules[name] = loader.add(importer, folder=path.parent)
            loader.add_unhooked_backends(modules[name], path.parent)
        except (Exception, SystemExit) as error:
            raise UsageError(f"cannot load the plugin {name!r}: {one_line(error)}") from None
    for warning in loader.catalog.warnings:
        log.warning(warning)
    for name, module in modules.items():
        _warn_of_backends_left_out(name, module, loader.catalog)
    return loader.catalog


class _Loader:
    """Adds one plugin at a time, so that a fault is traced to the plugin that has it."""

    def __init__(self) -> None:
        self._plugins = Plugins()
        self.catalog = Catalog.collect(self._plugins)

    @property
    def module_names(self) -> set[str]:
        return {getattr(plugin.module, "__name__", "") for plugin in self._plugins.loaded}

    def add(
        self, importer: Callable[[], Any], built_in: bool = False, folder: Path | None = None
    ) -> Any:
        """Import a plugin and add all that it offers, or nothing if any of it is faulty."""
        earlier = len(declarations)
        # Standard output is for results, whatever a plugin prints.
        with redirect_stdout(sys.stderr), ExitStack() as undo:
            module = importer()
            if all(module is not plugin.module for plugin in self._plugins.loaded):
                plugin = Plugin(module, built_in, folder)
                undo.callback(self._plugins.remove, plugin)
                self._plugins.add(plugin)
                self._claim_declarations(plugin, earlier)
                self.catalog = Catalog.collect(self._plugins)
                undo.pop_all()
        return module

    def add_unhooked_backends(self, module: ModuleType, folder: Path) -> None:
        """Offer the backends that a file makes, if it has no hook for them."""
        hooked = self._plugins.hook.tensorbench_backends.get_hookimpls()
        if all(hook.plugin is not module for hook in hooked):
            own = [one for one in _backends_in(module) if is_written_in(one, module.__name__)]
            self.add(partial(_BackendsHook, own), folder=folder)

    def _claim_declarations(self, plugin: Plugin, earlier: int) -> None:
        """Give a plugin the benchmarks that were declared as it was imported, now or before."""
        spec = getattr(plugin.module, "__spec__", None) or plugin.module
        for benchmark in list(declarations)[earlier:]:
            declarations[benchmark].append(spec)
        for benchmark, specs in declarations.items():
            claimed = any(benchmark in other.benchmarks for other in self._plugins.loaded)
            if not claimed and any(spec is one for one in specs):
                plugin.benchmarks[benchmark] = plugin.declared(benchmark)


class _BackendsHook:
    """Stands in for the hook that a file left out."""

    def __init__(self, backends: list[Backend]) -> None:
        self._backends = backends

    @hooks.hookimpl
    def tensorbench_backends(self) -> list[Backend]:
        return self._backends


def _is_ours(entry: importlib.metadata.EntryPoint) -> bool:
    return entry.dist is not None and entry.dist.name == hooks.PROJECT


def _backends_in(module: ModuleType) -> list[Backend]:
    """Return the backends in a module's variables, and in their lists, tuples and dicts."""
    found: list[object] = []
    for value in vars(module).values():
        if isinstance(value, dict):
            value = list(value.values())
        found += value if isinstance(value, list | tuple) else [value]
    return list(dict.fromkeys(one for one in found if isinstance(one, Backend)))


def _warn_of_backends_left_out(name: str, module: ModuleType, catalog: Catalog) -> None:
    for backend in _backends_in(module):
        if backend.name in catalog.backends:
            continue
        if is_written_in(backend, module.__name__):
            log.warning(
                f"{name} makes the backend {backend.name}, but no @tb.hookimpl function "
                "tensorbench_backends returns it"
            )
        else:
            log.warning(
                f"{name} only imports the backend {backend.name}; to run that, give its "
                "own file to -p too"
            )

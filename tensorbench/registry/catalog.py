"""Loads plugins, and holds everything that they offer."""

import importlib
import importlib.metadata
import logging
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, redirect_stdout
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import pluggy

from tensorbench.api import ArrayLibrary, Backend, Criterion, Device, Problem, hooks
from tensorbench.api.backend import Implementation, axes_of, implementation_of, is_written_in
from tensorbench.api.benchmarks import Benchmark, Declared, declarations
from tensorbench.api.errors import UsageError, one_line
from tensorbench.api.options import OUTPUT, Option, Options
from tensorbench.api.parsers import destination
from tensorbench.api.reporting import Metric, Reporter
from tensorbench.registry.neighbors import make_importable
from tensorbench.registry.plugin_files import import_named

BUILT_IN = (
    "plan.flags", "cpu.device", "measure.criteria",
    "report.table.cases", "report.export.csv", "report.export.nvbench", "report.export.google",
)  # fmt: skip

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Catalog:
    """What the loaded plugins offer, each kind by name and in the order of loading."""

    hook: pluggy.HookRelay
    declared: Sequence[Declared]
    """The plugins' benchmarks, which those made from options may have replaced in `benchmarks`."""

    benchmarks: Mapping[str, Declared]
    backends: Mapping[str, Backend]
    devices: Mapping[str, Device]
    criteria: Mapping[str, type[Criterion]]
    reporters: Mapping[str, Reporter]
    options: Mapping[str, Option]
    metrics: Mapping[str, Metric]
    libraries: Mapping[str, ArrayLibrary]

    @classmethod
    def collect(cls, hook: pluggy.HookRelay, declared: Sequence[Declared]) -> Self:
        devices = _offers(hook.tensorbench_devices, Device)
        criteria = _offers(hook.tensorbench_criteria, Criterion, classes=True)
        reporters = _offers(hook.tensorbench_reporters, Reporter)
        options = [
            *_offers(hook.tensorbench_options, Option),
            *map(_option_of, reporters),
            *(setting for device in devices for setting in device.settings),
            *(option for criterion in criteria for option in _parameters_of(criterion)),
        ]
        metrics = [metric for device in devices for metric in device.describe_metrics()]
        metrics += _offers(hook.tensorbench_metrics, Metric)
        return cls(
            hook, declared, _by_name("benchmark", after_replacing(declared)),
            _by_name("backend", _offers(hook.tensorbench_backends, Backend)),
            _by_name("device", devices), _by_name("criterion", criteria),
            _by_name("reporter", reporters), _by_name("option", _without_displaced(options)),
            _by_name("metric", dict.fromkeys(metrics)),
            _by_name("array library", _offers(hook.tensorbench_arrays, ArrayLibrary)),
        )  # fmt: skip

    @property
    def export_options(self) -> list[str]:
        return [_option_of(reporter).name for reporter in self.reporters.values()]

    @property
    def device_settings(self) -> dict[str, str]:
        """The options that change hardware, each with its kind of device."""
        return {one.name: kind for kind, device in self.devices.items() for one in device.settings}

    @cached_property
    def backend_axes(self) -> set[str]:
        return {axis.name for backend in self.backends.values() for axis in axes_of(backend)}

    def implementation(self, backend: Backend, problem: Problem) -> Implementation | None:
        """Where a plugin has taken over an operation's name, that name means the plugin's."""
        found = implementation_of(backend, problem)
        by_class = implementation_of(backend, problem, by_name=False)
        if found is not by_class and self._is_replaceable(problem):
            return by_class if problem.name in self.replaced_operations else found
        return found

    @cached_property
    def replaced_operations(self) -> set[str]:
        """The names of replaceable operations that a plugin uses for one of its own."""
        benchmarks = dict.fromkeys([*self.declared, *self.benchmarks.values()])
        problems = (p for one in benchmarks if not one.replaceable for p in one.problems())
        others = {problem.name for problem in problems if not self._is_replaceable(problem)}
        return others & self._replaceable_classes.keys()

    def is_taken_over(self, operation: str) -> bool:
        """Whether a plugin uses the name of this replaceable operation, for anything."""
        benchmark = self.benchmarks.get(operation)
        return (
            bool(benchmark and not benchmark.replaceable) or operation in self.replaced_operations
        )

    def _is_replaceable(self, problem: Problem) -> bool:
        return isinstance(problem, self._replaceable_classes.get(problem.name, ()))

    @cached_property
    def _replaceable_classes(self) -> dict[str, type]:
        return {one.operation: type(one.example) for one in self.declared if one.replaceable}

    def make_benchmarks(self, command: str, options: Options, selecting: bool) -> list[Declared]:
        earlier = len(declarations)
        try:
            found = self.hook.tensorbench_benchmarks(
                command=command, options=options, selecting=selecting
            )
            offers = [[Declared(one, made=True) for one in result] for result in found[::-1]]
            # What the user asked of one plugin displaces what the others offer unasked.
            asked_for = [offer for offer in offers if any(one.default for one in offer)]
            return [one for offer in asked_for or offers for one in offer]
        except ValueError as error:
            raise UsageError(str(error)) from None
        finally:
            while len(declarations) > earlier:
                declarations.popitem()

    def explain(self, problem: Problem, facts: Mapping[str, Any], options: Options) -> list[str]:
        texts = self.hook.tensorbench_explain(problem=problem, facts=facts, options=options)
        return list(reversed(texts))


def load(named: Sequence[str] = ()) -> Catalog:
    """Load the installed plugins, warning of each that fails, then those named by `-p`."""
    earlier = set(sys.modules)
    loader = _Loader()
    for module in BUILT_IN:
        loader.add(partial(importlib.import_module, f"tensorbench.{module}"))
    for entry in sorted(importlib.metadata.entry_points(group=hooks.PROJECT), key=_ours_first):
        try:
            loader.add(entry.load)
        except (Exception, SystemExit) as error:
            log.warning(f"the plugin {entry.name} failed to load: {one_line(error)}")
    make_importable([Path(os.path.realpath(name)) for name in named])
    plugins = {}
    for name in named:
        try:
            plugins[name] = loader.add(partial(import_named, name, earlier - loader.modules))
            loader.add_unhooked_backends(plugins[name])
        except (Exception, SystemExit) as error:
            raise UsageError(f"cannot load the plugin {name!r}: {one_line(error)}") from None
    for name, plugin in plugins.items():
        for backend in _backends_in(plugin):
            if backend.name not in loader.catalog.backends:
                log.warning(
                    f"{name} makes the backend {backend.name}, but no @tb.hookimpl function "
                    "tensorbench_backends returns it"
                    if is_written_in(backend, plugin.__name__)
                    else f"{name} only imports the backend {backend.name}; to run that, give its "
                    "own file to -p too"
                )
    return loader.catalog


def after_replacing(benchmarks: Sequence[Declared]) -> list[Declared]:
    """The replaceable ones that remain come last, so that they change no other's index."""
    others = [one for one in benchmarks if not one.replaceable]
    taken = {one.name for one in others}
    return others + [one for one in benchmarks if one.replaceable and one.name not in taken]


def _backends_in(module: ModuleType) -> list[Backend]:
    """Those in its variables, and in the lists, tuples and dicts that they hold."""
    found: list[object] = []
    for value in vars(module).values():
        if isinstance(value, dict):
            value = list(value.values())
        found += value if isinstance(value, list | tuple) else [value]
    return list(dict.fromkeys(one for one in found if isinstance(one, Backend)))


class _BackendsHook:
    """Stands in for the hook that a file left out."""

    def __init__(self, backends: list[Backend]) -> None:
        self._backends = backends

    @hooks.hookimpl
    def tensorbench_backends(self) -> list[Backend]:
        return self._backends


class _Loader:
    def __init__(self) -> None:
        self._manager = pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        self._declared: dict[Benchmark, Declared] = {}
        self.modules: set[str] = set()
        self.catalog = Catalog.collect(self._manager.hook, ())

    def add(self, importer: Callable[[], Any]) -> Any:
        """Add all that a plugin offers; or, if any of it is faulty, nothing."""
        earlier = len(declarations)
        # Standard output is for results, whatever a plugin prints.
        with redirect_stdout(sys.stderr), ExitStack() as undo:
            plugin = importer()
            if not self._manager.is_registered(plugin):
                spec = getattr(plugin, "__spec__", None) or plugin
                undo.callback(self._manager.unregister, plugin)
                self._register(plugin)
                for benchmark in list(declarations)[earlier:]:
                    declarations[benchmark].append(spec)
                own = [b for b, specs in declarations.items() if id(spec) in map(id, specs)]
                declared = self._declared | {benchmark: Declared(benchmark) for benchmark in own}
                self.catalog = Catalog.collect(self._manager.hook, list(declared.values()))
                self._declared = declared
                undo.pop_all()
        self.modules.add(getattr(plugin, "__name__", ""))
        return plugin

    def add_unhooked_backends(self, module: ModuleType) -> None:
        hooked = self._manager.hook.tensorbench_backends.get_hookimpls()
        if all(hook.plugin is not module for hook in hooked):
            own = [one for one in _backends_in(module) if is_written_in(one, module.__name__)]
            new = [one for one in own if one not in self.catalog.backends.values()]
            self.add(partial(_BackendsHook, new))

    def _register(self, plugin: object) -> None:
        self._manager.register(plugin, str(id(plugin)))
        self._manager.check_pending()
        # The offers are collected anew with each plugin, so that a wrapper sees them all.
        for caller in self._manager.get_hookcallers(plugin) or ():
            for hook in caller.get_hookimpls():
                wraps = hook.wrapper or hook.hookwrapper
                if hook.plugin is plugin and not (wraps or (caller.spec and caller.spec.argnames)):
                    hook.function = partial(copy, _listed(hook.function()))  # type: ignore[misc]


def _listed(result: object) -> object:
    return list(result) if isinstance(result, Iterable) else result


def _ours_first(entry: importlib.metadata.EntryPoint) -> tuple[bool, str]:
    """So that installing a plugin moves no built-in benchmark, and displaces no name."""
    return entry.dist is None or entry.dist.name != hooks.PROJECT, entry.name


def _offers(hook: pluggy.HookCaller, kind: type, classes: bool = False) -> list[Any]:
    def fits(item: object) -> bool:
        if classes:
            return isinstance(item, type) and issubclass(item, kind)
        return isinstance(item, kind)

    results = hook()[::-1]  # pluggy asks the last plugin first.
    items = [item for result in results if isinstance(result, Iterable) for item in result]
    if not all(isinstance(result, Iterable) for result in results) or not all(map(fits, items)):
        wanted = f"{kind.__name__} {'subclasses' if classes else 'objects'}"
        raise TypeError(f"{hook.name} must return a list of {wanted}")
    return items


def _option_of(reporter: Reporter) -> Option:
    return Option(
        f"--{reporter.name}", f"{reporter.help} to a file, stdout or stderr", destination,
        metavar="FILE", aliases=reporter.aliases, group=OUTPUT, repeats=True, writes=True,
    )  # fmt: skip


def _without_displaced(options: Sequence[Option]) -> list[Option]:
    taken = {key for option in options if not option.yields for key in (option.name, *option.flags)}
    return [one for one in options if not (one.yields and taken & {one.name, *one.flags})]


def _parameters_of(criterion: type[Criterion]) -> list[Option]:
    group = f"with --stopping-criterion {criterion.name}"
    return [replace(option, group=group, scoped=True) for option in criterion.parameters]


def _by_name(kind: str, offered: Iterable[Any]) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for item in offered:
        if known.setdefault(item.name, item) is not item:
            raise ValueError(f"the {kind} name {item.name} is used twice")
    return known

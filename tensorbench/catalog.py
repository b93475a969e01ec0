"""Loads plugins, and holds everything that they offer."""

import importlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import pluggy

from tensorbench import hookspecs
from tensorbench.backend import Backend
from tensorbench.criterion import Criterion
from tensorbench.device import Device
from tensorbench.errors import UsageError, one_line
from tensorbench.ops.problem import Problem
from tensorbench.options import OUTPUT, Option, Options, destination
from tensorbench.plan.benchmark import Declared, take_declarations
from tensorbench.reporter import Reporter

BUILT_IN = (
    "tensorbench.cli.flags",
    "tensorbench.measure.cpu",
    "tensorbench.measure.criteria.stdrel",
    "tensorbench.measure.criteria.entropy",
    "tensorbench.measure.criteria.sample_count",
    "tensorbench.report.markdown_export",
    "tensorbench.report.csv_export",
    "tensorbench.report.nvbench_json",
    "tensorbench.report.google_json",
)


@dataclass
class Catalog:
    """What the loaded plugins offer, each kind by name and in the order of loading."""

    benchmarks: dict[str, Declared] = field(default_factory=dict)
    backends: dict[str, Backend] = field(default_factory=dict)
    devices: dict[str, Device] = field(default_factory=dict)
    criteria: dict[str, type[Criterion]] = field(default_factory=dict)
    reporters: dict[str, Reporter] = field(default_factory=dict)
    options: dict[str, Option] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    hooks: list[pluggy.HookRelay] = field(default_factory=list)
    """Of each plugin, for the hooks that are called later."""

    declared: list[Declared] = field(default_factory=list)
    """The plugins' benchmarks, which those made from options may have replaced in `benchmarks`."""

    @property
    def export_options(self) -> list[str]:
        return [_option_of(reporter).name for reporter in self.reporters.values()]

    def add(self, plugin: object) -> None:
        """Add all that a plugin offers; or, if any of it is faulty, nothing."""
        # A manager of its own tells which plugin a faulty hook belongs to.
        manager = pluggy.PluginManager(hookspecs.PROJECT)
        manager.add_hookspecs(hookspecs)
        manager.register(plugin)
        manager.check_pending()
        hook = manager.hook
        devices = _collect(hook.tensorbench_devices, Device)
        criteria = _collect(hook.tensorbench_criteria, Criterion, classes=True)
        reporters = _collect(hook.tensorbench_reporters, Reporter)
        options = [
            *map(_option_of, reporters),
            *_collect(hook.tensorbench_options, Option),
            *(setting for device in devices for setting in device.settings),
            *(option for criterion in criteria for option in _parameters_of(criterion)),
        ]
        declared = [Declared(benchmark) for benchmark in take_declarations()]
        offers: list[tuple[str, dict[str, Any], list[Any]]] = [
            ("benchmark", self.benchmarks, declared),
            ("backend", self.backends, _collect(hook.tensorbench_backends, Backend)),
            ("device", self.devices, devices),
            ("criterion", self.criteria, criteria),
            ("reporter", self.reporters, reporters),
            ("option", self.options, options),
        ]
        for kind, known, offered in offers:
            _refuse_repeats(kind, known, offered)
        for _, known, offered in offers:
            known.update((item.name, item) for item in offered)
        self.hooks.append(hook)
        self.declared += declared

    def make_benchmarks(self, command: str, options: Options, selecting: bool) -> list[Declared]:
        try:
            return [
                Declared(benchmark, made=True)
                for hook in self.hooks
                for result in hook.tensorbench_benchmarks(
                    command=command, options=options, selecting=selecting
                )
                for benchmark in result
            ]
        except ValueError as error:
            raise UsageError(str(error)) from None
        finally:
            take_declarations()

    def explain(self, problem: Problem, facts: Mapping[str, Any], options: Options) -> list[str]:
        arguments = {"problem": problem, "facts": facts, "options": options}
        return [text for hook in self.hooks for text in hook.tensorbench_explain(**arguments)]


def load(named: Sequence[str] = ()) -> Catalog:
    """Load the installed plugins, warning of each that fails, then those named by `-p`."""
    catalog = Catalog()
    loaded: list[object] = []

    def attempt(importer: Callable[[], object]) -> str | None:
        try:
            # Standard output is for results, whatever a plugin prints.
            with redirect_stdout(sys.stderr):
                plugin = importer()
                if plugin not in loaded:
                    catalog.add(plugin)
                    loaded.append(plugin)
        except (Exception, SystemExit) as error:
            take_declarations()
            return one_line(error)
        return None

    for module in BUILT_IN:
        catalog.add(importlib.import_module(module))
    for entry in sorted(importlib.metadata.entry_points(group=hookspecs.PROJECT), key=_ours_first):
        if cause := attempt(entry.load):
            catalog.warnings.append(f"the plugin {entry.name} failed to load: {cause}")
    for name in named:
        if cause := attempt(partial(_import_named, name)):
            raise UsageError(f"cannot load the plugin {name!r}: {cause}")
        catalog.warnings += [
            f"{name} makes the backend {value.name}, but no @tb.hookimpl function "
            "tensorbench_backends returns it"
            for value in vars(loaded[-1]).values()
            if isinstance(value, Backend) and value.name not in catalog.backends
        ]
    return catalog


def _ours_first(entry: importlib.metadata.EntryPoint) -> tuple[bool, str]:
    """So that installing a plugin moves no built-in benchmark, and displaces no name."""
    return entry.dist is None or entry.dist.name != hookspecs.PROJECT, entry.name


def _collect(hook: pluggy.HookCaller, kind: type, classes: bool = False) -> list[Any]:
    def fits(item: object) -> bool:
        if classes:
            return isinstance(item, type) and issubclass(item, kind)
        return isinstance(item, kind)

    results = hook()
    items = [item for result in results if isinstance(result, Iterable) for item in result]
    if not all(isinstance(result, Iterable) for result in results) or not all(map(fits, items)):
        wanted = f"{kind.__name__} {'subclasses' if classes else 'objects'}"
        raise TypeError(f"{hook.name} must return a list of {wanted}")
    return items


def _option_of(reporter: Reporter) -> Option:
    return Option(
        f"--{reporter.name}", f"{reporter.help} to a file, stdout or stderr", destination,
        metavar="FILE", aliases=reporter.aliases, group=OUTPUT, repeats=True,
    )  # fmt: skip


def _parameters_of(criterion: type[Criterion]) -> list[Option]:
    group = f"with --stopping-criterion {criterion.name}"
    return [replace(option, group=group, scoped=True) for option in criterion.parameters]


def _refuse_repeats(kind: str, known: dict[str, Any], offered: list[Any]) -> None:
    seen = dict(known)
    for item in offered:
        if seen.setdefault(item.name, item) is not item:
            raise ValueError(f"the {kind} name {item.name} is used twice")


def _import_named(name: str) -> ModuleType:
    if not name.endswith(".py") and "/" not in name:
        sys.path.append(str(Path.cwd()))
        return importlib.import_module(name)
    path = Path(name).resolve(strict=True)
    # Its folder goes last, so that its own imports work and it shadows nothing.
    sys.path.append(str(path.parent))
    found = None if "." in path.stem else importlib.util.find_spec(path.stem)
    if found and found.origin and Path(found.origin).resolve() in (path, path / "__init__.py"):
        return importlib.import_module(path.stem)
    return _import_under_private_name(path)


def _import_under_private_name(path: Path) -> ModuleType:
    """For a file called, say, random.py."""
    name = "tensorbench_plugin" + "".join(c if c.isalnum() else "_" for c in str(path))
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ImportError("it is not a Python file")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]

"""Holds everything that the loaded plugins offer, by name."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import pluggy

from tensorbench import ops
from tensorbench.api import ArrayLibrary, Backend, Criterion, Device, Format, Problem
from tensorbench.api.backend import Implementation, axes_of, implementation_of
from tensorbench.api.benchmarks import Declared, declarations
from tensorbench.api.errors import UsageError
from tensorbench.api.options import OUTPUT, Option, Options
from tensorbench.api.parsers import destination
from tensorbench.api.reporting import Metric, Reporter
from tensorbench.registry.folders import importing_from
from tensorbench.registry.names import by_name, without_clashes
from tensorbench.registry.plugins import Plugins

CRITERION_GROUP = "with --stopping-criterion "
"""With a criterion's name after it, the heading of that criterion's options."""


@dataclass(frozen=True)
class Catalog:
    """What the loaded plugins offer. Each mapping is in the order of loading."""

    plugins: Plugins
    benchmarks: Mapping[str, Declared]
    backends: Mapping[str, Backend]
    devices: Mapping[str, Device]
    criteria: Mapping[str, type[Criterion]]
    metrics: Mapping[str, Metric]
    libraries: Mapping[str, ArrayLibrary]
    formats: Mapping[str, Format]
    options: Mapping[str, Option]
    reporters: Mapping[str, Reporter]
    """The export formats, by the name of their option."""

    device_settings: Mapping[str, str]
    """The names of the options that change hardware, each with its kind of device."""

    warnings: Sequence[str]
    """A sentence about each built-in name or flag that a plugin has taken."""

    @classmethod
    def collect(cls, plugins: Plugins) -> Self:
        """Index the plugins' offers, or raise if two plugins offer one name."""
        warnings: list[str] = []

        def index(kind: str, offered: Iterable[Any]) -> dict[str, Any]:
            return by_name(kind, offered, plugins.is_built_in, warnings)

        devices = index("device", plugins.offers("tensorbench_devices"))
        criteria = index("criterion", plugins.offers("tensorbench_criteria"))
        reporters = index("reporter", plugins.offers("tensorbench_reporters"))
        # Each option, with the offer that it comes from.
        sources: list[tuple[Option, Any]] = [
            *((option, option) for option in plugins.offers("tensorbench_options")),
            *((_option_of(reporter), reporter) for reporter in reporters.values()),
            *((setting, device) for device in devices.values() for setting in device.settings),
            *((option, one) for one in criteria.values() for option in _parameters_of(one)),
        ]
        options = without_clashes([(o, plugins.is_built_in(by)) for o, by in sources], warnings)
        source_of = {option.name: by for option, (_, by) in zip(options, sources, strict=True)}
        return cls(
            plugins=plugins,
            benchmarks=by_name("benchmark", plugins.benchmarks, lambda one: one.built_in, warnings),
            backends=index("backend", plugins.offers("tensorbench_backends")),
            devices=devices,
            criteria=criteria,
            metrics=_metrics(plugins, devices.values(), warnings),
            libraries=index("array library", plugins.offers("tensorbench_arrays")),
            formats=index("format", plugins.offers("tensorbench_formats")),
            options=index("option", options),
            reporters={name: by for name, by in source_of.items() if isinstance(by, Reporter)},
            device_settings={
                name: by.name for name, by in source_of.items() if isinstance(by, Device)
            },
            warnings=warnings,
        )

    @property
    def hook(self) -> pluggy.HookRelay:
        return self.plugins.hook

    @cached_property
    def backend_axes(self) -> set[str]:
        """The names of all backends' axes."""
        return {axis.name for backend in self.backends.values() for axis in axes_of(backend)}

    def options_for(self, offer: object, options: Options) -> Options:
        """Return the options as the code of this backend, device or criterion must read them."""
        return options if self.plugins.is_built_in(offer) else options.for_plugins()

    def importing_for(self, offer: object) -> AbstractContextManager[None]:
        """Let a backend, a device or a benchmark import the modules beside its plugin."""
        source = offer if isinstance(offer, Declared) else self.plugins.owner(offer)
        return importing_from(source.folder if source else None)

    def criterion(self, name: str) -> type[Criterion]:
        """Return a stopping criterion that will read the options as its plugin must."""
        criterion = self.criteria[name]

        def initialize(instance: Criterion, options: Options) -> None:
            criterion.__init__(instance, self.options_for(criterion, options))

        if self.plugins.is_built_in(criterion):
            return criterion
        return type(criterion.__name__, (criterion,), {"__init__": initialize})

    def implementation(self, backend: Backend, problem: Problem) -> Implementation | None:
        """Return a backend's kernel for a problem, if it has one.

        Where a plugin has its own operation under a built-in name, a plugin's kernel that is
        registered by that name is meant for it, and does not get the built-in problems.
        """
        only_by_class = (
            problem.name in self.replaced_operations
            and _is_built_in_operation(problem)
            and not self.plugins.is_built_in(backend)
        )
        return implementation_of(backend, problem, by_name=not only_by_class)

    @cached_property
    def replaced_operations(self) -> set[str]:
        """The names of the built-in operations that a plugin uses for one of its own."""
        benchmarks = dict.fromkeys([*self.plugins.benchmarks, *self.benchmarks.values()])
        problems = (p for one in benchmarks if not one.built_in for p in one.problems())
        names = {problem.name for problem in problems if not _is_built_in_operation(problem)}
        return names & built_in_operations().keys()

    def make_benchmarks(self, command: str, options: Options, selecting: bool) -> list[Declared]:
        """Return the benchmarks that plugins make from the options, such as a file of shapes."""
        hook, earlier = "tensorbench_benchmarks", len(declarations)
        arguments = {"command": command, "selecting": selecting}
        try:
            answers = self.plugins.ask_each(hook, options, **arguments)
            makers = {one: plugin for plugin, answer in answers for one in answer}
            lists = [answer for _, answer in answers]
            lists = self.plugins.through_wrappers(hook, lists, options=options, **arguments)
            # What the user asked of one plugin displaces what the others offer unasked.
            asked_for = [found for found in lists if any(one.default for one in found)]
            return [
                makers[one].declared(one, from_options=True)
                if one in makers
                else Declared(one, from_options=True)
                for found in asked_for or lists
                for one in found
            ]
        except ValueError as error:
            raise UsageError(str(error)) from None
        finally:
            while len(declarations) > earlier:
                declarations.popitem()

    def explain(self, problem: Problem, facts: Mapping[str, Any], options: Options) -> list[str]:
        """Return what the plugins have to say about a wrong case."""
        hook, arguments = "tensorbench_explain", {"problem": problem, "facts": facts}
        texts = [text for _, text in self.plugins.ask_each(hook, options, **arguments)]
        return self.plugins.through_wrappers(hook, texts, options=options, **arguments)


@cache
def built_in_operations() -> Mapping[str, type[Problem]]:
    """Return the classes of `tensorbench.ops`, by the name of their operation."""
    return {getattr(ops, name).name: getattr(ops, name) for name in ops.__all__}


def _is_built_in_operation(problem: Problem) -> bool:
    return isinstance(problem, built_in_operations().get(problem.name, ()))


def _metrics(plugins: Plugins, devices: Iterable[Device], warnings: list[str]) -> dict[str, Metric]:
    """Index the metrics. Several plugins may describe one, as long as they agree."""
    sources: dict[Metric, object] = {}
    for device in devices:
        for metric in device.describe_metrics():
            sources.setdefault(metric, device)
    for metric in plugins.offers("tensorbench_metrics"):
        sources.setdefault(metric, metric)
    return by_name("metric", sources, lambda one: plugins.is_built_in(sources[one]), warnings)


def _option_of(reporter: Reporter) -> Option:
    return Option(
        f"--{reporter.name}",
        f"{reporter.help} to a file, stdout or stderr",
        destination,
        metavar="FILE",
        aliases=reporter.aliases,
        group=OUTPUT,
        repeats=True,
        writes=True,
        signature=reporter.signature,
    )


def _parameters_of(criterion: type[Criterion]) -> list[Option]:
    group = CRITERION_GROUP + criterion.name
    return [replace(option, group=group, scoped=True) for option in criterion.parameters]

"""The loaded plugins: what each of them offers, and how their hooks are called."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pluggy

from tensorbench.api import (
    ArrayLibrary,
    Backend,
    Benchmark,
    Criterion,
    Declared,
    Device,
    Format,
    Metric,
    Option,
    Options,
    Reporter,
    hooks,
)
from tensorbench.registry.folders import importing_from

OFFERS: Mapping[str, type] = {
    "tensorbench_backends": Backend,
    "tensorbench_devices": Device,
    "tensorbench_metrics": Metric,
    "tensorbench_arrays": ArrayLibrary,
    "tensorbench_options": Option,
    "tensorbench_criteria": Criterion,
    "tensorbench_reporters": Reporter,
    "tensorbench_formats": Format,
}
"""The hooks that take no arguments, each with the type of the things that it lists."""


@dataclass(eq=False)
class Plugin:
    """One loaded plugin."""

    module: object
    built_in: bool
    """Whether it comes with tensorbench, so that any other plugin may take its names."""

    folder: Path | None = None
    """The folder whose modules it imports, if `-p` named it."""

    benchmarks: dict[Benchmark, Declared] = field(default_factory=dict)
    offers: dict[str, list[Any]] = field(default_factory=dict)
    """What its hooks of `OFFERS` returned. Each is called once, as the plugin loads."""

    def declared(self, benchmark: Benchmark, from_options: bool = False) -> Declared:
        """Return one of its benchmarks in finished form."""
        return Declared(benchmark, from_options, self.built_in, self.folder)


class Plugins:
    """The plugins in the order of loading, around pluggy's manager."""

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        self.hook = self._manager.hook
        self.loaded: list[Plugin] = []
        self._owners: dict[int, Plugin] = {}

    def add(self, plugin: Plugin) -> None:
        """Register a plugin and collect its offers. If this raises, `remove` it again."""
        self.loaded.append(plugin)
        self._manager.register(plugin.module, str(id(plugin.module)))
        self._manager.check_pending()
        for name in OFFERS:
            if answers := self._answers(plugin, name, {}):
                plugin.offers[name] = _joined(name, answers)
                for offer in plugin.offers[name]:
                    self._owners.setdefault(id(offer), plugin)

    def remove(self, plugin: Plugin) -> None:
        self.loaded.remove(plugin)
        self._owners = {key: owner for key, owner in self._owners.items() if owner is not plugin}
        self._manager.unregister(plugin.module)

    def owner(self, offer: object) -> Plugin | None:
        """Return the first plugin that offers this. A wrapper's own additions have none."""
        return self._owners.get(id(offer))

    def is_built_in(self, offer: object) -> bool:
        plugin = self.owner(offer)
        return plugin is not None and plugin.built_in

    @property
    def benchmarks(self) -> list[Declared]:
        """All declared benchmarks, including any whose name another has taken."""
        return [one for plugin in self.loaded for one in plugin.benchmarks.values()]

    def offers(self, name: str) -> list[Any]:
        """Return all that the plugins offer through one hook, as its wrappers leave it."""
        lists = [list(plugin.offers[name]) for plugin in self.loaded if name in plugin.offers]
        return _joined(name, self.through_wrappers(name, lists))

    def ask_each(self, name: str, options: Options, **arguments: Any) -> list[tuple[Plugin, Any]]:
        """Call a hook that takes options, giving each plugin its own view of them."""
        answers = []
        for plugin in self.loaded:
            arguments["options"] = options if plugin.built_in else options.for_plugins()
            answers += [(plugin, answer) for answer in self._answers(plugin, name, arguments)]
        return answers

    def through_wrappers(self, name: str, answers: Sequence[Any], **arguments: Any) -> list[Any]:
        """Return the plugins' answers to a hook, in their order, after its wrappers saw them."""
        answering = [one.plugin for one in self._implementations(name)]
        wrappers = self._manager.subset_hook_caller(name, remove_plugins=answering)
        replays = [lambda answer=answer: answer for answer in answers]
        # pluggy asks the last plugin first.
        return list(reversed(wrappers.call_extra(replays, arguments)))

    def _answers(self, plugin: Plugin, name: str, arguments: Mapping[str, Any]) -> list[Any]:
        answers = []
        for one in self._implementations(name):
            if one.plugin is plugin.module:
                with importing_from(plugin.folder):
                    answer: Any = one.function(*(arguments[key] for key in one.argnames))
                    is_list = isinstance(answer, Iterable) and not isinstance(answer, str)
                    answers.append(list(answer) if is_list else answer)
        return [answer for answer in answers if answer is not None]

    def _implementations(self, name: str) -> list[pluggy.HookImpl]:
        """Return a hook's implementations, without its wrappers."""
        found = getattr(self.hook, name).get_hookimpls()
        return [one for one in found if not (one.wrapper or one.hookwrapper)]


def _joined(name: str, answers: Sequence[Any]) -> list[Any]:
    """Join the lists that a hook returned, and refuse anything of the wrong type."""
    kind = OFFERS[name]

    def fits(item: object) -> bool:
        if kind is Criterion:
            return isinstance(item, type) and issubclass(item, kind)
        return isinstance(item, kind)

    items = [item for answer in answers if isinstance(answer, Iterable) for item in answer]
    if not all(isinstance(answer, Iterable) for answer in answers) or not all(map(fits, items)):
        wanted = f"{kind.__name__} {'subclasses' if kind is Criterion else 'objects'}"
        raise TypeError(f"{name} must return a list of {wanted}")
    return items

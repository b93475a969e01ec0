"""Settles a name that is offered twice: a plugin's wins over a built-in one, with a warning."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from tensorbench.api import Option
from tensorbench.api.options import PLUGIN_PREFIX

LOADING_FLAGS = ("--plugin", "-p")
"""The flags that are read before any plugin is loaded, and that none can therefore take."""


@dataclass(frozen=True)
class _Rekeyed(Option):
    """An option whose key does not follow from its flag, because two options wanted that."""

    key: str = ""

    @property
    def name(self) -> str:
        return self.key


def by_name(
    kind: str, offered: Iterable[Any], is_built_in: Callable[[Any], bool], warnings: list[str]
) -> dict[str, Any]:
    """Index what is offered. Two plugins that offer one name are an error."""
    known: dict[str, Any] = {}
    for item in offered:
        if (earlier := known.setdefault(item.name, item)) is item:
            continue
        if not is_built_in(earlier) or is_built_in(item):
            raise ValueError(f"the {kind} name {item.name} is used twice")
        warnings.append(f"a plugin's {kind} {item.name} replaces the built-in one")
        known[item.name] = item
    return known


def without_clashes(offered: Sequence[tuple[Option, bool]], warnings: list[str]) -> list[Option]:
    """Return the options, each given with whether it is built in, as they can stand together.

    A plugin gets the flag that it asks for, and the built-in option is respelt if it must be.
    The built-in option keeps its key, so that the core never reads a plugin's value by mistake.
    """
    taken = {flag for option, built_in in offered if not built_in for flag in option.flags}
    if not taken.isdisjoint(LOADING_FLAGS):
        raise ValueError(f"{' and '.join(LOADING_FLAGS)} load plugins, so no plugin can take them")
    keys = {option.name for option, built_in in offered if built_in}
    settled = []
    for option, built_in in offered:
        if not built_in and option.name in keys:
            settled.append(_rekeyed(option, PLUGIN_PREFIX + option.name))
        elif built_in and (lost := [flag for flag in option.flags if flag in taken]):
            settled.append(kept := _without(lost, option))
            warnings.append(f"a plugin takes {', '.join(lost)}; the built-in option is {kept.flag}")
        else:
            settled.append(option)
    return settled


def _without(lost: Sequence[str], option: Option) -> Option:
    flag = f"--tensorbench-{option.flag.lstrip('-')}" if option.flag in lost else option.flag
    aliases = tuple(alias for alias in option.aliases if alias not in lost)
    return _rekeyed(option, option.name, flag=flag, aliases=aliases)


def _rekeyed(option: Option, key: str, **changes: Any) -> Option:
    values = {field.name: getattr(option, field.name) for field in fields(Option)}
    return _Rekeyed(**values | changes, key=key)

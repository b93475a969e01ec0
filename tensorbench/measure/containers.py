"""Looks inside containers of any class: sequences, mappings and objects with attributes."""

import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache, partial
from operator import getitem
from types import MappingProxyType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from tensorbench.measure.failures import LIBRARIES

SEQUENCES = (list, tuple, deque)

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
"""These hold nothing, and never change."""

PLAIN = frozenset({*SEQUENCES, dict, OrderedDict, set})
"""These are the commonest containers. Each module of PyTorch has a dozen, mostly empty."""


class Step(NamedTuple):
    """The way from a container to one of its parts, which is `get(container, key)`."""

    get: Callable[[Any, Any], Any]
    key: Any

    def __str__(self) -> str:
        return f".{self.key}" if self.get is getattr else f"[{self.key!r}]"


Path = tuple[Step, ...]
Parts = Iterator[tuple[Step, Any]]


def spelled(root: str, path: Path) -> str:
    """Return the expression for a part, such as `out.hidden[0]`."""
    return root + "".join(map(str, path))


def follow(value: Any, path: Path) -> Any:
    for get, key in path:
        value = get(value, key)
    return value


def stored_in(value: object) -> Parts:
    """Yield what an object stores: its items, any keys that are objects, and its attributes.

    A sequence of nothing but numbers and strings yields none, since it may be long.
    """
    if isinstance(value, SEQUENCES):
        yield from () if ATOMS.issuperset(map(type, value)) else _elements(value)
    elif isinstance(value, dict | MappingProxyType):
        for index, (key, item) in enumerate(value.items()):
            if _is_literal(key):
                yield Step(getitem, key), item
            else:  # An optimizer's state, say, is keyed by tensors.
                yield Step(_nth, index), key
                yield Step(_nth_value, index), item
    elif isinstance(value, set | frozenset):
        yield from ((Step(_nth, index), item) for index, item in enumerate(value))
    yield from _attribute_parts(value)


def shown_by(value: object) -> Parts:
    """Yield the parts of a result, each once. A plain dict's come in the order of their keys."""
    if isinstance(value, Mapping):
        keys = sorted(value, key=str) if type(value) is dict else value
        return ((Step(getitem, key), value[key]) for key in keys)
    return _elements(value) if isinstance(value, SEQUENCES) else _attribute_parts(value)


def attributes_of(value: object) -> dict[str, Any]:
    """Return an object's own attributes, whether they are in its `__dict__` or in slots."""
    kind: type = type(value)
    found = dict(vars(value)) if kind.__dictoffset__ else {}
    for name, slot in slots_of(kind).items():
        with suppress(AttributeError):  # The slot is empty.
            found[name] = slot.__get__(value)
    return found


@cache
def slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    bases = [base for base in reversed(kind.__mro__) if "__slots__" in vars(base)]
    members = (member for base in bases for member in vars(base).items())
    return {name: slot for name, slot in members if isinstance(slot, MemberDescriptorType)}


def is_data(value: object) -> bool:
    """Return whether to look inside it. Code is left alone, as is a logger, a lock or a file."""
    if isinstance(value, (*SEQUENCES, Mapping, set, frozenset, SimpleNamespace, partial)):
        return True
    if isinstance(value, type | ModuleType):
        return False
    home = type(value).__module__
    if is_dataclass(value) or home == "argparse":
        return True
    return not (_is_standard(home) or (callable(value) and is_library(home)))


@cache
def is_library(module: str | None) -> bool:
    """Return whether a module of this name is an installed one, and so not the user's own."""
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return _is_standard(module) or any(part in file for part in LIBRARIES)


def _is_standard(module: str | None) -> bool:
    return str(module).partition(".")[0] in sys.stdlib_module_names


def _elements(sequence: Any) -> Parts:
    fields = getattr(type(sequence), "__match_args__", ())
    if len(fields) == len(sequence):  # It is a named tuple, or empty.
        return zip((Step(getattr, field) for field in fields), sequence, strict=True)
    return ((Step(getitem, index), item) for index, item in enumerate(sequence))


def _attribute_parts(value: object) -> Parts:
    found = attributes_of(value)
    if isinstance(value, partial):
        found |= {"func": value.func, "args": value.args, "keywords": value.keywords}
    return ((Step(getattr, name), item) for name, item in found.items())


def _is_literal(key: object) -> bool:
    if isinstance(key, tuple):
        return all(map(_is_literal, key))
    return key is None or isinstance(key, str | bytes | int | float)


def _nth(collection: Any, index: int) -> Any:
    return list(collection)[index]


def _nth_value(mapping: Mapping[Any, Any], index: int) -> Any:
    return list(mapping.values())[index]

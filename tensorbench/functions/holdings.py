"""Finds the modules and arrays that a function holds: in a closure, a partial or its globals."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from operator import getitem
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from tensorbench.api import Array, ArrayLibrary
from tensorbench.measure.arrays import Libraries, as_real
from tensorbench.measure.containers import (
    PLAIN,
    SEQUENCES,
    Parts,
    Step,
    attributes_of,
    is_data,
    is_library,
    spelled,
    stored_in,
)

Function = Callable[..., Any]


class Held(NamedTuple):
    """A user's own array that a function holds. A weight has its module's name for it."""

    name: str
    array: Any
    library: ArrayLibrary

    def is_plain_on(self, device: str) -> bool:
        """Return whether `values` can view it as an array of this device."""
        library, array = self.library, self.array
        is_plain = library.shares_memory and not library.why_refused(array)
        return is_plain and library.device(array)[0] == device and 0 not in array.shape

    @property
    def values(self) -> Array:
        return as_real(self.library.unwrap(self.array))


class Holdings:
    """What can be reached from a function, and from the arguments that it gets as they are.

    A module is one of a library's, or else a user's own object with arrays that is called, or whose
    method is. Only the user's own code is followed to its globals.
    """

    def __init__(self, libraries: Libraries, roots: Sequence[object]) -> None:
        self._libraries = libraries
        nodes = libraries.walk(list(roots), self._parts)
        methods = [node.value for node in nodes.values() if isinstance(node.value, MethodType)]
        owners = {id(method.__self__) for method in methods}
        self.objects = [node.value for node in nodes.values() if type(node.value) not in PLAIN]
        """All that it can reach, but the plain containers."""
        self.modules: list[Any] = []
        self.arrays: list[Held] = []
        """Every array that it can reach."""
        weights: dict[int, Held] = {}
        for key, (value, path, _) in nodes.items():
            if library := libraries.library_of(value):
                self.arrays.append(held := Held(str(path[-1].key), value, library))
                if library.is_learned(held.name, value):
                    weights.setdefault(key, held)
            elif named := self._weights_of(value, key in owners):
                weights = {id(one.array): one for one in named} | weights
                self.modules.append(value)
            elif libraries.library_of_module(value):
                self.modules.append(value)
        self.weights = [weights[id(one.array)] for one in self.arrays if id(one.array) in weights]
        """The arrays of its modules, and any other parameters."""

    def _weights_of(self, value: Any, has_bound_method: bool) -> list[Held]:
        libraries = self._libraries
        if library := libraries.library_of_module(value):
            return [Held(name, array, library) for name, array in library.weights(value).items()]
        is_called = (callable(value) or has_bound_method) and not isinstance(value, partial)
        if not (is_called and is_data(value) and _is_users_own(value)):
            return []

        def parts(part: object) -> Parts:
            is_plain = part is value or isinstance(part, (*SEQUENCES, dict))
            return libraries.parts(part) if is_plain else iter(())

        return [
            Held(spelled("", node.path).lstrip("."), node.value, library)
            for node in libraries.walk(value, parts).values()
            if (library := libraries.library_of(node.value))
        ]

    def _parts(self, value: Any) -> Parts:
        libraries = self._libraries
        if type(value) in PLAIN:
            yield from stored_in(value) if value else ()
        elif isinstance(value, MethodType):
            yield from _named({"__self__": value.__self__, "__func__": value.__func__})
        elif isinstance(value, FunctionType):
            yield from _named(_used_by(value))
        elif not isinstance(value, type | ModuleType):
            if library := libraries.library_of_module(value):
                yield from _named(library.weights(value))
            is_container = isinstance(value, (*SEQUENCES, dict, partial)) or is_dataclass(value)
            is_known = library or is_container or libraries.library_of(value)
            if is_known or _is_users_own(value):
                yield from libraries.parts(value)
                yield from _named(_own_methods(type(value)))
            else:  # A library's object may lead to all of the library, so only its surface counts.
                attributes = attributes_of(value).items()
                yield from _named({k: v for k, v in attributes if self._is_notable(k, v)})

    def _is_notable(self, name: str, value: object) -> bool:
        libraries = self._libraries
        is_weighty = libraries.library_of_module(value) or libraries.library_of(value)
        return name == "__wrapped__" or bool(is_weighty)


def _used_by(function: FunctionType) -> dict[str, Any]:
    """Return the values that a function's code can name."""
    code, module = function.__code__, function.__globals__.get("__name__")
    if is_library(module) and hasattr(function, "__wrapped__"):
        return {"__wrapped__": function.__wrapped__}
    used: dict[str, Any] = {"defaults": function.__defaults__, **(function.__kwdefaults__ or {})}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable is not yet set.
            used[name] = cell.cell_contents
    if not is_library(module):
        names = list(_names_in(code))
        used |= {name: function.__globals__[name] for name in names if name in function.__globals__}
        for key, value in list(used.items()):
            is_module = isinstance(value, ModuleType) and not is_library(value.__name__)
            if is_module or (isinstance(value, type) and not is_library(value.__module__)):
                used |= {f"{key}.{name}": vars(value).get(name) for name in names}
    return used


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _own_methods(kind: type) -> dict[str, Any]:
    bases = [base for base in reversed(kind.__mro__) if not is_library(base.__module__)]
    members = (member for base in bases for member in vars(base).items())
    # What made the object, such as the model whose weights it has copied, is not held by it.
    return {k: v for k, v in members if isinstance(v, FunctionType) and k != "__init__"}


def _is_users_own(value: object) -> bool:
    return not is_library(type(value).__module__)


def _named(values: dict[str, Any]) -> Parts:
    return ((Step(getitem, name), value) for name, value in values.items())

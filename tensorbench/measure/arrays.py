"""Finds the arrays of any library in any container, and brings them to a device."""

import array as stdlib_array
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import is_dataclass
from inspect import isawaitable, isgenerator
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from tensorbench.api import Array, ArrayLibrary, WrongResult
from tensorbench.api.device import CPU, Device
from tensorbench.measure.containers import (
    ATOMS,
    PLAIN,
    SEQUENCES,
    Parts,
    Path,
    Step,
    is_data,
    is_library,
    shown_by,
    stored_in,
)
from tensorbench.verify.operand import to_host

POISONED_BLOCKS = 3
"""This many free blocks are poisoned, which is judged enough for a result and two temporaries."""

LARGE_BLOCK = 2**23
"""A host's block of this many bytes gets one poisoned block. Its allocator seldom keeps more."""

NEGLIGIBLE_BYTES = 2**26
"""So few bytes are judged not worth asking a GPU how much of its memory is free."""

LARGE_SHARE = 1 / 8
"""Idle blocks for less than this share of the free memory are judged to be in nobody's way."""


class Node(NamedTuple):
    """An object that a walk has found, with the first path that led to it."""

    value: Any
    path: Path
    parents: list[int]
    """The ids of the objects that hold it."""


class Libraries:
    """The array libraries. Together they tell arrays, modules and containers apart."""

    def __init__(self, libraries: Iterable[ArrayLibrary]) -> None:
        self._libraries = list(libraries)

    def library_of(self, value: object) -> ArrayLibrary | None:
        for library in () if type(value) in PLAIN else self._libraries:
            if library.name in sys.modules and library.owns(value):
                return library
        return None

    def library_of_module(self, value: object) -> ArrayLibrary | None:
        if type(value) in PLAIN:
            return None
        return next((one for one in self.loaded() if one.is_module(value)), None)

    def parts(self, value: object) -> Parts:
        """Yield what an array, a module or a container holds. Anything else has no parts."""
        if library := self.library_of(value):
            attributes = library.attributes(value).items()
            return ((Step(getattr, name), item) for name, item in attributes)
        return stored_in(value) if is_data(value) or self.library_of_module(value) else iter(())

    def hides_its_values(self, value: Any) -> bool:
        """Return whether it has elements, but no array that can be found, as a data frame does."""
        if isinstance(value, bytearray | stdlib_array.array):
            return True
        if not hasattr(type(value), "__array__") or isinstance(value, np.generic):
            return False
        return not any(self.library_of(node.value) for node in self.walk(value).values())

    def walk(self, root: object, parts: Callable[[Any], Parts] | None = None) -> dict[int, Node]:
        """Return the root and all within it but numbers and strings, by id and in order."""
        nodes: dict[int, Node] = {}
        waiting = [Node(root, (), [])]
        while waiting:
            value, path, parents = node = waiting.pop()
            if id(value) in nodes:
                nodes[id(value)].parents.extend(parents)
                continue
            nodes[id(value)] = node
            found = [part for part in (parts or self.parts)(value) if type(part[1]) not in ATOMS]
            waiting += [Node(item, (*path, step), [id(value)]) for step, item in reversed(found)]
        return nodes

    def leaves(self, result: object) -> list[Any]:
        """Return the arrays and numbers in a result."""
        return [leaf for _, leaf in self.paths_and_leaves(result)]

    def paths_and_leaves(self, result: object) -> list[tuple[Path, Any]]:
        """Return the arrays and numbers in a result, each with its path.

        A list of numbers is one array, and a future stands for its value, which is waited for.
        Empty arrays and labels are left out. A result that is of no known kind is its own leaf.
        """
        found = list(self._leaves(result, (), frozenset()))
        if not (found or result is None or isinstance(result, tuple | list | dict)):
            found = [((), result)]
        return [(path, leaf) for path, leaf in found if not self._is_empty(leaf)]

    def copy_of(self, result: Any) -> Any:
        """Return a result with copies of its arrays, which no later call can overwrite."""
        nodes = self.walk(result)
        owners = {key: self.library_of(node.value) for key, node in nodes.items()}
        arrays = {key: one.copy(nodes[key].value) for key, one in owners.items() if one}
        rebuilt = holders_of(arrays, nodes)
        kept = {key: node.value for key, node in nodes.items() if key not in rebuilt}
        return deepcopy(result, kept | arrays)

    def nbytes(self, value: object) -> int:
        """Return the bytes of a plain array, and 0 for anything else."""
        library = self.library_of(value)
        return 0 if library and library.why_refused(value) else getattr(value, "nbytes", 0)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Give every loaded library's global generators this seed for a while."""
        with ExitStack() as stack:
            for library in self.loaded():
                stack.enter_context(library.seeded(seed))
            yield

    def is_future(self, value: object) -> bool:
        return isinstance(value, Future) or any(one.is_future(value) for one in self.loaded())

    def _leaves(self, value: Any, path: Path, above: frozenset[int]) -> Iterator[tuple[Path, Any]]:
        if self.library_of(value) or _is_numeric(value) or _is_foreign_array(value):
            yield path, value
        elif self.is_future(value):
            step = Step(_value_of, "result()")
            yield from self._leaves(_value_of(value), (*path, step), above)
        elif isgenerator(value) or isawaitable(value):
            raise TypeError(f"it returned a {type(value).__name__}, whose work is not yet done")
        elif is_data(value) and id(value) not in above and not self.library_of_module(value):
            above |= {id(value)}
            for step, item in shown_by(value):
                yield from self._leaves(item, (*path, step), above)

    def _is_empty(self, leaf: Any) -> bool:
        library = self.library_of(leaf)
        return bool(library and not library.why_refused(leaf) and 0 in getattr(leaf, "shape", ()))

    def loaded(self) -> Iterator[ArrayLibrary]:
        """Yield the libraries that have been imported."""
        return (one for one in self._libraries if one.name in sys.modules)


class Arrays(Libraries):
    """Handles the values of any array library, on one device."""

    def __init__(self, libraries: Iterable[ArrayLibrary], device: Device) -> None:
        super().__init__(libraries)
        self.device = device

    def on_device(self, value: Any) -> Array:
        """Return an array or a scalar as one of the device's, with no copy if it is there."""
        if library := self.library_of(value):
            if what := library.why_refused(value):
                raise TypeError(f"it returned {what}, which only check= can compare")
            library.wait(value)
            there, value = library.device(value)[0] == self.device.name, library.unwrap(value)
            value = value if there else to_host(value)
        elif isinstance(value, str | bytes):
            raise WrongResult(f"it returned a {type(value).__name__}, and not an array")
        elif hasattr(value, "__array__") and np.asarray(value).dtype.kind in "biufc":
            value = np.asarray(value)
        elif not _is_numeric(value):
            raise TypeError(f"it returned a {type(value).__name__}, which only check= can compare")
        return as_real(self.device.xp.asarray(value))

    def wait(self, result: object) -> None:
        """Wait until a result has been computed, wherever that is."""
        for path, leaf in self.paths_and_leaves(result):
            if wait := self.waiter(path, leaf):
                wait(leaf)
        self.device.synchronize()

    def poisoners(self, result: object) -> list[Callable[[], object]]:
        """Return functions that take and spoil the free blocks that such a result may get next."""
        found = []
        for leaf in self.leaves(result):
            library = self.library_of(leaf)
            if library and not library.why_refused(leaf) and (poison := library.poisoner(leaf)):
                is_large = library.device(leaf)[0] == CPU and leaf.nbytes >= LARGE_BLOCK
                found += [poison] * (1 if is_large else POISONED_BLOCKS)
        return found

    def make_room(self, nbytes: int) -> None:
        """Give back all idle blocks, if this many bytes are a large share of the free memory.

        Each library has a pool of its own on a GPU, and cannot use another's idle blocks.
        """
        if self.device.is_host or nbytes < NEGLIGIBLE_BYTES:
            return
        if nbytes > LARGE_SHARE * self.device.free_memory():
            self.release()

    def release(self) -> None:
        """Give back the idle blocks of the device's pool, and of every library's."""
        self.device.release()
        for library in self.loaded():
            library.release()

    def waiter(self, path: Path, value: object) -> Callable[[Any], object] | None:
        """Return a function that waits for such a leaf of a result, if the device would not."""
        if library := self.library_of(value):
            elsewhere = library.device(value)[0] not in (self.device.name, CPU)
            being_copied = self.device.is_host and library.is_pinned(value)
            if library.asynchronous or elsewhere or being_copied:
                return library.wait
        # Following a path through a future is what waits for it.
        return id if any(step.get is _value_of for step in path) else None


def holders_of(held: Iterable[int], nodes: dict[int, Node]) -> set[int]:
    """Return these ids, and those of all the objects that hold any of them."""
    found, waiting = set(), list(held)
    while waiting:
        if (key := waiting.pop()) not in found:
            found.add(key)
            waiting += nodes[key].parents
    return found


def as_real(array: Array) -> Array:
    """View an array in a type that a tensor can have: complex as pairs, and booleans as bytes."""
    if array.dtype.kind == "c":
        return array[..., None].view(array.real.dtype)
    return array.view(np.uint8) if array.dtype.kind == "b" else array


def from_real(array: Array, kind: str) -> Array:
    """Undo `as_real`, for an array that was of this kind of dtype."""
    if kind == "c":
        return array.view(f"c{2 * array.itemsize}")[..., 0]
    return array.astype(np.uint8, copy=False).view(bool) if kind == "b" else array


def _is_numeric(value: object) -> bool:
    if isinstance(value, list):
        return bool(value) and all(isinstance(item, Number) for item in value)
    return isinstance(value, Number | np.generic | np.ndarray) and not isinstance(value, str)


def _is_foreign_array(value: object) -> bool:
    """Return whether it is such as a data frame or a sparse matrix, whose parts mean little."""
    is_container = isinstance(value, (*SEQUENCES, Mapping)) or is_dataclass(value)
    return not is_container and is_library(type(value).__module__) and hasattr(type(value), "shape")


def _value_of(future: Any, key: object = None) -> Any:
    return future.result() if isinstance(future, Future) else future.wait()

"""A user's arguments as they were given, and how to rebuild them around other arrays."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from tensorbench.api import ArrayLibrary, one_line
from tensorbench.measure.arrays import Libraries, holders_of
from tensorbench.measure.containers import Parts, Path, follow, spelled

Position = int | str
"""An argument's index, or its keyword."""


class GivenArray(NamedTuple):
    """One of the user's own arrays among the arguments."""

    value: Any
    path: Path
    library: ArrayLibrary
    inplace: bool

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def position(self) -> Position:
        position: Position = self.path[0].key
        return position

    @property
    def is_gradient(self) -> bool:
        """Whether it is a tensor's `.grad`, to which any backward pass adds."""
        return str(self.path[-1]) == ".grad"

    @property
    def advice(self) -> str:
        """What the user is told if a function changes it."""
        return f"if that is meant, pass inplace=[{self.position!r}]"


class Given:
    """The arguments, and the arrays in them. Making it refuses what cannot be copied faithfully.

    A container is copied if it holds an array, and so is an object that hides its values, such as
    a data frame. Anything else is passed as it is. So is a module, since compiled code is tied to
    it, unless `inplace` names its weights.
    """

    def __init__(
        self,
        positional: Sequence[Any],
        keywords: Mapping[str, Any],
        inplace: Collection[object],
        libraries: Libraries,
    ) -> None:
        self._libraries, self._count = libraries, len(positional)
        self._values: dict[Position, Any] = dict([*enumerate(positional), *keywords.items()])
        self.inplace = list(dict.fromkeys(map(self._position, inplace)))
        overwritten = {key for position in self.inplace for key in self._arrays_at(position)}
        holds_overwritten = holders_of(overwritten, libraries.walk(self._values))

        def parts(value: object) -> Parts:
            stays = libraries.library_of_module(value) and id(value) not in holds_overwritten
            return (
                iter(()) if stays or libraries.hides_its_values(value) else libraries.parts(value)
            )

        nodes = libraries.walk(self._values, parts)
        self.arrays = [
            GivenArray(node.value, node.path, library, key in overwritten)
            for key, node in nodes.items()
            if (library := libraries.library_of(node.value))
        ]
        for array in self.arrays:
            if what := array.library.why_refused(array.value):
                raise TypeError(f"{array.name} is {what}, which tensorbench cannot copy and check")
        with_values = [id(array.value) for array in self.arrays]
        with_values += [
            key for key, node in nodes.items() if libraries.hides_its_values(node.value)
        ]
        copied = {id(self._values)} | holders_of(with_values, nodes)
        for key, node in nodes.items():
            # A list that is empty now may be where a function keeps arrays, as an optimizer does.
            is_inner = len(node.path) > 1 and node.parents[0] in copied
            if is_inner and isinstance(node.value, list | dict | set | deque):
                copied.add(key)
        self._shared = {key: node.value for key, node in nodes.items() if key not in copied}
        self.as_they_are = [
            node.value
            for key, node in nodes.items()
            if key not in copied and not copied.isdisjoint(node.parents)
        ]
        """The objects that the functions get, and not copies of."""

    def rebuilt(self, stand_ins: Mapping[int, Any]) -> dict[Position, Any]:
        """Return the arguments with other arrays, which are given by the ids of the user's."""
        memo = self._shared | dict(stand_ins)
        values = {}
        for position, value in self._values.items():
            try:
                values[position] = deepcopy(value, memo)
            except Exception as error:
                raise self._uncopyable(position, one_line(error)) from error
        for array in self.arrays:
            for name, value in array.library.attributes(array.value).items():
                setattr(stand_ins[id(array.value)], name, deepcopy(value, memo))
        for array in self.arrays:
            if not is_at(values, array.path, stand_ins[id(array.value)]):
                raise self._uncopyable(array.position, f"its own way to copy loses {array.name}")
        return values

    def _position(self, named: object) -> Position:
        if isinstance(named, str):
            if named not in self._values:
                raise ValueError(f"inplace names {named!r}, which is not among the kwargs")
            return named
        if type(named) is not int or not -self._count <= named < self._count:
            among = f"among the {self._count} argument(s)"
            raise ValueError(f"inplace takes positions {among}, not {named!r}")
        return named % self._count

    def _arrays_at(self, position: Position) -> list[int]:
        nodes = self._libraries.walk(self._values[position])
        keys = [key for key, node in nodes.items() if self._libraries.library_of(node.value)]
        if not keys:
            kind = type(self._values[position]).__name__
            raise ValueError(f"inplace names argument {position!r}, a {kind}, which is no array")
        return keys

    def _uncopyable(self, position: Position, why: str) -> TypeError:
        name, kind = f"{_root(position)}[{position!r}]", type(self._values[position]).__name__
        return TypeError(f"{name}, a {kind}, holds arrays and cannot be copied: {why}")


def split(values: Mapping[Position, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Return the positional arguments, and those with keywords."""
    positional = [value for at, value in values.items() if isinstance(at, int)]
    return positional, {at: value for at, value in values.items() if isinstance(at, str)}


def name_of(path: Path) -> str:
    """Return what messages call a part of the arguments, such as `kwargs['cache'].keys`."""
    return spelled(_root(path[0].key), path)


def is_at(root: object, path: Path, value: object) -> bool:
    """Return whether the path leads to this very object."""
    try:
        return follow(root, path) is value
    except (LookupError, AttributeError, TypeError):
        return False


def _root(position: Position) -> str:
    return "kwargs" if isinstance(position, str) else "arguments"

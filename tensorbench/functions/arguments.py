"""A user's own arguments, as a problem's inputs. The functions only ever get copies."""

from collections.abc import Callable, Collection, Iterator, Sequence
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

from tensorbench.api import Array, ArrayLibrary, Returning, Tensor, traits
from tensorbench.api.dtypes import comparable
from tensorbench.measure.kernels import Arrays, BoundKernel, as_real, from_real
from tensorbench.verify.float8 import assign, readable
from tensorbench.verify.operands import Operands

Function = Callable[..., Any]


class Input(NamedTuple):
    given: Any
    name: str
    position: int
    inplace: bool
    library: ArrayLibrary
    kind: str
    """Of its dtype."""

    values: Array
    """A view of the user's own memory, which is only read."""


class Arguments:
    def __init__(self, given: Sequence[Any], inplace: Collection[int], arrays: Arrays) -> None:
        self._given, self.arrays = list(given), arrays
        overwritten = {id(array) for at in inplace for array in self._overwritten_at(at)}
        inputs: dict[int, Input] = {}  # By identity, so that one array passed twice stays one.
        self._others: dict[int, Any] = {}
        """Copies of the arrays that can be no operands, such as empty ones."""
        for position, argument in enumerate(given):
            for name, value in parts_of(argument, f"arguments[{position}]"):
                if not (library := arrays.library_of(value)) or id(value) in inputs:
                    continue
                library.wait(value)
                array = library.unwrap(value)
                if library.device(value)[0] == arrays.device.name and _holds_numbers(array):
                    inputs[id(value)] = Input(
                        value, name, position, id(value) in overwritten,
                        library, array.dtype.kind, as_real(array),
                    )  # fmt: skip
                else:
                    self._others[id(value)] = deepcopy(value)
        self.inputs = list(inputs.values())
        self.libraries = list(dict.fromkeys(one.library for one in self.inputs))

    def tensors(self, scratch: Collection[int] = ()) -> list[Tensor]:
        """`scratch` are the indices of those that may be overwritten, but are no results."""
        return [
            _View(one.values, inplace=one.inplace and index not in scratch)
            for index, one in enumerate(self.inputs)
        ]

    def fill(self, arrays: Sequence[Array], factor: float) -> None:
        """With the user's values, the reals scaled. That keeps them sorted, or sparse.

        Overwritten ones are scaled twice, so that a buffer no longer holds a linear answer.
        """
        xp = self.arrays.device.xp
        for array, one in zip(arrays, self.inputs, strict=True):
            values = readable(xp, one.values)
            if factor != 1 and traits(array.dtype).is_float:
                values = comparable(values) * (factor**2 if one.inplace else factor)
            assign(xp, array, values)

    def around(self, arrays: Sequence[Array]) -> list[Any]:
        """The arguments, with these arrays in place of the user's, each in its own library."""
        self.arrays.device.synchronize()
        wrapped = {
            id(one.given): one.library.wrap(from_real(array, one.kind), one.given)
            for array, one in zip(arrays, self.inputs, strict=True)
        }
        return [_replaced(argument, wrapped | self._others) for argument in self._given]

    def _overwritten_at(self, position: object) -> list[Any]:
        count = len(self._given)
        if type(position) is not int or not -count <= position < count:
            among = f"among the {count} argument(s)"
            raise ValueError(f"inplace takes positions {among}, not {position!r}")
        parts = [value for _, value in parts_of(self._given[position])]
        if not any(map(self.arrays.library_of, parts)):
            kind = type(self._given[position]).__name__
            raise ValueError(f"inplace names argument {position}, a {kind}, which is no array")
        return parts


class BoundArguments:
    """The arguments, with a problem's operands in place of the user's arrays."""

    def __init__(self, arguments: Arguments, operands: Operands) -> None:
        self._operands, self._arrays = operands, arguments.arrays
        for operand, one in zip(operands.inputs, arguments.inputs, strict=True):
            operand.name = one.name
            operand.if_meant = f"if that is meant, pass inplace=[{one.position}]"
            if one.inplace:
                operands.let_overwrite(operand)
        arrays = [operand.array for operand in operands.inputs]
        self.values = values = arguments.around(arrays)
        self._shares_memory = all(library.shares_memory for library in arguments.libraries)

        def wrap_anew() -> None:
            values[:] = arguments.around(arrays)

        if not self._shares_memory:
            operands.on_change = wrap_anew

    def kernel(self, function: Function) -> BoundKernel:
        values = self.values
        # `partial` adds no Python frame to the time, but would keep the arrays of its day.
        call = partial(function, *values) if self._shares_memory else lambda: function(*values)
        return BoundKernel(Returning(call), self._operands, self._arrays)


class _View(Tensor):
    """With the strides of a user's array, which may be negative or zero, unlike a plugin's."""

    def __init__(self, array: Array, inplace: bool) -> None:
        super().__init__(array.shape, array.dtype, inplace=inplace)
        if not (array.flags.c_contiguous or any(step % array.itemsize for step in array.strides)):
            strides = tuple(step // array.itemsize for step in array.strides)
            object.__setattr__(self, "strides", strides)


def parts_of(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """What is inside plain lists, tuples and dicts, each with the way to it."""
    if type(value) in (list, tuple, dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts_of(item, f"{name}[{key!r}]")
    else:
        yield name, value


def _replaced(value: Any, by_id: dict[int, Any]) -> Any:
    """A container that holds no array stays the very same one."""
    if id(value) in by_id or not any(id(part) in by_id for _, part in parts_of(value)):
        return by_id.get(id(value), value)
    if isinstance(value, dict):
        return {key: _replaced(item, by_id) for key, item in value.items()}
    return type(value)(_replaced(item, by_id) for item in value)


def _holds_numbers(array: Array) -> bool:
    """The types of ml_dtypes have no kind of their own."""
    return bool(array.size) and (array.dtype.kind in "biufc" or "float" in array.dtype.name)

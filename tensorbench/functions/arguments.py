"""A user's own arguments, as a problem's inputs. The functions only ever get copies."""

from collections.abc import Callable, Collection, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from tensorbench.api import Array, ArrayLibrary, Returning, Tensor, traits
from tensorbench.api.dtypes import comparable
from tensorbench.measure.kernels import Arrays, BoundKernel, as_real, from_real
from tensorbench.verify.float8 import assign, readable
from tensorbench.verify.operands import Operands, Role

Function = Callable[..., Any]


class Input(NamedTuple):
    """One array among a user's arguments."""

    given: Any
    name: str
    position: int
    inplace: bool
    library: ArrayLibrary
    kind: str
    """The kind of its dtype, before complex numbers and booleans are viewed as other types."""

    values: Array
    """A view of the user's own memory, which is only read."""

    @property
    def advice(self) -> str:
        """What the user is told if a function changes it."""
        return f"if that is meant, pass inplace=[{self.position}]"


class Arguments:
    """The arguments that a user gave, and the arrays that were found among them."""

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
                        given=value,
                        name=name,
                        position=position,
                        inplace=id(value) in overwritten,
                        library=library,
                        kind=array.dtype.kind,
                        values=as_real(array),
                    )
                else:
                    self._others[id(value)] = deepcopy(value)
        self.inputs = list(inputs.values())
        self.libraries = list(dict.fromkeys(one.library for one in self.inputs))

    def tensors(self, scratch: Collection[int] = ()) -> list[Tensor]:
        """Describe the inputs. Those at `scratch` may be overwritten, but hold no results."""
        return [
            _tensor_like(one.values, inplace=one.inplace and index not in scratch)
            for index, one in enumerate(self.inputs)
        ]

    def roles(self, scratch: Collection[int] = ()) -> list[Role]:
        """Return the roles that go with `tensors(scratch)`."""
        return [Role(one.name, one.advice, at in scratch) for at, one in enumerate(self.inputs)]

    def fill(self, arrays: Sequence[Array], factor: float) -> None:
        """Fill arrays with the user's values, the floats scaled. That keeps them sorted or sparse.

        Overwritten ones are scaled twice, so that a buffer no longer holds a linear answer.
        """
        xp = self.arrays.device.xp
        for array, one in zip(arrays, self.inputs, strict=True):
            values = readable(xp, one.values)
            if factor != 1 and traits(array.dtype).is_float:
                values = comparable(values) * (factor**2 if one.inplace else factor)
            assign(xp, array, values)

    def around(self, arrays: Sequence[Array]) -> list[Any]:
        """Return the arguments with these arrays in place of the user's, each in its library."""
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
        arrays = [operand.array for operand in operands.inputs]
        self.values = values = arguments.around(arrays)
        self._shares_memory = all(library.shares_memory for library in arguments.libraries)

        def wrap_anew() -> None:
            values[:] = arguments.around(arrays)

        if not self._shares_memory:
            operands.watch(wrap_anew)

    def kernel(self, function: Function) -> BoundKernel:
        values = self.values
        # `partial` adds no Python frame to the time, but would never see arrays wrapped anew.
        call = partial(function, *values) if self._shares_memory else lambda: function(*values)
        return BoundKernel(Returning(call), self._operands, self._arrays, values)


@dataclass(frozen=True)
class _View(Tensor):
    """A tensor whose strides may be negative or zero, as a user's may and a plugin's may not."""


def _tensor_like(array: Array, inplace: bool) -> Tensor:
    dense = Tensor(array.shape, array.dtype, inplace=inplace)
    if array.flags.c_contiguous or any(step % array.itemsize for step in array.strides):
        return dense
    strides = tuple(step // array.itemsize for step in array.strides)
    return _View(dense.shape, dense.dtype, dense.distribution, strides, inplace)


def parts_of(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield what is inside plain lists, tuples and dicts, each with the expression for it."""
    if type(value) in (list, tuple, dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts_of(item, f"{name}[{key!r}]")
    else:
        yield name, value


def _replaced(value: Any, by_id: dict[int, Any]) -> Any:
    """Rebuild a value with its arrays replaced. A container with none stays the same object."""
    if id(value) in by_id or not any(id(part) in by_id for _, part in parts_of(value)):
        return by_id.get(id(value), value)
    if isinstance(value, dict):
        return {key: _replaced(item, by_id) for key, item in value.items()}
    return type(value)(_replaced(item, by_id) for item in value)


def _holds_numbers(array: Array) -> bool:
    """Return whether it can be an operand. The types of ml_dtypes are known only by name."""
    return bool(array.size) and (array.dtype.kind in "biufc" or "float" in array.dtype.name)

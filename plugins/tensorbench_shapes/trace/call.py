"""This module reads the arguments of one call of an operator, as far as a trace records them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import msgspec

import tensorbench as tb
from tensorbench_shapes.dtypes import FLOATS, QUANTIZED, parse_dtype
from tensorbench_shapes.trace.events import Arguments

NO_VALUES = "the trace lacks its arguments' values, which a later PyTorch records"
NO_TYPES = "the trace lacks its arguments' types, which a later PyTorch records"


class Clues(NamedTuple):
    """Clues are what the operators inside a call reveal about its operands."""

    sparse: bool = False

    squared: int = 0
    """This is how many elements a norm squared, which under `vmap` is more than it was given."""


class Operand(NamedTuple):
    """An operand is a tensor argument of a call."""

    shape: tuple[int, ...]
    dtype: str
    strides: tuple[int, ...]
    """These are empty if the trace records none, or if the layout has none."""

    @property
    def transposed(self) -> bool:
        """This is true if a matrix's columns, and not its rows, are contiguous."""
        if not self.strides or 1 in self.shape[-2:]:
            return False
        return self.strides[-2] == 1 < self.strides[-1]

    @property
    def channels_last(self) -> bool:
        return bool(self.strides) and self.strides[1] == 1 < self.strides[-1]

    def is_packed(self, order: Iterable[int] | None = None) -> bool:
        """Return whether it has no gaps or repeats, and its axes lie in this order in memory."""
        if not self.strides:
            return True
        step = 1
        for axis in reversed(list(order or range(len(self.shape)))):
            if self.shape[axis] > 1 and self.strides[axis] != step:
                return False
            step *= self.shape[axis]
        return True


@dataclass(frozen=True)
class Call:
    """A call holds an operator's arguments, and gives each by its position."""

    dims: Sequence[Any]
    strides: Sequence[Any]
    types: Sequence[str]
    values: Sequence[str]
    clues: Clues

    @classmethod
    def decode(cls, arguments: Arguments, clues: Clues) -> Self:
        return cls(
            msgspec.json.decode(arguments.dims, type=list),
            msgspec.json.decode(arguments.strides, type=list),
            msgspec.json.decode(arguments.types, type=list[str]),
            msgspec.json.decode(arguments.values, type=list[str]),
            clues,
        )

    def tensor(self, position: int) -> Operand:
        shape = _integers(self.dims[position])
        strides = _integers(self.strides[position]) if self.strides else ()
        if not shape or 0 in shape:
            raise tb.Unsupported("an operand is empty, or is nested and has no fixed shape")
        if not self.types:
            raise tb.Unsupported(NO_TYPES)
        dtype = parse_dtype(self.types[position])
        if dtype is None or dtype not in (*FLOATS, *QUANTIZED):
            raise tb.Unsupported(f"tensorbench does not run it on {self.types[position]}")
        return Operand(shape, dtype, strides)

    def has_tensor(self, position: int) -> bool:
        return position < len(self.dims) and bool(self.dims[position])

    def is_sparse(self, position: int) -> bool:
        """Return whether a matrix is sparse. A trace that records strides has none for it."""
        if self.strides:
            return self.has_tensor(position) and not self.strides[position]
        return self.clues.sparse

    def scalars(self) -> list[float]:
        """Return the arguments that are single numbers, or nothing if the trace lacks values."""
        pairs = enumerate(zip(self.types, self.values, strict=False))
        return [self.number(place) for place, (kind, text) in pairs if kind == "Scalar" and text]

    def numbers(self, position: int) -> tuple[int, ...]:
        """Return an argument that is a list of integers. Booleans become 0 and 1."""
        text = self._text(position).replace("True", "1").replace("False", "0")
        return _integers(msgspec.json.decode(text))

    def number(self, position: int) -> float:
        text = self._text(position)
        return float({"True": 1, "False": 0}.get(text, text))

    def _text(self, position: int) -> str:
        if not (self.values and self.values[position]):
            raise tb.Unsupported(NO_VALUES)
        return self.values[position]


def first_operand_size(arguments: Arguments | None) -> int:
    """Return the number of elements of a call's first argument, or 0 if it has no shape."""
    try:
        shape = _integers(msgspec.json.decode((arguments or Arguments()).dims, type=list)[0])
    except (ValueError, IndexError):
        return 0
    return math.prod(shape) if shape else 0


def _integers(value: Any) -> tuple[int, ...]:
    return msgspec.convert(value, tuple[int, ...], strict=False)

"""Operations that move or convert elements, and so must be exact."""

import math
from collections.abc import Sequence
from dataclasses import replace

from numpy.typing import DTypeLike

from tensorbench.api import Array, ArrayModule, Pass, Problem, Tensor, Uniform, Unsupported, traits
from tensorbench.api.problem import REFILLED
from tensorbench.ops.distributions import Spread, largest_for

LAYOUTS = ("nchw", "nhwc")
"""Channels come first or last in memory. A shape is always batch, channels, then spatial axes."""


class Movement(Problem):
    """Moves elements without arithmetic, so its reference works on the inputs in their own type."""

    family = "data movement"

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        dtype, spread = self.inputs[0].dtype, None
        if traits(dtype).is_float:
            spread = Spread(-largest_for(dtype), largest_for(dtype))
        passes = Pass(), replace(REFILLED, values=spread)
        return [replace(one, exact=True, widen=False) for one in passes]

    def checking_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in (*self.inputs, self.output)) + self.output.size


class _Selection(Movement):
    """Reads only as many elements of its square inputs as it writes."""

    _input_count, _output_axes, _row_step = 1, 2, 1

    def __init__(self, n: int, dtype: DTypeLike = "float32") -> None:
        self.inputs = [Tensor((n, n), dtype)] * self._input_count
        self.output = Tensor((-(-n // self._row_step), n)[: self._output_axes], dtype)
        self.bytes = 2 * self.output.nbytes


class Memcpy(_Selection):
    """Copies an N x N matrix."""

    name = "memcpy"

    def reference(self, xp: ArrayModule, a: Array) -> Array:
        return a


class TypeCasting(Movement):
    """Converts an N x N matrix of int32 to `dtype`."""

    name = "typeCasting"

    def __init__(self, n: int, dtype: DTypeLike = "float32") -> None:
        self.output = Tensor((n, n), dtype)
        # The values are large enough that the conversion rounds. They are small enough that half
        # does not overflow, and that a conversion by way of float32 rounds only once.
        limit = {"float16": 2**15, "bfloat16": 2**24}.get(self.dtype.name, 2**31)
        self.inputs = [Tensor((n, n), "int32", Uniform(-limit, limit - 1))]

    def reference(self, xp: ArrayModule, a: Array) -> Array:
        return a.astype(self.dtype)


class Slicing(_Selection):
    """Puts the upper half of `a` above the lower half of `b`."""

    name = "slicing"
    _input_count = 2

    def reference(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        half = len(a) // 2
        return xp.concatenate([a[:half], b[half:]])


class RowChip(_Selection):
    """Copies `a[:, n // 2]`. Eigen is column-major, so its row is a strided column here."""

    name = "rowChip"
    _output_axes = 1

    def reference(self, xp: ArrayModule, a: Array) -> Array:
        return a[:, len(a) // 2]


class ColChip(_Selection):
    """Copies `a[n // 2]`, which is contiguous."""

    name = "colChip"
    _output_axes = 1

    def reference(self, xp: ArrayModule, a: Array) -> Array:
        return a[len(a) // 2]


class Shuffling(_Selection):
    """Transposes an N x N matrix."""

    name = "shuffling"

    def reference(self, xp: ArrayModule, a: Array) -> Array:
        return a.T


class Padding(Movement):
    """Copies `a`, with two rows of zeros above it and one below."""

    name = "padding"

    def __init__(self, n: int, dtype: DTypeLike = "float32") -> None:
        if n < 4:
            raise Unsupported(f"padding adds 3 rows, so it needs N of at least 4, not {n}")
        self.inputs = [Tensor((n - 3, n), dtype)]
        self.output = Tensor((n, n), dtype)

    def reference(self, xp: ArrayModule, a: Array) -> Array:
        return xp.pad(a, ((2, 1), (0, 0)))


class Striding(_Selection):
    """Copies every other row."""

    name = "striding"
    _row_step = 2

    def reference(self, xp: ArrayModule, a: Array) -> Array:
        return a[::2]


class Broadcasting(Movement):
    """Copies a vector into every row."""

    name = "broadcasting"

    def __init__(self, n: int, dtype: DTypeLike = "float32") -> None:
        self.inputs = [Tensor((n,), dtype)]
        self.output = Tensor((n, n), dtype)

    def reference(self, xp: ArrayModule, a: Array) -> Array:
        return xp.broadcast_to(a, self.output.shape)


def layout_strides(shape: Sequence[int], layout: str) -> tuple[int, ...] | None:
    """Return the strides of a packed tensor with any number of axes, or None for C order."""
    if layout not in LAYOUTS:
        raise ValueError(f"the layout is nchw or nhwc, not {layout!r}")
    if layout == "nchw":
        return None
    spatial = [shape[1] * math.prod(shape[axis + 1 :]) for axis in range(2, len(shape))]
    return (math.prod(shape[1:]), 1, *spatial)


class LayoutTransform(Movement):
    """Copies a tensor into the layout `to`, from the other one. Only the strides differ."""

    name = "layoutTransform"

    def __init__(self, shape: Sequence[int], to: str, dtype: DTypeLike = "float32") -> None:
        if len(shape) < 3:
            raise ValueError(f"the shape {tuple(shape)} needs a batch, channels and a spatial axis")
        self.to = to
        source = "nchw" if to == "nhwc" else "nhwc"
        self.inputs = [Tensor(shape, dtype, strides=layout_strides(shape, source))]
        self.output = Tensor(shape, dtype, strides=layout_strides(shape, to))

    def reference(self, xp: ArrayModule, a: Array) -> Array:
        return a

"""What an operation is: its operands, its right answer and its cost."""

import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tensorbench.ops.dtypes import accumulator, as_dtype, is_float

Array: TypeAlias = Any
"""A NumPy array, or its like on another device."""

ArrayModule: TypeAlias = Any
"""NumPy, or its like on another device."""

LONGEST_DEFAULT_SUM = 4096
"""A bound for a longer sum would let half-precision inputs through."""

SAFETY = 8
"""How many unit roundoffs every error bound allows."""


@dataclass(frozen=True)
class Uniform:
    """Seeded values from `low` to `high`; whole numbers for an integer tensor."""

    low: float
    high: float

    @property
    def mean(self) -> float:
        return (self.low + self.high) / 2

    @property
    def rms(self) -> float:
        return math.sqrt((self.low**2 + self.low * self.high + self.high**2) / 3)


SIGNED = Uniform(-1, 1)


@dataclass(frozen=True, init=False)
class Tensor:
    """An operand, before it is allocated. Strides count elements, and default to C order."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    distribution: Uniform
    strides: tuple[int, ...] | None

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike = "float32",
        distribution: Uniform = SIGNED,
        strides: Sequence[int] | None = None,
    ) -> None:
        # Python integers, so that no count of elements or bytes can overflow.
        shape = tuple(map(operator.index, shape))
        if min(shape, default=1) < 1:
            raise ValueError(f"every dimension must be at least 1, got the shape {shape}")
        dtype = as_dtype(dtype)
        if not is_float(dtype) and dtype.kind not in "iu":
            raise ValueError(f"a tensor holds floats or integers, not {dtype}")
        if strides is not None and (len(strides) != len(shape) or min(strides, default=1) < 1):
            raise ValueError(f"the shape {shape} needs one positive stride per dimension")
        vars(self).update(
            shape=shape,
            dtype=dtype,
            distribution=distribution,
            strides=None if strides is None else tuple(strides),
        )

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def element_strides(self) -> tuple[int, ...]:
        """The strides, spelled out for C order too."""
        return self.strides or tuple(math.prod(self.shape[i + 1 :]) for i in range(len(self.shape)))

    @property
    def span(self) -> int:
        """Elements from the first to the last, with any gaps that the strides leave."""
        if self.strides is None:
            return self.size
        return 1 + sum((n - 1) * step for n, step in zip(self.shape, self.strides, strict=True))


class Problem:
    """One operation at one size. A subclass sets `name`, `inputs`, `output` and `reference`."""

    name: str
    """What `Backend.implements` takes."""

    inputs: Sequence[Tensor] = ()
    output: Tensor

    flops: int = 0
    """Floating-point operations in one call."""

    reads_output: bool = False
    """Whether the result depends on what `out` held, which `reference` then gets last."""

    defaults: Mapping[str, Any] = MappingProxyType({})
    """Values that it asks of options and of backends' axes, by name. The user's own win."""

    @cached_property
    def bytes(self) -> int:
        """The least memory traffic of one call. By default, every operand once."""
        return sum(tensor.nbytes for tensor in (*self.inputs, self.output))

    @cached_property
    def family(self) -> str:
        """The row of `--by-family` that it counts in."""
        return self.name

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The output's element type."""
        return self.output.dtype

    def reference(self, xp: ArrayModule, /, *inputs: Any, **kwargs: Any) -> Array:
        """The right answer, from float64 copies of the inputs, using the array module `xp`."""
        raise NotImplementedError(f"{type(self).__name__} defines no reference")

    def error_bound(self, xp: ArrayModule, reference: Array, /, *inputs: Any, **kwargs: Any) -> Any:
        """The largest honest error of each element, before rounding to a half-precision output.

        The default suits an operation that accumulates along one axis of its inputs.
        """
        if not is_float(self.output.dtype):
            return 0.0
        longest = max((n for tensor in self.inputs for n in tensor.shape), default=1)
        finite = xp.where(xp.isfinite(reference), reference, 0.0)
        scale = abs(finite) + xp.sqrt(xp.mean(finite * finite))
        return (
            SAFETY
            * roundoff(self.output.dtype)
            * math.sqrt(min(longest, LONGEST_DEFAULT_SUM))
            * scale
        )


class RowWise(Problem):
    """A problem whose reference can be computed a few rows at a time, within the cache."""

    def inputs_of_rows(self, rows: slice, /, *inputs: Any, **kwargs: Any) -> Sequence[Array]:
        """The parts of the inputs from which `reference` computes `out[rows]`."""
        return [array[rows] for array in inputs]


def roundoff(dtype: np.dtype[Any]) -> float:
    """The unit roundoff of the type in which `dtype` is computed: half is computed in float32."""
    return float(np.finfo(accumulator(dtype)).eps) / 2

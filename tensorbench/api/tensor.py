"""An operand before it is allocated: its shape, its type and its values."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tensorbench.api.dtypes import as_dtype, traits


@dataclass(frozen=True)
class Uniform:
    """Seeded values from `low` to `high`; whole numbers for an integer tensor."""

    low: float
    high: float

    def draw(self, rng: Any, shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
        """Draw values for an array of this type, from the `random.default_rng` of its device."""
        if not traits(dtype).is_float:
            return rng.integers(int(self.low), int(self.high) + 1, shape, np.int64)
        values = rng.random(shape, traits(dtype).accumulator)
        values *= self.high - self.low
        values += self.low
        return values

    @property
    def mean(self) -> float:
        """The mean of the values."""
        return (self.low + self.high) / 2

    @property
    def rms(self) -> float:
        """The root mean square of the values."""
        return math.sqrt((self.low**2 + self.low * self.high + self.high**2) / 3)


SIGNED = Uniform(-1, 1)


@dataclass(frozen=True, init=False)
class Tensor:
    """An operand, before it is allocated. Strides count elements, and default to C order.

    An input with `inplace` is one that the kernel overwrites. It is restored, untimed, before
    every call, and checked as an output, ahead of the others.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    distribution: Uniform
    strides: tuple[int, ...] | None
    inplace: bool

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike = "float32",
        distribution: Uniform = SIGNED,
        strides: Sequence[int] | None = None,
        *,
        inplace: bool = False,
    ) -> None:
        # Python integers, so that no count of elements or bytes can overflow.
        shape = tuple(map(operator.index, shape))
        if min(shape, default=1) < 1:
            raise ValueError(f"every dimension must be at least 1, got the shape {shape}")
        traits(dtype := as_dtype(dtype))  # Refuses any other than floats and integers.
        if strides is not None and (len(strides) != len(shape) or min(strides, default=1) < 1):
            raise ValueError(f"the shape {shape} needs one positive stride per dimension")
        steps = None if strides is None else tuple(strides)
        # The class is frozen, so its fields cannot be assigned.
        vars(self).update(
            shape=shape, dtype=dtype, distribution=distribution, strides=steps, inplace=inplace
        )

    @property
    def size(self) -> int:
        """How many elements it has."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes of its elements, without any gaps."""
        return self.size * self.dtype.itemsize

    @property
    def element_strides(self) -> tuple[int, ...]:
        """The strides, spelled out for C order too."""
        return self.strides or tuple(math.prod(self.shape[i + 1 :]) for i in range(len(self.shape)))

    @property
    def span(self) -> int:
        """The distance from its first element past its last, including any gaps."""
        if self.strides is None:
            return self.size
        return 1 + sum((n - 1) * abs(s) for n, s in zip(self.shape, self.strides, strict=True))

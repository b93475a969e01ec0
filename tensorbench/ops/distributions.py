"""Values that show the faults which uniform ones in [-1, 1) hide."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorbench.api import Uniform, traits

ON_SPREAD_VALUES = "on large and widely spread values"


class Signs(Uniform):
    """Draws `size` or `-size` at random.

    Its range is that of the uniform values with the same mean and rms, which is all that a bound
    uses.
    """

    def __init__(self, size: float) -> None:
        super().__init__(-math.sqrt(3) * size, math.sqrt(3) * size)

    def draw(self, rng: Any, shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
        negative = (rng.random(shape, np.float32) < 0.5).astype(np.float32)
        return (1 - 2 * negative) * round(self.rms)


class Spread(Uniform):
    """Draws values within the range, with magnitudes spread evenly over many powers of two."""

    OCTAVES = 18
    """This many powers of two reach from `largest_for`'s 2**20 down to values of ordinary size."""

    def draw(self, rng: Any, shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
        fractions = rng.random(shape, traits(dtype).accumulator)
        if self.low < 0:
            fractions = 2 * fractions - 1
        sizes = self.high * np.exp2(-self.OCTAVES * abs(fractions))
        return sizes * (1 - 2 * (fractions < 0).astype(sizes.dtype))


def largest_for(dtype: np.dtype[Any]) -> float:
    """Return the size of a large test value of this type.

    It is beyond the range of half precision if the type's range is, and leaves room to add a few
    such values.
    """
    return min(2.0**20, traits(dtype).max / 8)

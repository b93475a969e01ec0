"""The lower precisions that a kernel may declare, and how far each rounds."""

from collections.abc import Collection
from typing import NamedTuple

# A unit roundoff is half the distance from 1 to the next value of the type.
FLOAT32_ROUNDOFF = 2.0**-24
HALF_ROUNDOFF = 2.0**-11
BFLOAT16_ROUNDOFF = 2.0**-8


class Math(NamedTuple):
    """A precision to which a kernel rounds, and in which it may also return its result."""

    roundoff: float
    result_roundoff: float = 0.0
    underflow: float = 0.0
    """The largest error of rounding a tiny result to it."""


MATHS = {
    "tf32": Math(HALF_ROUNDOFF),
    "float16": Math(HALF_ROUNDOFF, HALF_ROUNDOFF, 2.0**-25),
    "bfloat16": Math(BFLOAT16_ROUNDOFF, BFLOAT16_ROUNDOFF),
    # Operands are taken to be e4m3, and a result may be e5m2.
    "float8": Math(2.0**-4, 2.0**-3, 2.0**-10),
}

SUMS_IN_HALF = ("half-accumulation", "half-reduction")
"""These methods round to float16's 11 bits."""


def math_among(methods: Collection[str]) -> str | None:
    """Return the lowest precision among the methods that a kernel declares, if there is any."""
    return next((name for name in reversed(MATHS) if name in methods), None)


def roundoff_of(methods: Collection[str]) -> float:
    """Return the largest unit roundoff that these methods allow, or 0."""
    roundoffs = [MATHS[name].roundoff for name in methods if name in MATHS]
    return max([0.0, *roundoffs, *(HALF_ROUNDOFF for name in methods if name in SUMS_IN_HALF)])


def math_of(dtype_name: str) -> str | None:
    """Return the precision that a kernel must declare to return this type."""
    return next((name for name in MATHS if dtype_name.startswith(name)), None)

"""Draws the seeded values of operands."""

import math
from copy import deepcopy
from typing import Any

import numpy as np

from tensorbench.api import Array, Device, Uniform
from tensorbench.api.pieces import HOST_PIECE, pieces
from tensorbench.verify.float8 import assign

TABLE_WORDS = 4 * HOST_PIECE
"""A table of this length has many places for a piece to start, and still stays in the cache."""

TABLES_PAY_FROM = 4 * TABLE_WORDS
"""Drawing the tables takes as long as they save on an array of about this many elements."""


class Generator:
    """Draws seeded values on a device."""

    def __init__(self, device: Device, seed: int) -> None:
        self._device = device
        self._rng = device.xp.random.default_rng(seed)
        self.host_rng = np.random.default_rng(seed)

    def __copy__(self) -> "Generator":
        """Return one that will draw the same values as this one. Only the host's can be copied."""
        twin = Generator(self._device, seed=0)
        twin._rng, twin.host_rng = deepcopy((self._rng, self.host_rng))
        return twin

    def fill(self, array: Array, distribution: Uniform) -> None:
        xp = self._device.xp
        rows = xp.atleast_1d(array)
        rng = _Tabulated(self._rng) if xp is np and array.size >= TABLES_PAY_FROM else self._rng
        for piece in pieces(rows.shape, xp):
            assign(xp, rows[piece], distribution.draw(rng, rows[piece].shape, array.dtype))

    def projection_weights(self, length: int) -> Array:
        """Draw whole numbers, which keep exact sums exact, of either sign and none small."""
        signs = self.host_rng.choice([-1.0, 1.0], length)
        return self._device.xp.asarray(signs * self.host_rng.integers(512, 1024, length))


class _Tabulated(np.random.Generator):
    """Draws a piece of floats as the XOR of a random word and two runs from tables of such words.

    The values are uniform in all their digits, and any two are independent. It is over twice as
    fast as NumPy, which makes one number at a time.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng.bit_generator)
        self._tables: dict[np.dtype[Any], Array] = {}

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        draw = super().random
        if not isinstance(size, tuple) or out is not None or math.prod(size) > HOST_PIECE:
            return draw(size, dtype, out)
        dtype, count = np.dtype(dtype), math.prod(size)
        steps = 2 ** (np.finfo(dtype).nmant + 1)
        if dtype not in self._tables:
            word = np.dtype(f"i{dtype.itemsize}")
            self._tables[dtype] = self.integers(steps, size=(2, TABLE_WORDS), dtype=word)
        first, second = (int(draw() * (TABLE_WORDS - count)) for _ in range(2))
        tables = self._tables[dtype]
        words = tables[0, first : first + count] ^ tables[1, second : second + count]
        words ^= int(draw() * steps)
        values = words.astype(dtype)
        values *= 1 / steps
        return values.reshape(size)

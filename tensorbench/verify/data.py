"""Seeded values for the operands, made on the device a band at a time."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tensorbench.device import Device
from tensorbench.ops.dtypes import accumulator, is_float
from tensorbench.ops.problem import Array, Uniform

LIKE_SIGNS = Uniform(-math.sqrt(3), math.sqrt(3))
"""Has the mean and the rms of random signs, which is all that a bound asks of it."""

WIDE = 2049
"""The smallest whole number that neither half precision nor TF32 can hold."""

MOST_WIDE_TERMS = 1024
"""Few enough that every partial sum stays exact in float32."""


def bands(shape: Sequence[int], elements: int) -> Iterator[slice]:
    """Runs of rows that hold about `elements` elements each."""
    step = max(1, elements // math.prod(shape[1:]))
    for start in range(0, shape[0], step):
        yield slice(start, min(start + step, shape[0]))


class Generator:
    def __init__(self, device: Device, seed: int) -> None:
        self._device = device
        self._rng = device.xp.random.default_rng(seed)
        self._host_rng = np.random.default_rng(seed)

    def fill_uniform(self, array: Array, distribution: Uniform) -> None:
        low, high = distribution.low, distribution.high
        for part in self._parts(array):
            if is_float(array.dtype):
                values = self._rng.random(part.shape, accumulator(array.dtype))
                values *= high - low
                values += low
            else:
                values = self._rng.integers(int(low), int(high) + 1, part.shape, np.int64)
            part[...] = values

    def fill_signs(self, array: Array) -> None:
        """Plus or minus one, so that sums are exact and every term shows."""
        for part in self._parts(array):
            values = self._rng.random(part.shape, np.float32)
            part[...] = self._device.xp.copysign(np.float32(1), values - np.float32(0.5))

    def plant_wide_terms(self, matrix: Array, axis: int | None) -> None:
        """Give each sum along `axis` some terms that reduced precision would round."""
        terms = matrix.reshape(-1) if axis is None else matrix.swapaxes(0, axis)
        how_many = min(len(terms) // 8, MOST_WIDE_TERMS)
        places = self._host_rng.choice(len(terms), how_many, replace=False)
        terms[self._device.xp.asarray(places)] = WIDE

    def projection_weights(self, length: int) -> Array:
        """Whole numbers, which keep exact sums exact; signed, varied, and none of them small."""
        signs = self._host_rng.choice([-1.0, 1.0], length)
        return self._device.xp.asarray(signs * self._host_rng.integers(512, 1024, length))

    def _parts(self, array: Array) -> Iterator[Array]:
        rows = self._device.xp.atleast_1d(array)
        return (rows[band] for band in bands(rows.shape, self._device.band_elements))


def any_of(mask: Array) -> bool:
    """`mask.any()`, for which CuPy would spend seconds compiling."""
    return bool(mask.view(np.uint8).max())

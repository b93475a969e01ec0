"""Computes a convolution layer as matrix products, over the filter's taps that meet the image.

Padding is never stored: a tap reads only where it lies inside the image.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from tensorbench.api import Array, ArrayModule

DEPTH = 160
"""Taps are taken together until a product is about this deep, which BLAS needs to be fast."""

BLOCK_ELEMENTS = 2**24
"""A temporary array holds at most this many elements, 128 MiB, unless one image needs more."""


class Reach(NamedTuple):
    """The outputs to which a tap adds along one axis, and the inputs that it reads for them."""

    tap: int
    outputs: slice
    inputs: slice


def reaches(size: int, taps: int, outputs: int, pad: int, step: int, dilation: int) -> list[Reach]:
    """Return the reach of each tap along one axis, without the taps that meet only padding."""
    found = []
    for tap in range(taps):
        offset = tap * dilation - pad
        first, last = max(0, -(offset // step)), min(outputs - 1, (size - 1 - offset) // step)
        if first <= last:
            inputs = slice(first * step + offset, last * step + offset + 1, step)
            found.append(Reach(tap, slice(first, last + 1), inputs))
    return found


@dataclass(frozen=True)
class Block:
    """A group of taps over a group of images. Its matrices are stacked by image and by group."""

    xp: ArrayModule
    groups: int
    images: slice
    taps: Sequence[Sequence[Reach]]
    box: Sequence[slice]
    """These are the outputs that any of the taps reaches."""

    def forward(self, x: Array, w: Array, y: Array) -> None:
        outputs = self._outputs(y)
        outputs += (self._weights(w) @ self._columns(x)).reshape(outputs.shape)

    def backward_data(self, w: Array, dy: Array, dx: Array) -> None:
        gradient = self._matrices(self._outputs(dy))
        columns = self._weights(w).swapaxes(1, 2) @ gradient
        for part, inputs in self._pairs(columns.reshape(self._columns_shape(dx)), dx):
            inputs += part

    def backward_filter(self, x: Array, dy: Array, dw: Array) -> None:
        by_image = self._matrices(self._outputs(dy)) @ self._columns(x).swapaxes(2, 3)
        total = by_image.sum(axis=0).reshape(*dw.shape[:2], -1)
        for index, place in enumerate(self._places()):
            dw[place] += total[..., index]

    def _outputs(self, y: Array) -> Array:
        return y[self.images, :, *self.box]

    def _places(self) -> list[tuple[object, ...]]:
        return [(..., *(reach.tap for reach in tap)) for tap in self.taps]

    def _weights(self, w: Array) -> Array:
        stacked = self.xp.stack([w[place] for place in self._places()], axis=-1)
        return stacked.reshape(self.groups, len(w) // self.groups, -1)

    def _columns(self, x: Array) -> Array:
        columns = self.xp.zeros(self._columns_shape(x))
        for part, inputs in self._pairs(columns, x):
            part[...] = inputs
        return self._matrices(columns)

    def _columns_shape(self, x: Array) -> tuple[int, ...]:
        return (*x[self.images].shape[:2], len(self.taps), *_extents(self.box))

    def _pairs(self, columns: Array, x: Array) -> Iterator[tuple[Array, Array]]:
        """Yield, for each tap, its part of the columns and the inputs that belong there."""
        for index, tap in enumerate(self.taps):
            within_box = [
                slice(reach.outputs.start - side.start, reach.outputs.stop - side.start)
                for reach, side in zip(tap, self.box, strict=True)
            ]
            yield columns[:, :, index, *within_box], x[self.images, :, *(r.inputs for r in tap)]

    def _matrices(self, array: Array) -> Array:
        return array.reshape(len(array), self.groups, -1, math.prod(_extents(self.box)))


def blocks(
    xp: ArrayModule, axes: Sequence[Sequence[Reach]], batch: int, w: Sequence[int], groups: int
) -> Iterator[Block]:
    """Split a layer into blocks whose products are deep, and whose temporaries are small."""
    taps = list(product(*axes))
    together = math.ceil(DEPTH / w[1])
    for first in range(0, len(taps), together):
        some = taps[first : first + together]
        box = [
            slice(min(r.outputs.start for r in axis), max(r.outputs.stop for r in axis))
            for axis in zip(*some, strict=True)
        ]
        per_image = _elements_per_image(w, groups, len(some), math.prod(_extents(box)))
        step = max(1, BLOCK_ELEMENTS // per_image)
        for start in range(0, batch, step):
            yield Block(xp, groups, slice(start, start + step), some, box)


def scratch_elements(y: Sequence[int], w: Sequence[int], groups: int) -> int:
    """Return the most elements that a block's temporaries hold. Three exist at a time."""
    taps = min(math.prod(w[2:]), math.ceil(DEPTH / w[1]))
    per_image = _elements_per_image(w, groups, taps, math.prod(y[2:]))
    return 3 * max(per_image, min(BLOCK_ELEMENTS, y[0] * per_image))


def _elements_per_image(w: Sequence[int], groups: int, taps: int, outputs: int) -> int:
    depth = w[1] * taps
    return max(groups * depth * outputs, w[0] * outputs, w[0] * depth)


def _extents(box: Sequence[slice]) -> list[int]:
    return [side.stop - side.start for side in box]

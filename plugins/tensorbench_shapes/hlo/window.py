"""This module reads the window of an HLO convolution, and finds the layer that it stands for.

XLA's `convolution` has no direction. A data gradient is written as a convolution of a dilated dy
with a reversed filter, and a filter gradient as one of x with dy, where batch and features swap.
"""

import re
from typing import NamedTuple

import tensorbench as tb
from tensorbench_shapes.entries import format_shape
from tensorbench_shapes.inputs import parse_integer


class Geometry(NamedTuple):
    """A geometry is a layer's padding, stride and dilation along one axis."""

    padding: int
    stride: int
    dilation: int

    def fits(self, x: int, w: int, y: int) -> bool:
        """Return whether an input of size x and a filter of size w give an output of size y."""
        unread = x + 2 * self.padding - self.extent(w, y)
        return self.padding >= 0 and 0 <= unread < self.stride

    def extent(self, w: int, y: int) -> int:
        """Return how many elements of the padded input are read."""
        return (y - 1) * self.stride + (w - 1) * self.dilation + 1


class Axis(NamedTuple):
    """An axis is one dimension of a window, with XLA's names for its fields."""

    size: int
    low: int
    high: int
    stride: int
    lhs_dilate: int
    rhs_dilate: int
    rhs_reversal: bool

    @property
    def is_even(self) -> bool:
        return self.low == self.high >= 0

    def result_size(self, lhs: int) -> int:
        padded = self.low + (lhs - 1) * self.lhs_dilate + 1 + self.high
        return (padded - (self.size - 1) * self.rhs_dilate - 1) // self.stride + 1

    def geometry(self, direction: str) -> Geometry:
        """Return the geometry of the layer for which this window computes the given direction."""
        if direction == "backward_data":
            if self.stride > 1:
                raise tb.Unsupported("tensorbench does not run a dilated input with a stride")
            padding = (self.size - 1) * self.rhs_dilate - self.low
            return Geometry(padding, self.lhs_dilate, self.rhs_dilate)
        if self.lhs_dilate > 1:
            raise tb.Unsupported("tensorbench runs a dilated input only as a data gradient")
        if direction == "backward_filter":
            return Geometry(self.low, self.rhs_dilate, self.stride)
        return Geometry(self.low, self.stride, self.rhs_dilate)


def parse_window(text: str, filter_sizes: tuple[int, ...]) -> list[Axis]:
    """Return the axes of a window such as `size=3x3 stride=2x2 pad=1_1x1_1`."""
    fields = dict(field.partition("=")[::2] for field in text.split())
    axes = len(filter_sizes)

    def take(key: str, default: str, pattern: str = r"[1-9]\d*") -> list[str]:
        values = fields.pop(key, "x".join([default] * axes)).split("x")
        if len(values) != axes or not all(re.fullmatch(pattern, value) for value in values):
            raise ValueError(f"the window's {key} needs a value for each of {axes} axes")
        return values

    if tuple(map(parse_integer, take("size", "1"))) != filter_sizes:
        sizes = format_shape(filter_sizes)
        raise ValueError(f"the window's size is not the filter's, {sizes}")
    pads = [map(parse_integer, pad.split("_")) for pad in take("pad", "0_0", r"-?\d+_-?\d+")]
    lows, highs = zip(*pads, strict=True)
    steps = [map(parse_integer, take(key, "1")) for key in ("stride", "lhs_dilate", "rhs_dilate")]
    reversals = [value == "1" for value in take("rhs_reversal", "0", "[01]")]
    if fields:
        raise ValueError(f"a window has no {min(fields)}")
    if len(set(reversals)) > 1:
        raise tb.Unsupported("tensorbench does not run a partly flipped filter")
    return list(map(Axis, filter_sizes, lows, highs, *steps, reversals))

"""A neural network's convolution layer, and its two gradients."""

import math
import operator
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from tensorbench.api import SIGNED, Array, ArrayModule, Tensor, Uniform, traits
from tensorbench.api.problem import FLOAT64, WORKING_COPIES
from tensorbench.ops import coverage, taps
from tensorbench.ops.movement import LAYOUTS, layout_strides
from tensorbench.ops.sums import Sum

TensorLike: TypeAlias = Tensor | Sequence[int]
PerAxis: TypeAlias = int | Sequence[int]

KEPT_PASSES = 4
"""A layer is autotuned, so up to this many checking passes keep their inputs and reference."""


class ConvolutionLayer(Sum):
    """Computes `out = alpha * convolution + beta * out`, in one to three dimensions.

    The shapes of `x`, `w` and `y` are (N, C, *spatial), (K, C / groups, *spatial) and (N, K,
    *spatial) in any layout. A bare shape gets `dtype`, `layout` and `values`, and `y` is inferred
    if it is left out. Unless `flipped`, this is a correlation, as in PyTorch.
    """

    name = "convolutionLayer"
    takes_large_values = True

    DIRECTIONS = ("forward", "backward_data", "backward_filter")
    """These compute y from x and w, dx from w and dy, and dw from x and dy."""

    def __init__(
        self,
        x: TensorLike,
        w: TensorLike,
        direction: str = "forward",
        *,
        y: TensorLike | None = None,
        dtype: DTypeLike = "float32",
        layout: str = "nchw",
        values: Uniform = SIGNED,
        padding: PerAxis = 0,
        stride: PerAxis = 1,
        dilation: PerAxis = 1,
        groups: int = 1,
        flipped: bool = False,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        def tensor(name: str, given: TensorLike) -> Tensor:
            shape = given.shape if isinstance(given, Tensor) else tuple(given)
            if not 3 <= len(shape) <= 5:
                raise ValueError(f"{name} needs 3 to 5 dimensions, and has the shape {shape}")
            if not isinstance(given, Tensor):
                given = Tensor(shape, dtype, values, layout_strides(shape, layout))
            _check_storage(name, given)
            return given

        if direction not in self.DIRECTIONS:
            raise ValueError(f"the direction is {', '.join(self.DIRECTIONS)}, not {direction!r}")
        if not (math.isfinite(alpha) and math.isfinite(beta)):
            raise ValueError(f"alpha and beta must be finite, not {alpha} and {beta}")
        self.direction, self.groups, self.flipped = direction, groups, flipped
        self.alpha, self.beta, self.reads_output = float(alpha), float(beta), beta != 0
        self.x, self.w = tensor("x", x), tensor("w", w)
        self.padding = self._per_axis("padding", padding, least=0)
        self.stride = self._per_axis("stride", stride, least=1)
        self.dilation = self._per_axis("dilation", dilation, least=1)
        self._check_filter()
        inferred = (self.x.shape[0], self.w.shape[0], *self._output_sizes())
        self.y = tensor("y", inferred if y is None else y)
        if self.y.shape != inferred:
            raise ValueError(f"y has the shape {self.y.shape}, but the layer gives {inferred}")
        *self.inputs, self.output = {
            "forward": (self.x, self.w, self.y),
            "backward_data": (self.w, self.y, self.x),
            "backward_filter": (self.x, self.y, self.w),
        }[direction]
        self.flops = 2 * self.y.size * math.prod(self.w.shape[1:])
        self.widest_filter_side = max(self.w.shape[2:])
        if direction == "backward_filter":
            self.min_roundings = self.x.shape[0]  # Some kernels round after every image.

    strides_of = staticmethod(layout_strides)

    @staticmethod
    def layout_of(tensor: Tensor) -> str | None:
        """Return the layout that gave the tensor its strides, "nchw" or "nhwc", or else None."""
        packed = {
            name: Tensor(tensor.shape, strides=layout_strides(tensor.shape, name)).element_strides
            for name in LAYOUTS
        }
        # An axis of one element may have any stride, so a tensor can fit both. Then those decide.
        for least in (1, 2):
            for name, strides in packed.items():
                axes = zip(tensor.shape, tensor.element_strides, strides, strict=True)
                if all(own == step for size, own, step in axes if size >= least):
                    return name
        return None

    @cached_property
    def bytes(self) -> int:
        """Count the bytes moved, without what a stride steps over or padding hides."""
        x, w, y = self.x, self.w, self.y
        pixels = [coverage.inputs_read(*axis) for axis in self._axes]
        weights = [coverage.taps_read(*axis) for axis in self._axes]
        needed_x = math.prod([*x.shape[:2], *pixels]) * x.dtype.itemsize
        needed_w = math.prod([*w.shape[:2], *weights]) * w.dtype.itemsize
        read = {
            "forward": needed_x + needed_w,
            "backward_data": needed_w + y.nbytes,
            "backward_filter": needed_x + y.nbytes,
        }[self.direction]
        return read + self.output.nbytes * (2 if self.reads_output else 1)

    def reference(
        self, xp: ArrayModule, first: Array, second: Array, previous: Array = None
    ) -> Array:
        result = xp.zeros(self.output.shape)
        operands = [first, second, result]
        if self.flipped:
            w = {"forward": 1, "backward_data": 0, "backward_filter": 2}[self.direction]
            operands[w] = xp.flip(operands[w], tuple(range(2, result.ndim)))
        for block in taps.blocks(xp, self._reaches, self.x.shape[0], self.w.shape, self.groups):
            getattr(block, self.direction)(*operands)
        result *= self.alpha
        if self.reads_output:
            result += self.beta * previous
        return result

    def checking_bytes(self) -> int:
        inputs, output = sum(tensor.size for tensor in self.inputs), self.output.size
        kept = (FLOAT64 + 1) * inputs + FLOAT64 * output * (1 + self.reads_output)
        scratch = taps.scratch_elements(self.y.shape, self.w.shape, self.groups)
        return KEPT_PASSES * kept + FLOAT64 * max(WORKING_COPIES * output, scratch)

    @cached_property
    def terms(self) -> int:  # type: ignore[override]
        """Count the terms of the longest sum. That takes memory, so it waits until a check asks."""
        return self._terms_per_tap * math.prod(int(n.max()) for n in self._taps_met)

    def terms_of_each(self, xp: ArrayModule) -> Array:
        counts = reduce(np.multiply.outer, self._taps_met) * float(self._terms_per_tap)
        return xp.asarray(counts)

    @property
    def _terms_per_tap(self) -> int:
        filters, channels = self.w.shape[:2]
        return {
            "forward": channels,
            "backward_data": filters // self.groups,
            "backward_filter": self.x.shape[0],
        }[self.direction]

    @cached_property
    def _taps_met(self) -> list[Array]:
        """Count, for each spatial axis of the result, how many products fall on each place."""
        counts = [np.zeros(size, np.int64) for size in self.output.shape[2:]]
        for count, reaches in zip(counts, self._reaches, strict=True):
            for tap, outputs, inputs in reaches:
                if self.direction == "backward_filter":
                    count[-1 - tap if self.flipped else tap] = outputs.stop - outputs.start
                else:
                    count[outputs if self.direction == "forward" else inputs] += 1
        return counts

    @cached_property
    def _reaches(self) -> list[list[taps.Reach]]:
        return [taps.reaches(*axis) for axis in self._axes]

    @property
    def _axes(self) -> list[tuple[int, ...]]:
        sizes = (tensor.shape[2:] for tensor in (self.x, self.w, self.y))
        return list(zip(*sizes, self.padding, self.stride, self.dilation, strict=True))

    def _per_axis(self, name: str, given: PerAxis, least: int) -> tuple[int, ...]:
        axes = len(self.x.shape) - 2
        values = tuple(
            map(operator.index, given if isinstance(given, Sequence) else [given] * axes)
        )
        if len(values) != axes:
            raise ValueError(f"the {name} {values} needs one value for each of {axes} spatial axes")
        if min(values) < least:
            raise ValueError(f"the {name} must be at least {least}, not {values}")
        return values

    def _check_filter(self) -> None:
        x, w, groups = self.x.shape, self.w.shape, self.groups
        if len(x) != len(w):
            raise ValueError(f"x {x} and w {w} must have as many dimensions as each other")
        if groups < 1 or w[0] % groups:
            raise ValueError(f"{w[0]} filters cannot be split into {groups} groups")
        if x[1] != w[1] * groups:
            raise ValueError(
                f"x has {x[1]} channels, but w takes {w[1]} in each of {groups} group(s)"
            )

    def _output_sizes(self) -> list[int]:
        padded = [n + 2 * pad for n, pad in zip(self.x.shape[2:], self.padding, strict=True)]
        window = [(n - 1) * d + 1 for n, d in zip(self.w.shape[2:], self.dilation, strict=True)]
        if any(map(operator.lt, padded, window)):
            raise ValueError(f"the filter spans {window}, more than the padded input, {padded}")
        return [(n - k) // s + 1 for n, k, s in zip(padded, window, self.stride, strict=True)]


def _check_storage(name: str, tensor: Tensor) -> None:
    if not traits(tensor.dtype).is_float:
        raise ValueError(f"{name} must hold floats, not {tensor.dtype}")
    span = 1
    for step, size in sorted(zip(tensor.element_strides, tensor.shape, strict=True)):
        if size > 1 and step < span:
            raise ValueError(f"the strides {tensor.strides} of {name} make its axes overlap")
        span += step * (size - 1)

"""This module restates a layer and its arithmetic in the terms that cuDNN wants."""

import math
from ctypes import c_double, c_float
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

import tensorbench as tb
from tensorbench_cudnn.library.algorithm import Arithmetic

Layout: TypeAlias = Literal["nchw", "nhwc"]
T = TypeVar("T")

_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 9}
_CONVOLUTION, _CROSS_CORRELATION = 0, 1


@dataclass(frozen=True)
class Operand:
    """An operand is a tensor of four or more dimensions, with its strides spelled out."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def from_tensor(cls, tensor: tb.Tensor, preferred: Layout = "nchw") -> "Operand":
        """Return a tensor as an operand. A packed one gets the usual strides of its layout.

        cuDNN tells layouts apart by strides, even by that of an axis of size 1. A tensor that fits
        both layouts gets the `preferred` one.
        """
        shape, strides = tensor.shape, tensor.element_strides
        if len(shape) == 3:
            shape = (*shape[:2], 1, shape[2])
            strides = (*strides[:2], shape[3] * strides[2], strides[2])
        given = cls(tensor.dtype.name, shape, strides)
        for layout in (preferred, "nchw", "nhwc"):
            if given.is_packed(layout):
                return cls(given.dtype, shape, packed_strides(shape, layout))
        return given

    def is_packed(self, layout: Layout) -> bool:
        axes = zip(self.shape, self.strides, packed_strides(self.shape, layout), strict=True)
        return all(size == 1 or stride == packed for size, stride, packed in axes)


class Layer:
    """This is a layer as cuDNN takes it. cuDNN has no 1D convolution, so one gets a height of 1."""

    def __init__(self, problem: tb.ops.ConvolutionLayer, arithmetic: Arithmetic) -> None:
        channels_last = problem.x.element_strides[1] == problem.y.element_strides[1] == 1
        self.layout: Layout = "nhwc" if channels_last else "nchw"
        """A tensor that fits both layouts is taken to have this one."""

        self.x, self.w, self.y = (
            Operand.from_tensor(tensor, self.layout) for tensor in (problem.x, problem.w, problem.y)
        )
        added_axes = len(self.x.shape) - len(problem.x.shape)
        self.padding = (0,) * added_axes + problem.padding
        self.stride = (1,) * added_axes + problem.stride
        self.dilation = (1,) * added_axes + problem.dilation
        self.direction, self.groups = problem.direction, problem.groups
        self.mode = _CONVOLUTION if problem.flipped else _CROSS_CORRELATION
        self.alpha, self.beta = problem.alpha, problem.beta
        self.math = arithmetic.math
        self.compute = arithmetic.compute or ("float64" if self.x.dtype == "float64" else "float32")
        self.allows_tf32 = self.x.dtype == "float32" and self.math != "strict"
        self.is_narrow = self.x.dtype in ("float16", "bfloat16")
        self.is_narrow_gradient = self.is_narrow and self.direction != "forward"
        """Many algorithms add up a 16-bit gradient in the output's type, and not all say so."""

    def in_order(self, x: T, w: T, y: T) -> tuple[T, T, T]:
        """Return the two tensors that this direction reads, and then the one that it writes."""
        orders = {"forward": (x, w, y), "backward_data": (w, y, x), "backward_filter": (x, y, w)}
        return orders[self.direction]


def packed_strides(shape: tuple[int, ...], layout: Layout) -> tuple[int, ...]:
    if layout == "nchw":
        return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    batch, *spatial, channel = packed_strides((shape[0], *shape[2:], shape[1]), "nchw")
    return batch, channel, *spatial


def data_type(dtype: str) -> int:
    if dtype not in _DATA_TYPES:
        raise tb.Unsupported(f"cuDNN is given {', '.join(_DATA_TYPES)} here, not {dtype}")
    return _DATA_TYPES[dtype]


def scalar(value: float, dtype: str) -> c_double | c_float:
    """Return alpha or beta as the C type that cuDNN expects beside tensors of this dtype."""
    return c_double(value) if dtype == "float64" else c_float(value)

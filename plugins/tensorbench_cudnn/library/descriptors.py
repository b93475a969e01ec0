"""This module makes the classic API's descriptors. The numbers are those of cuDNN's headers."""

import ctypes
from collections.abc import Sequence
from ctypes import c_int

import tensorbench as tb
from tensorbench_cudnn.library.layer import Layer, Layout, Operand, data_type
from tensorbench_cudnn.library.loading import Owned, call

DEFAULT_MATH, TENSOR_OP_MATH, FMA_MATH = 0, 1, 3

_FORMATS: dict[Layout, int] = {"nchw": 0, "nhwc": 1}
_MAX_INT = 2**31 - 1


def describe_tensor(tensor: Operand) -> Owned:
    descriptor = Owned("cudnn{}TensorDescriptor")
    geometry = len(tensor.shape), _ints(tensor.shape), _ints(tensor.strides)
    call("cudnnSetTensorNdDescriptor", descriptor, data_type(tensor.dtype), *geometry)
    return descriptor


def describe_filter(layer: Layer) -> Owned:
    w = layer.w
    layouts = [each for each in (layer.layout, *_FORMATS) if w.is_packed(each)]
    if not layouts:
        raise tb.Unsupported(f"the classic API takes packed filters, not the strides {w.strides}")
    descriptor = Owned("cudnn{}FilterDescriptor")
    storage = data_type(w.dtype), _FORMATS[layouts[0]]
    call("cudnnSetFilterNdDescriptor", descriptor, *storage, len(w.shape), _ints(w.shape))
    return descriptor


def describe_convolution(layer: Layer) -> Owned:
    descriptor = Owned("cudnn{}ConvolutionDescriptor")
    window = len(layer.padding), _ints(layer.padding), _ints(layer.stride), _ints(layer.dilation)
    compute = data_type(layer.compute)
    call("cudnnSetConvolutionNdDescriptor", descriptor, *window, layer.mode, compute)
    call("cudnnSetConvolutionGroupCount", descriptor, layer.groups)
    call("cudnnSetConvolutionMathType", descriptor, math_type(layer))
    return descriptor


def math_type(layer: Layer) -> int:
    if layer.math == "tensor_op":
        return TENSOR_OP_MATH
    # Tensor cores round only float32 inputs, so no other type need be kept off them.
    return FMA_MATH if layer.math == "strict" and layer.x.dtype == "float32" else DEFAULT_MATH


def _ints(values: Sequence[int]) -> ctypes.Array[c_int]:
    # ctypes would drop the high bits in silence.
    if max(values) > _MAX_INT:
        raise tb.Unsupported(f"the classic API counts in 32 bits, too few for {max(values)}")
    return (c_int * len(values))(*values)

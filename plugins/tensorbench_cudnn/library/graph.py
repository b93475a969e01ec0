"""This module describes a layer to the graph API, as an operation graph of one node."""

from ctypes import c_void_p
from typing import NamedTuple

from tensorbench_cudnn.library import graph_api as api
from tensorbench_cudnn.library.graph_api import Attribute, Descriptor, Kind, Type
from tensorbench_cudnn.library.layer import Layer, Operand, data_type

X_ID, W_ID, Y_ID = 1, 2, 3

ALIGNMENT = 32
"""The operands are declared to be aligned to this many bytes. No engine asks for more, and arrays
have 256.
"""


class _Operation(NamedTuple):
    """These are the numbers of one direction's descriptor and of its six attributes."""

    kind: Kind
    alpha: int
    beta: int
    convolution: int
    w: int
    x: int
    y: int


_OPERATIONS = {
    "forward": _Operation(Kind.OPERATION_CONVOLUTION_FORWARD, *range(700, 706)),
    "backward_data": _Operation(Kind.OPERATION_CONVOLUTION_BACKWARD_DATA, *range(706, 712)),
    "backward_filter": _Operation(Kind.OPERATION_CONVOLUTION_BACKWARD_FILTER, *range(712, 718)),
}


def operation_graph(layer: Layer, handle: c_void_p) -> Descriptor:
    numbers = _OPERATIONS[layer.direction]
    scalar = Type.DOUBLE if layer.x.dtype == "float64" else Type.FLOAT
    operation = Descriptor(
        numbers.kind,
        {
            Attribute(numbers.x): _tensor(layer.x, X_ID),
            Attribute(numbers.w): _tensor(layer.w, W_ID),
            Attribute(numbers.y): _tensor(layer.y, Y_ID),
            Attribute(numbers.convolution): _convolution(layer),
            Attribute(numbers.alpha, scalar): layer.alpha,
            Attribute(numbers.beta, scalar): layer.beta,
        },
    )
    return Descriptor(
        Kind.OPERATIONGRAPH, {api.OPERATIONGRAPH_OPS: operation, api.OPERATIONGRAPH_HANDLE: handle}
    )


def _tensor(operand: Operand, unique_id: int) -> Descriptor:
    return Descriptor(
        Kind.TENSOR,
        {
            api.TENSOR_DATA_TYPE: data_type(operand.dtype),
            api.TENSOR_DIMENSIONS: operand.shape,
            api.TENSOR_STRIDES: operand.strides,
            api.TENSOR_UNIQUE_ID: unique_id,
            api.TENSOR_BYTE_ALIGNMENT: ALIGNMENT,
        },
    )


def _convolution(layer: Layer) -> Descriptor:
    """Return the convolution's descriptor. cuDNN infers the groups from the channels of x and w."""
    return Descriptor(
        Kind.CONVOLUTION,
        {
            api.CONVOLUTION_COMP_TYPE: data_type(layer.compute),
            api.CONVOLUTION_CONV_MODE: layer.mode,
            api.CONVOLUTION_SPATIAL_DIMS: len(layer.padding),
            api.CONVOLUTION_PRE_PADDINGS: layer.padding,
            api.CONVOLUTION_POST_PADDINGS: layer.padding,
            api.CONVOLUTION_DILATIONS: layer.dilation,
            api.CONVOLUTION_FILTER_STRIDES: layer.stride,
        },
    )

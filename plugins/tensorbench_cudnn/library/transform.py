"""This module copies a tensor from one layout to another."""

from ctypes import byref
from functools import partial

import tensorbench as tb
from tensorbench_cuda import Array, Launch
from tensorbench_cudnn.library.descriptors import describe_tensor
from tensorbench_cudnn.library.layer import Operand, scalar
from tensorbench_cudnn.library.loading import Address, call, handle_on


def transform(source: Array, out: Array, stream: int) -> Launch:
    """Return a launch of `out[...] = source`, for arrays of one shape and any strides.

    The shape is (N, C, *spatial).
    """
    return partial(
        call,
        "cudnnTransformTensor",
        handle_on(stream),
        byref(scalar(1, source.dtype.name)),
        *(describe_tensor(_operand(source)), Address(source)),
        byref(scalar(0, out.dtype.name)),
        *(describe_tensor(_operand(out)), Address(out)),
    )


def _operand(array: Array) -> Operand:
    strides = [step // array.itemsize for step in array.strides]
    return Operand.from_tensor(tb.Tensor(array.shape, array.dtype, strides=strides))

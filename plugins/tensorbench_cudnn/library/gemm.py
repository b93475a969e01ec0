"""This module runs a 1x1 convolution as one cuBLAS product."""

import math

import tensorbench as tb
from tensorbench_cuda import CUBLAS_WORKSPACE_BYTES, Array, Launch, cublas_gemm
from tensorbench_cudnn.library.algorithm import Algorithm
from tensorbench_cudnn.library.layer import Layer


class Gemm1x1(Algorithm):
    """This algorithm computes `y = x @ w.T`, since with channels last each pixel is a row."""

    name = "gemm1x1"
    kind = "gemm"

    def __init__(self, layer: Layer, stream: int) -> None:
        if need := _unmet_need(layer):
            raise tb.Unsupported(f"{self.name} needs {need}")
        self._layer, self._stream = layer, stream
        self.tf32 = layer.allows_tf32

    @property
    def workspace_bytes(self) -> int:
        return CUBLAS_WORKSPACE_BYTES

    def bind(self, first: Array, second: Array, out: Array) -> Launch:
        layer = self._layer
        first, second, out = map(_as_matrix, (first, second, out))
        left, right = {
            "forward": (first, second.T),
            "backward_data": (second, first),
            "backward_filter": (second.T, first),
        }[layer.direction]
        scales = {"alpha": layer.alpha, "beta": layer.beta}
        return cublas_gemm(out, right, left, stream=self._stream, tf32=self.tf32, **scales)


def _unmet_need(layer: Layer) -> str | None:
    operands = layer.x, layer.w, layer.y
    widest = "float64" if layer.x.dtype == "float64" else "float32"
    needs = {
        "a 1x1 filter": math.prod(layer.w.shape[2:]) == 1,
        "a stride of 1 and no padding": max(layer.stride) == 1 and not any(layer.padding),
        "a single group": layer.groups == 1,
        "packed NHWC tensors": all(operand.is_packed("nhwc") for operand in operands),
        "tensors of one type": len({operand.dtype for operand in operands}) == 1,
        f"{widest} as its compute type": layer.compute == widest,
    }
    return next((need for need, met in needs.items() if not met), None)


def _as_matrix(array: Array) -> Array:
    """Return a view of the array with one column for each channel."""
    import cupy

    channels = array.shape[1]
    return cupy.ndarray((array.size // channels, channels), array.dtype, array.data)

"""This module runs the numbered algorithms of cuDNN's classic API."""

import ctypes
from ctypes import byref, c_float, c_int, c_size_t
from functools import cached_property, partial

from tensorbench_cuda import Array, Launch
from tensorbench_cudnn.library import descriptors
from tensorbench_cudnn.library.algorithm import Algorithm, poisoned_workspace
from tensorbench_cudnn.library.layer import Layer, scalar
from tensorbench_cudnn.library.loading import Address, call, handle_on, take_last_message

CLASSIC_NAMES = {
    "forward": (
        "IMPLICIT_GEMM",
        "IMPLICIT_PRECOMP_GEMM",
        "GEMM",
        "DIRECT",
        "FFT",
        "FFT_TILING",
        "WINOGRAD",
        "WINOGRAD_NONFUSED",
    ),
    "backward_data": ("ALGO_0", "ALGO_1", "FFT", "FFT_TILING", "WINOGRAD", "WINOGRAD_NONFUSED"),
    "backward_filter": (
        "ALGO_0",
        "ALGO_1",
        "FFT",
        "ALGO_3",
        "WINOGRAD",
        "WINOGRAD_NONFUSED",
        "FFT_TILING",
    ),
}
"""These are each direction's algorithms, in the order of their numbers."""


class Performance(ctypes.Structure):
    """This is cudnnConvolutionFwdAlgoPerf_t. The other directions' structs have the same layout."""

    _fields_ = (
        ("algo", c_int),
        ("status", c_int),
        ("time", c_float),
        ("memory", c_size_t),
        ("determinism", c_int),
        ("mathType", c_int),
        ("reserved", c_int * 3),
    )


class ClassicLayer:
    """A classic layer holds the descriptors that all of a layer's algorithms share."""

    def __init__(self, layer: Layer, stream: int) -> None:
        self.layer, self.stream, self.handle = layer, stream, handle_on(stream)
        self.direction = layer.direction.title().replace("_", "")
        """This is spelled as in the names of cuDNN's functions."""

        self.convolution = descriptors.describe_convolution(layer)
        self.first, self.second, self.out = layer.in_order(
            descriptors.describe_tensor(layer.x),
            descriptors.describe_filter(layer),
            descriptors.describe_tensor(layer.y),
        )

    def query(self, name: str, *arguments: object) -> None:
        """Call the function `cudnnGetConvolution<direction><name>` on this layer."""
        subject = self.handle, self.first, self.second, self.convolution, self.out
        call(f"cudnnGetConvolution{self.direction}{name}", *subject, *arguments)

    def ranking(self) -> list[int]:
        """Return every algorithm's number, in the heuristic's order of preference."""
        count = len(CLASSIC_NAMES[self.layer.direction])
        # An algorithm can be listed twice: with tensor cores and without.
        results, returned = (Performance * (2 * count))(), c_int()
        self.query("Algorithm_v7", len(results), byref(returned), results)
        preferred = [result.algo for result in results[: returned.value] if not result.status]
        return list(dict.fromkeys([*preferred, *range(count)]))


class Classic(Algorithm):
    kind = "classic"

    def __init__(self, described: ClassicLayer, number: int) -> None:
        layer = described.layer
        self._described = described
        self.name, self.number = CLASSIC_NAMES[layer.direction][number], number
        if self.name.startswith("FFT"):
            self.method = "fft"
        elif self.name.startswith("WINOGRAD"):
            self.method = "winograd"
        self.tensor_ops = layer.math == "tensor_op"
        self.tf32 = layer.allows_tf32
        self.accumulates_in_half = layer.compute == "float16"
        self.reduces_in_low_precision = layer.is_narrow_gradient

    @cached_property
    def workspace_bytes(self) -> int:
        nbytes = c_size_t()
        take_last_message()  # A refusal often leaves none, and must not inherit an older one.
        self._described.query("WorkspaceSize", self.number, byref(nbytes))
        return nbytes.value

    def bind(self, first: Array, second: Array, out: Array) -> Launch:
        described, layer = self._described, self._described.layer
        workspace = poisoned_workspace(self.workspace_bytes, described.stream)
        return partial(
            call,
            f"cudnnConvolution{described.direction}",
            described.handle,
            byref(scalar(layer.alpha, layer.x.dtype)),
            *(described.first, Address(first)),
            *(described.second, Address(second)),
            *(described.convolution, self.number),
            *(Address(workspace), c_size_t(workspace.nbytes)),
            byref(scalar(layer.beta, layer.x.dtype)),
            *(described.out, Address(out)),
        )

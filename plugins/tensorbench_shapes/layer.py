"""This module defines the convolution layer that the readers make, and the labels of layers."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import tensorbench as tb
from tensorbench_shapes.entries import format_shape

Algorithm: TypeAlias = Literal["all", "find"] | int
Math: TypeAlias = Literal["default", "tensor_op"]

DIRECTION_NAMES = dict(
    zip(tb.ops.ConvolutionLayer.DIRECTIONS, ("FWD", "BWD_DATA", "BWD_FILTER"), strict=True)
)


class Layer(tb.ops.ConvolutionLayer):
    """A layer is a convolution, with what its source says about how to run it.

    `compute_type` is the type of the sums, `math` says whether tensor cores are asked for,
    `algorithm` is an algorithm's number or a way to choose one, and `workspace_limit` is in bytes.
    Each is None where the source leaves the choice to the backend.
    """

    hlo: str | None = None
    """This is XLA's own text for the layer, if it came from XLA, which knows it only by that text.
    """

    includes_padding = False
    """This is true if x was enlarged to hold padding that a layer cannot express."""

    def __init__(
        self,
        *operands: Any,
        compute_type: DTypeLike | None = None,
        math: Math | None = None,
        algorithm: Algorithm | None = None,
        workspace_limit: int | None = None,
        **geometry: Any,
    ) -> None:
        super().__init__(*operands, **geometry)
        self.compute_type = None if compute_type is None else np.dtype(compute_type)
        self.math = math
        self.algorithm = algorithm
        self.workspace_limit = workspace_limit


def benchmark_name(direction: str, label: str) -> str:
    """Return a layer's name in the manner of nvidia_libs_test, such as `conv_FWD_label`."""
    return f"conv_{DIRECTION_NAMES[direction]}_{label}"


def describe(layer: tb.ops.ConvolutionLayer) -> str:
    """Return a label for a layer that has none, made of its geometry, dtype and layout."""
    layout = layer.layout_of(layer.x) or "strided"
    return f"{describe_geometry(layer)}_{layer.x.dtype.name}_{layout.upper()}"


def describe_geometry(layer: tb.ops.ConvolutionLayer, abbreviate: bool = True) -> str:
    """Return a layer's shapes, and each setting that is not the default.

    With `abbreviate`, a setting that is the same along all axes is written once: `pad1`.
    """
    parts = [format_shape(layer.x.shape), format_shape(layer.w.shape)]
    for name, values, default in [
        ("pad", layer.padding, 0),
        ("stride", layer.stride, 1),
        ("dilation", layer.dilation, 1),
        ("groups", (layer.groups,), 1),
    ]:
        if set(values) != {default}:
            is_uniform = len(set(values)) == 1
            parts.append(name + format_shape(values[:1] if abbreviate and is_uniform else values))
    return "_".join(parts)

"""This module writes a layer as XLA's `custom-call`, which is how a denylist names it."""

from collections.abc import Sequence

import tensorbench as tb
from tensorbench_shapes.entries import format_shape
from tensorbench_shapes.layer import Layer

TYPES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "f64": "float64"}

TARGETS = {
    "forward": "__cudnn$convForward",
    "backward_data": "__cudnn$convBackwardInput",
    "backward_filter": "__cudnn$convBackwardFilter",
}

ROLES = {"forward": "yxw", "backward_data": "xyw", "backward_filter": "wxy"}
"""For each direction, these letters name the result and then the two operands."""


def hlo_of(layer: tb.ops.ConvolutionLayer) -> str:
    """Return XLA's line for a layer, which leaves out alpha and beta.

    This raises Unsupported if the layer's strides leave gaps, which HLO cannot express.
    """
    if isinstance(layer, Layer) and layer.hlo:
        return layer.hlo
    window = {
        "size": layer.w.shape[2:],
        "stride": layer.stride,
        "pad": [f"{pad}_{pad}" for pad in layer.padding],
        "rhs_dilate": layer.dilation,
        "rhs_reversal": [int(layer.flipped)] * len(layer.padding),
    }
    defaults = {"stride": {1}, "pad": {"0_0"}, "rhs_dilate": {1}, "rhs_reversal": {0}}
    fields = [
        f"{key}={format_shape(values)}"
        for key, values in window.items()
        if set(values) != defaults.get(key)
    ]
    orders = {role: _slowest_first(getattr(layer, role)) for role in "xwy"}
    shapes = [_shape(getattr(layer, role), orders[role]) for role in ROLES[layer.direction]]
    x, w, y = (
        "".join(("oi012" if role == "w" else "bf012")[axis] for axis in order)
        for role, order in orders.items()
    )
    return custom_call(layer, shapes, " ".join(fields), f"{x}_{w}->{y}")


def custom_call(
    layer: tb.ops.ConvolutionLayer,
    shapes: Sequence[str],
    window: str,
    labels: str,
    precision: str = "",
) -> str:
    """Join these parts as XLA prints them, with no names and an empty scratch buffer."""
    parts = [
        f"({shapes[0]}, u8[0]{{0}}) custom-call({shapes[1]}, {shapes[2]})",
        f"window={{{window}}}",
        f"dim_labels={labels}",
        *([f"feature_group_count={layer.groups}"] if layer.groups > 1 else []),
        *([f"operand_precision={precision}"] if precision else []),
        f'custom_call_target="{TARGETS[layer.direction]}"',
    ]
    return ", ".join(parts)


def _slowest_first(tensor: tb.Tensor) -> list[int]:
    if tensor.span != tensor.size:
        raise tb.Unsupported(f"HLO cannot express the strides {tensor.strides}")
    axes = list(range(len(tensor.shape)))
    if layout := Layer.layout_of(tensor):
        return axes if layout == "nchw" else [0, *axes[2:], 1]
    return sorted(axes, key=tensor.element_strides.__getitem__, reverse=True)


def _shape(tensor: tb.Tensor, order: Sequence[int]) -> str:
    """Return a shape as XLA's autotuner spells it, with the sizes in their order in memory."""
    name = next(name for name, dtype in TYPES.items() if dtype == tensor.dtype.name)
    sizes = ",".join(str(tensor.shape[axis]) for axis in order)
    return f"{name}[{sizes}]{{{','.join(map(str, reversed(range(len(order)))))}}}"

"""This module writes a layer as the text of a tests file, so that a failure can be run again."""

import json

import tensorbench as tb
from tensorbench_shapes.configs.schema import DATA_TYPES, ENUMS
from tensorbench_shapes.layer import DIRECTION_NAMES, Algorithm, Layer

TYPE_NAMES = {dtype: name for name, dtype in DATA_TYPES.items()}


def config_text(layer: tb.ops.ConvolutionLayer, label: str) -> str:
    """Return a `convolution_test` that runs the layer's algorithm, or all if it names none."""
    configured = layer if isinstance(layer, Layer) else None
    algorithm = configured.algorithm if configured and configured.algorithm is not None else "all"
    lines = [
        f"label: {json.dumps(label, ensure_ascii=False)}",
        _block("input", _tensor(layer.x)),
        _block("filter", _tensor(layer.w)),
        _block("output", _tensor(layer.y)),
        _block("convolution", _convolution(layer)),
        _algorithm(DIRECTION_NAMES[layer.direction], algorithm),
    ]
    if (layer.alpha, layer.beta) != (1, 0):
        lines.append(f"one_minus_alpha: {1 - layer.alpha:.15g} beta: {layer.beta:.15g}")
    if configured and configured.workspace_limit is not None:
        lines.append(f"workspace_limit: {configured.workspace_limit}")
    reference = "\n".join(f"    {line}" for line in lines)
    values = layer.x.distribution
    bounds = f"values_lower_bound: {values.low} values_upper_bound: {values.high}"
    return f"convolution_test {{\n  reference {{\n{reference}\n  }}\n  {bounds}\n}}\n"


def _tensor(tensor: tb.Tensor) -> dict[str, object]:
    layout = Layer.layout_of(tensor)
    return {
        "dimension": list(tensor.shape),
        "data_type": TYPE_NAMES[tensor.dtype.name],
        "format": layout and f"TENSOR_{layout.upper()}",
        "stride": None if layout else list(tensor.element_strides),
    }


def _convolution(layer: tb.ops.ConvolutionLayer) -> dict[str, object]:
    fields: dict[str, object] = {
        "pad": list(layer.padding),
        "filter_stride": list(layer.stride),
        "dilation": list(layer.dilation),
        "group_count": layer.groups,
        "mode": "CONVOLUTION" if layer.flipped else "CROSS_CORRELATION",
    }
    if isinstance(layer, Layer):
        if layer.compute_type is not None:
            fields["compute_mode"] = TYPE_NAMES[layer.compute_type.name]
        fields["math_type"] = layer.math and f"{layer.math.upper()}_MATH"
    return fields


def _algorithm(direction: str, algorithm: Algorithm) -> str:
    if isinstance(algorithm, int):
        return f"{direction.lower()}_algo: {ENUMS[direction][algorithm]}"
    return f"{'all_algos' if algorithm == 'all' else 'find_algo'}: CONVOLUTION_{direction}"


def _block(name: str, fields: dict[str, object]) -> str:
    given = " ".join(f"{key}: {value}" for key, value in fields.items() if value is not None)
    return f"{name} {{ {given} }}"

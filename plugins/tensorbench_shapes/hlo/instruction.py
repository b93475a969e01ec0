"""This module reads XLA's instruction for one convolution."""

import math
import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import tensorbench as tb
from tensorbench_shapes.hlo.window import Axis, Geometry, parse_window
from tensorbench_shapes.hlo.writer import ROLES, TARGETS, TYPES, custom_call
from tensorbench_shapes.inputs import parse_integer
from tensorbench_shapes.layer import Layer

FUSED_TARGET = "__cudnn$convBiasActivationForward"

MAX_CHARACTERS = 2**20
"""This limits one instruction, such as a denylist's. A real one has at most a few thousand."""

# No part of these patterns runs past the start of another match, so a search takes linear time.
SHAPE = re.compile(r"\b([a-z]\w*+)\[([\d, ]*+)\](?:\{([\d, ]*+)[^{}]*+\})?")
END_OF_OPERANDS = re.compile(r"\), ?(?=\w++=)")
CALL = re.compile(r"(?<![\w.%/-])(custom-call|convolution)\(")

EXPECTED = (
    "expected `(result, scratch) custom-call(operands), window=...` "
    "or `result convolution(operands), window=...`"
)


class Instruction(NamedTuple):
    """An instruction is a `convolution` or a `custom-call`, split into its parts."""

    opcode: str
    shapes: list[re.Match[str]]
    """These are the shapes of the result and of the two operands."""

    attributes: str

    def attribute(self, name: str, pattern: str, default: str | None = None) -> str:
        """Return the first group of `pattern` in an attribute, or else the default, if any."""
        if found := re.search(rf"(?:^|, ?){name}={pattern}", self.attributes):
            return found[1]
        if default is None:
            raise ValueError(f"it has no valid {name}")
        return default

    def group_count(self, of: str) -> int:
        return parse_integer(self.attribute(f"{of}_group_count", r"(\d+)", "1"))

    @property
    def window(self) -> str:
        return self.attribute("window", r"\{([^{}]*+)\}")

    @property
    def labels(self) -> str:
        return self.attribute("dim_labels", r"([^\W_]++_[^\W_]++->\w+)")

    def tensors(self, roles: str) -> dict[str, tb.Tensor]:
        """Return the tensors by their roles, x, w or y, with their axes in a layer's order.

        `roles` has a letter for each of `shapes`.
        """
        labels_of = dict(zip("xwy", re.split("_|->", self.labels), strict=False))
        return {
            role: _tensor(shape, labels_of[role], "oi" if role == "w" else "bf")
            for role, shape in zip(roles, self.shapes, strict=True)
        }


def parse_hlo(line: str, reversed_filter: bool = False) -> Layer:
    """Return the layer that an instruction computes.

    `reversed_filter` says that a `reverse` made the second operand. This raises ValueError if the
    line is malformed, and Unsupported if it is valid but no plain layer.
    """
    instruction = _instruction(line)
    if instruction.opcode == "custom-call":
        return _cudnn_call(instruction)
    return _convolution(instruction, reversed_filter)


def _instruction(line: str) -> Instruction:
    if len(line) > MAX_CHARACTERS:
        raise ValueError(f"it is longer than {MAX_CHARACTERS} characters")
    parts = CALL.split(" ".join(line.replace('\\"', '"').split()), maxsplit=1)
    if len(parts) == 1:
        raise ValueError(EXPECTED)
    head, opcode, tail = parts
    end, result = END_OF_OPERANDS.search(tail), _result(head)
    if end is None or result is None:
        raise ValueError(EXPECTED)
    operands, attributes = tail[: end.start()], tail[end.end() :]
    shapes = [result, *islice(SHAPE.finditer(operands), 2)]
    if len(shapes) < 3:
        raise ValueError(
            "its operands have no shapes: give the whole module, "
            "or write each before its name, as f16[8,3,9,9]"
        )
    return Instruction(opcode, shapes, attributes)


def _cudnn_call(call: Instruction) -> Layer:
    """Return the layer of a `custom-call`, which has the forward window in every direction."""
    direction = _direction(call.attribute("custom_call_target", r'"([^"]*+)"'))
    x, w, y = map(call.tensors(ROLES[direction]).__getitem__, "xwy")
    if call.group_count("batch") != 1:
        raise tb.Unsupported("tensorbench does not run a batch_group_count")
    window = parse_window(call.window, w.shape[2:])
    if not all(axis.is_even for axis in window):
        raise tb.Unsupported("tensorbench does not run uneven or negative padding")
    scale = re.search(r'conv_result_scale"?: ?([-+.\de]+)', call.attributes)
    padding, stride, dilation = zip(*(axis.geometry("forward") for axis in window), strict=True)
    layer = Layer(
        x,
        w,
        direction,
        y=y,
        padding=padding,
        stride=stride,
        dilation=dilation,
        groups=call.group_count("feature"),
        flipped=window[0].rhs_reversal,
        alpha=float(scale[1]) if scale else 1.0,
    )
    precision = call.attribute("operand_precision", r"(\{[\w,]*+\})", "")
    shapes = [shape[0] for shape in call.shapes]
    layer.hlo = custom_call(layer, shapes, call.window, call.labels, precision)
    return layer


def _convolution(instruction: Instruction, reversed_filter: bool) -> Layer:
    """Return the layer and direction that a `convolution` amounts to.

    Only a forward layer keeps a flipped filter.
    """
    result, lhs, rhs = instruction.tensors("yxw").values()
    window = parse_window(instruction.window, rhs.shape[2:])
    sizes = tuple(map(Axis.result_size, window, lhs.shape[2:]))
    if sizes != result.shape[2:]:
        raise ValueError(f"its window gives the sizes {sizes}, not {result.shape[2:]}")
    groups, batch_groups = instruction.group_count("feature"), instruction.group_count("batch")
    if min(groups, batch_groups) != 1:
        raise ValueError("one group count must be 1, and the other at least 1")

    strided = any(axis.stride > 1 for axis in window)
    if groups == 1 and _is_filter_gradient(instruction):
        direction, groups = "backward_filter", batch_groups
        x, w, y = _swapped(lhs), _swapped(result), _swapped(rhs)
    elif (reversed_filter and not strided) or any(axis.lhs_dilate > 1 for axis in window):
        direction = "backward_data"
        channels, filters_of_group, *filter_shape = rhs.shape
        x, y = result, lhs
        w = _resized(_swapped(rhs), [filters_of_group * groups, channels // groups, *filter_shape])
    else:
        direction = "forward"
        x, w, y = lhs, rhs, result

    image, geometry = _padded(x, w, y, [axis.geometry(direction) for axis in window])
    padding, stride, dilation = zip(*geometry, strict=True)
    layer = Layer(
        image,
        w,
        direction,
        y=y,
        padding=padding,
        stride=stride,
        dilation=dilation,
        groups=groups,
        flipped=direction == "forward" and window[0].rhs_reversal,
    )
    layer.includes_padding = image.shape != x.shape
    return layer


def _is_filter_gradient(instruction: Instruction) -> bool:
    """Return whether it sums over the batch, which then changes places with the features."""
    lhs_labels = instruction.labels.partition("_")[0]
    return instruction.group_count("batch") > 1 or lhs_labels.index("f") < lhs_labels.index("b")


def _padded(
    x: tb.Tensor, w: tb.Tensor, y: tb.Tensor, geometry: list[Geometry]
) -> tuple[tb.Tensor, list[Geometry]]:
    """Return x and the geometry with all uneven padding made part of x.

    A layer can only pad both ends of an axis alike.
    """
    shape, even = list(x.shape), []
    for axis, one in enumerate(geometry, 2):
        if one.fits(x.shape[axis], w.shape[axis], y.shape[axis]):
            even.append(one)
        else:
            shape[axis] = one.extent(w.shape[axis], y.shape[axis])
            even.append(one._replace(padding=0))
    return _resized(x, shape), even


def _result(head: str) -> re.Match[str] | None:
    """Return the result's shape: the first of the last tuple, or else the last one.

    An earlier match may be only a log's prefix that resembles a shape.
    """
    shapes = list(SHAPE.finditer(head))
    if head.rstrip().endswith(")"):
        shapes = [shape for shape in shapes if head.endswith(("(", "( "), 0, shape.start())]
    return shapes[-1] if shapes else None


def _direction(target: str) -> str:
    for direction, known in TARGETS.items():
        if target == known:
            return direction
    if target == FUSED_TARGET:
        raise tb.Unsupported(
            f"it is fused with a bias; the target {TARGETS['forward']} runs the convolution alone"
        )
    raise tb.Unsupported(f"the target {target} is not one of {', '.join(TARGETS.values())}")


def _tensor(shape: re.Match[str], labels: str, leading: str) -> tb.Tensor:
    """Return a shape as a tensor whose axes are the two `leading` labels, then the spatial ones."""
    sizes, fastest_first = (
        [*map(parse_integer, re.findall(r"\d+", part or ""))] for part in shape.group(2, 3)
    )
    if shape[1] not in TYPES:
        raise tb.Unsupported(f"tensorbench does not run the type {shape[1]}")
    if len(sizes) == len(labels) and not 3 <= len(sizes) <= 5:
        raise tb.Unsupported("tensorbench runs convolutions along one to three axes")
    axes = list(range(len(sizes)))
    fastest_first = fastest_first or axes[::-1]
    if sorted(fastest_first) != axes:
        raise ValueError(f"the layout of {shape[0]} must list each dimension once")
    wanted = leading + "012"[: len(sizes) - 2]
    if sorted(labels) != sorted(wanted) or len(labels) != len(sizes):
        raise ValueError(f"the labels {labels} do not fit {shape[0]}")
    order = [labels.index(label) for label in wanted]
    in_order = [sizes[axis] for axis in order]
    strides = _packed(in_order, [order.index(axis) for axis in fastest_first])
    return tb.Tensor(in_order, TYPES[shape[1]], strides=strides)


def _swapped(tensor: tb.Tensor) -> tb.Tensor:
    """Return the same memory with its first two axes exchanged."""
    shape, strides = ((b, a, *rest) for a, b, *rest in (tensor.shape, tensor.element_strides))
    return tb.Tensor(shape, tensor.dtype, strides=strides)


def _resized(tensor: tb.Tensor, shape: Sequence[int]) -> tb.Tensor:
    """Return a packed tensor of the new shape, whose axes keep their order in memory."""
    strides = tensor.element_strides
    fastest_first = sorted(range(len(shape)), key=lambda axis: (strides[axis], tensor.shape[axis]))
    return tb.Tensor(shape, tensor.dtype, strides=_packed(shape, fastest_first))


def _packed(shape: Sequence[int], fastest_first: list[int]) -> list[int]:
    """Return the strides of a tensor without gaps whose axes lie in this order."""
    sizes = [shape[axis] for axis in fastest_first]
    return [math.prod(sizes[: fastest_first.index(axis)]) for axis in range(len(shape))]

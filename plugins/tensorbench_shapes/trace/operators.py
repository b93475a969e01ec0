"""This module turns calls of PyTorch's operators into problems.

`linear` and `matmul` are read from the products that they call. Calls that get the same label are
one problem.
"""

import math
import re
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import tensorbench as tb
from tensorbench_shapes.dtypes import QUANTIZED
from tensorbench_shapes.entries import Entry, format_shape
from tensorbench_shapes.layer import describe_geometry
from tensorbench_shapes.trace.call import Call, Clues, Operand
from tensorbench_shapes.trace.events import Arguments

SCALAR_TYPES = {3: "int32", 5: "float16", 6: "float32", 7: "float64", 15: "bfloat16"}
"""A trace writes a dtype argument as its number in PyTorch's `ScalarType`."""

NO_BIAS = "without the bias"
NO_MASK = "without the mask"
OTHER_RESULT = "with another type of result"
OTHER_STRIDES = "on contiguous operands"
ASSUMED_STRIDES = "with assumed strides"


def entries_of(operator: str, arguments: Arguments, clues: Clues) -> list[Entry]:
    """Return the problems of one call. A call that cannot run gives a skip that says why."""
    try:
        call = Call.decode(arguments, clues)
        assumed = () if call.strides else (ASSUMED_STRIDES,)
        entries = READERS[operator](call)
        return [entry._replace(differences=(*entry.differences, *assumed)) for entry in entries]
    except tb.Unsupported as error:
        reason = error
    except (ValueError, IndexError, OverflowError) as error:
        reason = tb.Unsupported(f"cannot read its arguments: {error}")
    dims, types = (bytes(raw).decode(errors="replace") for raw in (arguments.dims, arguments.types))
    shapes = [
        format_shape(re.findall(r"\d+", shape)) for shape in re.findall(r"\[[\d,\s]+\]", dims)
    ]
    first_type = [name for name in re.findall(r"(\w+)\"", types) if "Scalar" not in name][:1]
    label = "_".join([operator.removeprefix("aten::").strip("_"), *shapes[:3], *first_type])
    return [Entry(label, reason)]


def _product(
    call: Call, first: int, differences: tuple[str, ...], result: float | None
) -> list[Entry]:
    """Read a product whose left operand is at position `first`, and whose right may be a vector.

    `result` is the number of its result's type, if the call names one.
    """
    if call.is_sparse(first) or call.is_sparse(first + 1):
        raise tb.Unsupported("an operand is sparse, and a trace does not say where its values are")
    left, right = call.tensor(first), call.tensor(first + 1)
    if not (_is_packed_matrix(left) and _is_packed_matrix(right)):
        differences += (OTHER_STRIDES,)
    if len(right.shape) == 1:
        right = Operand((*right.shape, 1), right.dtype, ())
    (*batch, m, k), (*right_batch, right_k, n) = left.shape, right.shape
    if (batch, k) != (right_batch, right_k):
        raise ValueError(f"{left.shape} and {right.shape} cannot be multiplied")
    dtype = _one_dtype(left, right)
    letters = "".join("T" if operand.transposed else "N" for operand in (left, right))
    sizes = f"m{m}_n{n}_k{k}"
    problem: tb.Problem
    if batch:
        problem = tb.ops.BatchedContraction(
            batch, m, k, n, dtype, a_t=left.transposed, b_t=right.transposed
        )
        label = f"batchedContraction_b{problem.batch}_{sizes}_{letters}_{dtype}"
    else:
        # A layer's weight reaches `mm` transposed, and that is how `linear` takes it.
        w_t = not right.transposed and min(k, n) > 1
        problem = tb.ops.Linear(m, k, n, dtype, x_t=left.transposed, w_t=w_t)
        label = f"linear_{sizes}{'_xT' * left.transposed}{'_wT' * w_t}_{dtype}"
    if result is not None and SCALAR_TYPES.get(int(result)) != QUANTIZED.get(dtype, dtype):
        differences += (OTHER_RESULT,)
    return [Entry(label, problem, differences=differences)]


def _is_packed_matrix(operand: Operand) -> bool:
    order = list(range(len(operand.shape)))
    if len(order) > 1 and operand.transposed:
        order[-2:] = order[-1], order[-2]
    return operand.is_packed(order)


def _plain_product(call: Call) -> list[Entry]:
    """Read `mm(a, b, [out_dtype])` or one of its like."""
    return _product(call, 0, (), result=next(iter(call.scalars()), None))


def _product_with_bias(call: Call) -> list[Entry]:
    """Read `addmm(bias, a, b, [out_dtype], beta, alpha)` or one of its like."""
    *result, beta, _ = call.scalars() or (1, 1)
    return _product(call, 1, (NO_BIAS,) if beta else (), result=next(iter(result), None))


def _product_with_activation(call: Call) -> list[Entry]:
    return _product(call, 1, (NO_BIAS, "without the activation"), result=None)


def _scaled_product(call: Call) -> list[Entry]:
    """Read `_scaled_mm(a, b, scale_a, scale_b, bias, scale_result, [out_dtype], fast)`."""
    differences = ("without the scales", *[NO_BIAS] * call.has_tensor(4))
    return _product(call, 0, differences, result=next(iter(call.scalars()[:-1]), None))


def _convolution(call: Call) -> list[Entry]:
    x, w, transposed = call.tensor(0), call.tensor(1), call.number(6)
    geometry = _Geometry.of(call, len(x.shape) - 2, first=3)
    left_out = (NO_BIAS,) if call.has_tensor(2) else ()
    if not transposed:
        return [geometry.entry(x.shape, [x, w], "forward", left_out)]
    # A transposed convolution is the data gradient of the layer that undoes it.
    extra = _per_axis(call.numbers(7), len(x.shape) - 2)
    sizes = [
        (size - 1) * stride - 2 * pad + dilation * (filter_size - 1) + more + 1
        for size, filter_size, more, stride, pad, dilation in zip(
            x.shape[2:], w.shape[2:], extra, *geometry[:3], strict=True
        )
    ]
    output = (x.shape[0], w.shape[1] * geometry.groups, *sizes)
    return [geometry.entry(output, [x, w], "backward_data", left_out)]


def _convolution_backward(call: Call) -> list[Entry]:
    dy, x, w, transposed = call.tensor(0), call.tensor(1), call.tensor(2), call.number(7)
    geometry = _Geometry.of(call, len(x.shape) - 2, first=4)
    for_input, for_weight, for_bias = map(bool, call.numbers(10))
    of_input = "forward" if transposed else "backward_data"
    directions = [of_input] * for_input + ["backward_filter"] * for_weight
    left_out = (NO_BIAS,) if for_bias else ()
    image = dy.shape if transposed else x.shape
    return [geometry.entry(image, [x, w, dy], direction, left_out) for direction in directions]


class _Geometry(NamedTuple):
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int

    @classmethod
    def of(cls, call: Call, axes: int, first: int) -> "_Geometry":
        """Read the geometry of a call whose stride is at position `first`."""
        stride, padding, dilation = (_per_axis(call.numbers(first + i), axes) for i in range(3))
        return cls(stride, padding, dilation, int(call.number(first + 5)))

    def entry(
        self,
        image: tuple[int, ...],
        operands: list[Operand],
        direction: str,
        differences: tuple[str, ...],
    ) -> Entry:
        """Return one direction of a layer. The operands start with its input and its filter."""
        x, w, *_ = operands
        # PyTorch runs the whole layer with channels last if either operand has them so.
        layout = "nhwc" if len(image) > 3 and (x.channels_last or w.channels_last) else "nchw"
        order = [0, *range(2, len(image)), 1] if layout == "nhwc" else None
        # Of two operands, one has no strides if it is in oneDNN's own layout.
        if not all(one.is_packed(order) for one in operands) or bool(x.strides) != bool(w.strides):
            differences += (OTHER_STRIDES,)
        dtype = _one_dtype(x, w)
        layer = tb.ops.ConvolutionLayer(
            image, w.shape, direction, dtype=dtype, layout=layout, **self._asdict()
        )
        geometry = describe_geometry(layer, abbreviate=False)
        parts = "conv", direction, geometry, dtype, layout.upper()
        return Entry("_".join(parts), layer, differences=differences)


def _softmax(call: Call) -> list[Entry]:
    x, axis = call.tensor(0), int(call.number(1))
    columns, after = x.shape[axis], x.shape[axis % len(x.shape) + 1 :]
    if math.prod(after) > 1:
        raise tb.Unsupported("tensorbench runs a softmax only along the last axis")
    differences = (OTHER_RESULT,) if call.number(2) else ()
    return [_of_rows(tb.ops.Softmax, x, columns, differences)]


def _layer_norm(call: Call) -> list[Entry]:
    affine = call.has_tensor(2) and call.has_tensor(3)
    differences = () if affine else ("with both a weight and a bias",)
    return [_of_rows(tb.ops.LayerNorm, call.tensor(0), _normalized(call), differences)]


def _rms_norm(call: Call) -> list[Entry]:
    x, columns = call.tensor(0), _normalized(call)
    if call.clues.squared > math.prod(x.shape):
        x = Operand((call.clues.squared,), x.dtype, ())
    differences = ("with a residual added", *["with a weight"] * (not call.has_tensor(2)))
    return [_of_rows(tb.ops.AddRmsNorm, x, columns, differences)]


def _normalized(call: Call) -> int:
    """Return how many elements a norm takes together. Even an old trace has its weight."""
    return math.prod(call.tensor(2).shape if call.has_tensor(2) else call.numbers(1))


def _of_rows(
    operation: Callable[..., tb.Problem], x: Operand, columns: int, differences: tuple[str, ...]
) -> Entry:
    """Return an operation on x, seen as a matrix whose rows have this many columns."""
    if columns < 1 or math.prod(x.shape) % columns:
        raise ValueError(f"{x.shape} has no rows of {columns}")
    matrix = math.prod(x.shape) // columns, columns
    problem = operation(matrix, x.dtype)
    if not x.is_packed():
        differences += (OTHER_STRIDES,)
    return Entry(
        f"{problem.name}_{format_shape(matrix)}_{x.dtype}", problem, differences=differences
    )


def _attention(
    call: Call, dropout: int, mask: int | None = None, causal_from_end: bool = False
) -> list[Entry]:
    """Read an attention, given the positions of its dropout and its mask.

    `is_causal` follows the dropout in every variant. With `causal_from_end`, it lets the last query
    see every key, which `tb.ops.Attention` does only if there are as many queries as keys.
    """
    q, k, v = map(call.tensor, range(3))
    causal, dtype = bool(call.number(dropout + 1)), _one_dtype(q, k, v)
    masked = mask is not None and call.has_tensor(mask)
    if causal and causal_from_end and q.shape[-2] != k.shape[-2]:
        causal, masked = False, True
    problem = tb.ops.Attention(q.shape, k.shape, dtype, causal=causal, value_size=v.shape[-1])
    applies = {
        NO_MASK: masked,
        "without dropout": call.number(dropout) > 0,
        OTHER_STRIDES: not all(operand.is_packed() for operand in (q, k, v)),
    }
    shapes = dict.fromkeys(format_shape(tensor.shape) for tensor in problem.inputs[1:])
    parts = "attention", format_shape(problem.inputs[0].shape), *shapes, *["causal"] * causal, dtype
    return [Entry("_".join(parts), problem, differences=tuple(filter(applies.get, applies)))]


def _one_dtype(*operands: Operand) -> str:
    first, *others = dict.fromkeys(operand.dtype for operand in operands)
    if others:
        raise tb.Unsupported(f"tensorbench does not run it on {first} with {others[0]}")
    return first


def _per_axis(values: tuple[int, ...], axes: int) -> tuple[int, ...]:
    return values * axes if len(values) == 1 else values


READERS: dict[str, Callable[[Call], list[Entry]]] = {
    "aten::mm": _plain_product,
    "aten::mv": _plain_product,
    "aten::bmm": _plain_product,
    "aten::_int_mm": _plain_product,
    "aten::_scaled_mm": _scaled_product,
    "aten::addmm": _product_with_bias,
    "aten::addmm_": _product_with_bias,
    "aten::addmv": _product_with_bias,
    "aten::addmv_": _product_with_bias,
    "aten::baddbmm": _product_with_bias,
    "aten::baddbmm_": _product_with_bias,
    "aten::_addmm_activation": _product_with_activation,
    "aten::convolution": _convolution,
    "aten::_convolution": _convolution,
    "aten::convolution_backward": _convolution_backward,
    "aten::_softmax": _softmax,
    "aten::native_layer_norm": _layer_norm,
    "aten::rms_norm": _rms_norm,
    "aten::_fused_rms_norm": _rms_norm,
    "aten::scaled_dot_product_attention": partial(_attention, dropout=4, mask=3),
    "aten::_scaled_dot_product_flash_attention": partial(
        _attention, dropout=3, causal_from_end=True
    ),
    "aten::_scaled_dot_product_flash_attention_for_cpu": partial(_attention, dropout=3, mask=5),
    "aten::_scaled_dot_product_efficient_attention": partial(_attention, dropout=5, mask=3),
    "aten::_scaled_dot_product_cudnn_attention": partial(_attention, dropout=5, mask=3),
}

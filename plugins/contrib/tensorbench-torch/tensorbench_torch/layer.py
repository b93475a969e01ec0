"""This module sets up a convolution layer and its gradients.

Of PyTorch's functions for them, only cuDNN's forward pass takes an `out`.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

import tensorbench as tb
from tensorbench_torch.choice import Run, fastest
from tensorbench_torch.placement import placed_in

Compute = Callable[[], Tensor]


def convolution_layer(
    layer: tb.ops.ConvolutionLayer, first: Tensor, second: Tensor, out: Tensor
) -> tb.Kernel:
    forms = _forms(layer, first, second, out)
    if not out.is_cuda:
        return fastest(forms)

    def declaring(*methods: str) -> tb.Kernel:
        return fastest({name: tb.Approximate(run, methods) for name, run in forms.items()})

    # Many of cuDNN's algorithms add up a gradient's parts in 16 bits, as ours admit too.
    in_halves = out.element_size() == 2 and layer.direction != "forward"
    usual = ["half-reduction"] if in_halves else []
    kernel = declaring(*usual)
    # PyTorch does not say whether cuDNN chose a transform. Only the error shows it.
    is_transform = math.isinf(tb.context().trial(kernel))
    return declaring(*usual, "fft", "winograd") if is_transform else kernel


def _forms(
    layer: tb.ops.ConvolutionLayer, first: Tensor, second: Tensor, out: Tensor
) -> dict[str, Run]:
    if not first.dtype == second.dtype == out.dtype:
        raise tb.Unsupported("PyTorch convolves only operands of one type")
    if out.is_cuda:
        tb.context().note("cuDNN", torch.backends.cudnn.version())
    x, w, y = {
        "forward": (first, second, out),
        "backward_data": (out, first, second),
        "backward_filter": (first, out, second),
    }[layer.direction]
    compute = _into_new_tensor(layer, x, w, y)
    if (layer.alpha, layer.beta) != (1, 0):
        return {"convolution, then scaled into out": _blended(layer, compute, out)}

    copied: dict[str, Run] = {"convolution, then a copy into out": lambda: out.copy_(compute())}
    if not out.is_cuda or layer.flipped or not _have_one_layout(x, w, y, compute(), out):
        return copied
    direct = {}
    if layer.direction == "forward" and x.ndim > 3:
        geometry = (layer.padding, layer.stride, layer.dilation, layer.groups)
        direct["cudnn_convolution"] = cudnn_forward(x, w, y, *geometry)
    # For groups, PyTorch may prefer a kernel of its own to cuDNN's.
    if (not direct or layer.groups > 1) and (placed := placed_in(out, compute)):
        direct["convolution, allocated in out"] = placed
    return direct | copied


def cudnn_forward(
    x: Tensor,
    w: Tensor,
    y: Tensor,
    padding: Sequence[int],
    stride: Sequence[int],
    dilation: Sequence[int],
    groups: int,
) -> Run:
    cudnn = torch.backends.cudnn
    switches = (cudnn.benchmark, cudnn.deterministic, cudnn.allow_tf32)
    forward = torch.ops.aten.cudnn_convolution.out
    return partial(forward, x, w, padding, stride, dilation, groups, *switches, out=y)


def _into_new_tensor(layer: tb.ops.ConvolutionLayer, x: Tensor, w: Tensor, y: Tensor) -> Compute:
    """Return the call that a module or autograd makes, which allocates its result.

    A gradient uses only the shape and the layout of the tensor that it is for.
    """
    spatial = tuple(range(2, x.ndim))
    transposed, output_padding = False, [0] * len(spatial)
    settings = (
        layer.stride,
        layer.padding,
        layer.dilation,
        transposed,
        output_padding,
        layer.groups,
    )
    backward = torch.ops.aten.convolution_backward.default

    def oriented(weight: Tensor) -> Tensor:
        return weight.flip(spatial) if layer.flipped else weight

    directions: dict[str, Compute] = {
        "forward": lambda: torch.convolution(x, oriented(w), None, *settings),
        "backward_data": lambda: backward(y, x, oriented(w), None, *settings, [True, False, False])[
            0
        ],
        "backward_filter": lambda: oriented(
            backward(y, x, w, None, *settings, [False, True, False])[1]
        ),
    }
    return directions[layer.direction]


def _blended(layer: tb.ops.ConvolutionLayer, compute: Compute, out: Tensor) -> Run:
    if not layer.reads_output:
        return lambda: torch.mul(compute(), layer.alpha, out=out)
    return lambda: out.mul_(layer.beta).add_(compute(), alpha=layer.alpha)


def _have_one_layout(*tensors: Tensor) -> bool:
    """Return whether all are packed in one layout.

    Otherwise PyTorch converts some of them, and its result may not be laid out as `out` is.
    """
    return all(t.is_contiguous() for t in tensors) or all(
        t.movedim(1, -1).is_contiguous() for t in tensors
    )

"""This module writes each operation for `torch.compile`, as a function that returns tensors.

Inductor fuses the steps and computes half precision in float32, so they are written plainly.
"""

import itertools
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import tensorbench as tb
from tensorbench import ops
from tensorbench_torch import models
from tensorbench_torch.choice import fastest
from tensorbench_torch.inductor import Function, compiled, returning

MAX_UNROLLED_TAPS = 32
"""A filter of up to this many weights is unrolled. With more, compiling takes too long."""


def copy(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    """Compile a copy, which also converts and broadcasts."""
    dtype, shape = out.dtype, out.shape
    order = torch.contiguous_format
    return compiled(lambda a: a.expand(shape).to(dtype, copy=True, memory_format=order), [a], [out])


def slicing(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> tb.Kernel:
    rows, half = len(a), len(a) // 2

    def join(a: Tensor, b: Tensor) -> Tensor:
        """Join the halves by padding them.

        `slice_scatter` reads all of `b`, and on the CPU `cat` fills a buffer of its own.
        """
        top = functional.pad(a[:half], (0, 0, 0, rows - half))
        bottom = functional.pad(b[half:], (0, 0, half, 0))
        return top.where(torch.arange(rows, device=a.device)[:, None] < half, bottom)

    return compiled(join, [a, b], [out])


def row_chip(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    return copy(problem, a[:, len(a) // 2], out)


def col_chip(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    return copy(problem, a[len(a) // 2], out)


def shuffling(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    return copy(problem, a.T, out)


def striding(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    return copy(problem, a[::2], out)


def padding(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    return compiled(lambda a: functional.pad(a, (0, 0, 2, 1)), [a], [out])


def random(problem: tb.Problem, out: Tensor) -> tb.Kernel:
    draw = partial(torch.rand, out.shape, dtype=out.dtype, device=out.device)
    # Inductor draws float32, which may round up to 1 in a narrower type.
    below_one = 1 - torch.finfo(out.dtype).eps / 2
    return compiled(lambda: draw().clamp(max=below_one), [], [out])


def coeff_wise(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> tb.Kernel:
    return compiled(lambda a, b: 3.14 * a + 2.7 * b, [a, b], [out])


def algebraic(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> tb.Kernel:
    return compiled(lambda a, b: a.rsqrt() + b.sqrt() * b * b, [a, b], [out])


def transcendental(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> tb.Kernel:
    return compiled(lambda a, b: a.exp() + b.log(), [a, b], [out])


def reduction(
    problem: ops.Reduction | ops.ColReduction | ops.FullReduction, a: Tensor, out: Tensor
) -> tb.Kernel:
    axis = problem.axis
    return returning(lambda a: a.sum(axis), [a])


def contraction(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> tb.Kernel:
    return product(problem, b, a, out)


def product(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> tb.Kernel:
    dtype = out.dtype
    wide = torch.promote_types(dtype, torch.float32)
    # Few CPUs multiply in half precision, and on the others converting is far faster.
    factor = dtype if out.is_cuda else wide

    def matmul(a: Tensor, b: Tensor) -> Tensor:
        return (a.to(factor) @ b.to(factor)).to(dtype)

    def multiply_and_sum(a: Tensor, b: Tensor) -> Tensor:
        return (a.to(wide).unsqueeze(-1) * b.to(wide).unsqueeze(-3)).sum(-2).to(dtype)

    # When it tunes, Inductor never leaves a product with a vector to the library.
    forms = {"matmul": returning(matmul, [a, b], tuned=False)}
    if 1 in out.shape[-2:]:
        forms["multiply and sum"] = returning(multiply_and_sum, [a, b])
    return fastest(forms)


def convolution(problem: tb.Problem, a: Tensor, w: Tensor, out: Tensor) -> tb.Kernel:
    (height, width), (ky, kx), dtype = out.shape, w.shape, out.dtype
    wide = torch.promote_types(dtype, torch.float32)
    taps = list(itertools.product(range(ky), range(kx)))

    def shifted(a: Tensor, w: Tensor) -> Any:
        return sum(a[y : y + height, x : x + width] * w[y, x] for y, x in taps)

    def windows(a: Tensor, w: Tensor) -> Any:
        """Reduce along the filter's long side, with the short side unrolled."""
        if ky > kx:
            terms = (a[:, x : x + width].unfold(0, ky, 1) * w[:, x] for x in range(kx))
        else:
            terms = (a[y : y + height].unfold(1, kx, 1) * w[y] for y in range(ky))
        return sum(terms, torch.zeros((), dtype=wide, device=a.device)).sum(-1)

    def widened(form: Function) -> Function:
        return lambda a, w: form(a.to(wide), w.to(wide)).to(dtype)

    if len(taps) <= MAX_UNROLLED_TAPS:
        return fastest({"a sum of shifted images": compiled(widened(shifted), [a, w], [out])})
    return fastest({"a sum over windows": returning(widened(windows), [a, w])})


def linear(problem: ops.Linear, x: Tensor, w: Tensor, out: Tensor) -> tb.Kernel:
    if x.itemsize > 1:
        return product(problem, x, w.T, out)
    raise tb.Unsupported("8-bit products are library calls, which the eager backend times")


def softmax(problem: ops.Softmax, x: Tensor, out: Tensor) -> tb.Kernel:
    return compiled(lambda x: x.softmax(1), [x], [out])


def layer_norm(
    problem: ops.LayerNorm, x: Tensor, weight: Tensor, bias: Tensor, out: Tensor
) -> tb.Kernel:
    eps = problem.eps

    def normalize(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return functional.layer_norm(x, weight.shape, weight, bias, eps)

    return compiled(normalize, [x, weight, bias], [out])


def add_rms_norm(
    problem: ops.AddRmsNorm, x: Tensor, residual: Tensor, weight: Tensor, out: Tensor, total: Tensor
) -> tb.Kernel:
    eps = problem.eps

    def normalize(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        total = x + residual
        return functional.rms_norm(total, weight.shape, weight, eps), total

    return compiled(normalize, [x, residual, weight], [out, total])


def swiglu(problem: ops.SwiGlu, gate: Tensor, up: Tensor, out: Tensor) -> tb.Kernel:
    return compiled(lambda gate, up: functional.silu(gate) * up, [gate, up], [out])


def attention(problem: ops.Attention, q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> tb.Kernel:
    return returning(models.attention_function(problem), [q, k, v])


def gather(problem: ops.Gather, table: Tensor, indices: Tensor, out: Tensor) -> tb.Kernel:
    return compiled(lambda table, indices: table.index_select(0, indices), [table, indices], [out])

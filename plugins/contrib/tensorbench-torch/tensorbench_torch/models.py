"""This module sets up a transformer's operations. One that has no `out=` returns its result."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import tensorbench as tb
from tensorbench import ops
from tensorbench_cuda import compute_capability
from tensorbench_torch.arithmetic import product
from tensorbench_torch.choice import Run, fastest

FLOAT8_CAPABILITY = (8, 9)


def linear(problem: ops.Linear, x: Tensor, w: Tensor, out: Tensor) -> Run:
    if x.is_cuda and x.itemsize == 1:
        return _quantized_on_gpu(problem, x, w, out)
    if x.dtype == torch.int8:
        # With strides of (1, 1), `_int_mm` writes nothing.
        return partial(torch._int_mm, x, w.T if problem.k > 1 else w.view(1, -1), out=out)
    return product(problem, x, w.T, out)


def _quantized_on_gpu(problem: ops.Linear, x: Tensor, w: Tensor, out: Tensor) -> Run:
    if problem.k % 16 or problem.n % 16 or problem.x_t or problem.w_t:
        raise tb.Unsupported("for 8 bits, PyTorch needs C order, and k and n in multiples of 16")
    if x.dtype == torch.int8:
        if problem.m <= 16:
            raise tb.Unsupported("for int8, PyTorch needs more than 16 rows")
        return partial(torch._int_mm, x, w.T, out=out)
    if compute_capability() < FLOAT8_CAPABILITY:
        raise tb.Unsupported("float8 needs a GPU of sm_89 or later")
    one = torch.ones((), device=x.device)
    return partial(torch._scaled_mm, x, w.T, one, one, out_dtype=out.dtype, out=out)


def softmax(problem: ops.Softmax, x: Tensor, out: Tensor) -> Run:
    return partial(torch.softmax, x, 1, out=out)


def layer_norm(
    problem: ops.LayerNorm, x: Tensor, weight: Tensor, bias: Tensor, out: Tensor
) -> tb.Kernel:
    return tb.Returning(partial(functional.layer_norm, x, weight.shape, weight, bias, problem.eps))


def add_rms_norm(
    problem: ops.AddRmsNorm, x: Tensor, residual: Tensor, weight: Tensor, out: Tensor, total: Tensor
) -> tb.Kernel:
    def with_rms_norm() -> tuple[Tensor, Tensor]:
        torch.add(x, residual, out=total)
        return functional.rms_norm(total, weight.shape, weight, problem.eps), total

    def with_vector_norm() -> None:
        torch.add(x, residual, out=total)
        squares = torch.linalg.vector_norm(total, dim=1, keepdim=True).square_()
        scale = squares.div_(problem.columns).add_(problem.eps).rsqrt_()
        torch.mul(total, scale, out=out).mul_(weight)

    if out.is_cuda or out.itemsize == 2:
        return tb.Returning(with_rms_norm)
    # On the CPU, `rms_norm` is not fused, and allocates at each step.
    return fastest({"rms_norm": tb.Returning(with_rms_norm), "vector_norm": with_vector_norm})


def swiglu(problem: ops.SwiGlu, gate: Tensor, up: Tensor, out: Tensor) -> Run:
    return lambda: torch.ops.aten.silu.out(gate, out=out).mul_(up)


def attention(problem: ops.Attention, q: Tensor, k: Tensor, v: Tensor, out: Tensor) -> tb.Kernel:
    return tb.Returning(partial(attention_function(problem), q, k, v))


def attention_function(problem: ops.Attention) -> Callable[..., Tensor]:
    grouped = problem.key_heads < problem.heads
    keywords = {"is_causal": problem.causal, "scale": problem.scale, "enable_gqa": grouped}
    return partial(functional.scaled_dot_product_attention, **keywords)


def gather(problem: ops.Gather, table: Tensor, indices: Tensor, out: Tensor) -> Run:
    return partial(torch.index_select, table, 0, indices, out=out)

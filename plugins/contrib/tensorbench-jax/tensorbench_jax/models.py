"""This module has the operations of a transformer, other than its products."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

import tensorbench as tb
from tensorbench import ops
from tensorbench_cuda import compute_capability
from tensorbench_jax.compiler import Compiler, widened

FLASH_CAPABILITY = (8, 0)
FLASH_SIZES = range(8, 129, 8)


def softmax(problem: ops.Softmax, jit: Compiler) -> tb.Kernel:
    return jit(widened(jax.nn.softmax))


def layer_norm(problem: ops.LayerNorm, jit: Compiler) -> tb.Kernel:
    def normalize(x: Array, weight: Array, bias: Array) -> Array:
        centred = x - x.mean(1, keepdims=True)
        return _over_rms(centred, problem.eps) * weight + bias

    return jit(widened(normalize))


def add_rms_norm(problem: ops.AddRmsNorm, jit: Compiler) -> tb.Kernel:
    def normalize(x: Array, residual: Array, weight: Array) -> tuple[Array, Array]:
        total = x + residual
        return _over_rms(total, problem.eps) * weight, total

    return jit(widened(normalize))


def _over_rms(x: Array, eps: float) -> Array:
    return x * lax.rsqrt((x * x).mean(1, keepdims=True) + eps)


def swiglu(problem: ops.SwiGlu, jit: Compiler) -> tb.Kernel:
    return jit(widened(lambda gate, up: jax.nn.silu(gate) * up))


def attention(problem: ops.Attention, jit: Compiler) -> tb.Kernel:
    def with_einsum(q: Array, k: Array, v: Array) -> Array:
        """Write attention out. `jax.nn`'s has another layout, and always a float32 softmax."""
        wide = tb.traits(problem.dtype).accumulator
        einsum = partial(jnp.einsum, precision="highest", preferred_element_type=wide)
        groups = q.reshape(problem.batch, problem.key_heads, -1, problem.queries, problem.size)
        scores = problem.scale * einsum("bhgqd,bhkd->bhgqk", groups, k)
        if problem.causal:
            scores = jnp.where(jnp.tri(problem.queries, problem.keys, dtype=bool), scores, -jnp.inf)
        weights = jax.nn.softmax(scores).astype(v.dtype)
        return einsum("bhgqk,bhkd->bhgqd", weights, v).reshape(problem.output.shape)

    def with_cudnn(q: Array, k: Array, v: Array) -> Array:
        operands = (array.swapaxes(1, 2) for array in (q, k, v))
        return jax.nn.dot_product_attention(
            *operands, scale=problem.scale, is_causal=problem.causal, implementation="cudnn"
        ).swapaxes(1, 2)

    forms = {"einsum": with_einsum if jit.on_gpu else widened(with_einsum)}
    if jit.on_gpu and _suits_cudnn(problem):
        forms["cuDNN"] = with_cudnn
    return jit.fastest(forms)


def _suits_cudnn(problem: ops.Attention) -> bool:
    sizes = problem.size == problem.value_size and problem.size in FLASH_SIZES
    return sizes and problem.dtype.itemsize == 2 and compute_capability() >= FLASH_CAPABILITY


def gather(problem: ops.Gather, jit: Compiler) -> tb.Kernel:
    return jit(lambda table, indices: table.at[indices].get(mode="promise_in_bounds"))

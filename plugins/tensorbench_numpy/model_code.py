"""A transformer's operations as plain array code, for NumPy or any module `xp` that imitates it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import tensorbench as tb
from tensorbench import ops
from tensorbench_numpy.array_code import Array, Run, with_upcast

SCORES_AT_ONCE = 2**24
"""Attention holds about this many scores, 64 MiB in float32, unless one key head has more."""


def linear(xp: Any, problem: ops.Linear, x: Array, w: Array, out: Array) -> Run:
    if tb.traits(out.dtype).is_float:
        return with_upcast(xp, lambda x, w, out: partial(xp.matmul, x, w.T, out=out), x, w, out)
    # BLAS has no integers, and float64 holds these sums exactly.
    wide_x, wide_w, product = (xp.empty(array.shape) for array in (x, w, out))

    def run() -> None:
        xp.copyto(wide_x, x)
        xp.copyto(wide_w, w)
        xp.matmul(wide_x, wide_w.T, out=product)
        xp.copyto(out, product, casting="unsafe")

    return run


def batched_contraction(xp: Any, problem: tb.Problem, a: Array, b: Array, out: Array) -> Run:
    return with_upcast(xp, lambda a, b, out: partial(xp.matmul, a, b, out=out), a, b, out)


def softmax(xp: Any, problem: ops.Softmax, x: Array, out: Array) -> Run:
    def set_up(x: Array, out: Array) -> Run:
        return partial(_softmax, xp, x, out)

    return with_upcast(xp, set_up, x, out)


def _softmax(xp: Any, x: Array, out: Array) -> None:
    xp.subtract(x, x.max(axis=-1, keepdims=True), out=out)
    xp.exp(out, out=out)
    out /= out.sum(axis=-1, keepdims=True)


def layer_norm(xp: Any, problem: ops.LayerNorm, *operands: Array) -> Run:
    def set_up(x: Array, weight: Array, bias: Array, out: Array) -> Run:
        squares = xp.empty_like(out)

        def run() -> None:
            xp.subtract(x, x.mean(axis=1, keepdims=True), out=out)
            _normalise(xp, out, weight, problem.eps, squares, out)
            xp.add(out, bias, out=out)

        return run

    return with_upcast(xp, set_up, *operands)


def add_rms_norm(
    xp: Any, problem: ops.AddRmsNorm, x: Array, residual: Array, weight: Array, *outputs: Array
) -> Run:
    out, total = outputs

    def set_up(total: Array, weight: Array, out: Array) -> Run:
        return partial(_normalise, xp, total, weight, problem.eps, out, out)

    normalise = with_upcast(xp, set_up, total, weight, out)

    def run() -> None:
        xp.add(x, residual, out=total)
        normalise()

    return run


def _normalise(xp: Any, x: Array, weight: Array, eps: float, squares: Array, out: Array) -> None:
    mean_square = xp.square(x, out=squares).mean(axis=1, keepdims=True)
    xp.multiply(x, 1 / xp.sqrt(mean_square + eps), out=out)
    out *= weight


def swiglu(xp: Any, problem: ops.SwiGlu, *operands: Array) -> Run:
    def set_up(gate: Array, up: Array, out: Array) -> Run:
        def run() -> None:
            xp.negative(gate, out=out)
            with np.errstate(over="ignore"):  # Dividing by infinity gives the right 0.
                xp.exp(out, out=out)
            xp.add(out, 1, out=out)
            xp.divide(gate, out, out=out)
            xp.multiply(out, up, out=out)

        return run

    return with_upcast(xp, set_up, *operands)


def attention(xp: Any, problem: ops.Attention, *operands: Array) -> Run:
    """Set up attention, with one product for the heads that share keys, and several at a time."""
    queries, keys = problem.queries, problem.keys
    groups, rows = problem.batch * problem.key_heads, problem.heads // problem.key_heads * queries
    step = min(groups, max(1, SCORES_AT_ONCE // (rows * keys)))

    def set_up(*operands: Array) -> Run:
        q, k, v, out = (array.reshape(groups, -1, array.shape[-1]) for array in operands)
        scratch = xp.empty((step, rows, keys), out.dtype)
        if problem.causal:
            hidden = xp.arange(keys) > xp.arange(queries)[:, None]
            mask = xp.where(hidden, -np.inf, 0).astype(out.dtype)

        def run() -> None:
            for first in range(0, groups, step):
                some, scores = slice(first, first + step), scratch[: groups - first]
                xp.matmul(q[some] * problem.scale, k[some].swapaxes(1, 2), out=scores)
                if problem.causal:
                    by_head = scores.reshape(-1, queries, keys)
                    by_head += mask
                _softmax(xp, scores, scores)
                xp.matmul(scores, v[some], out=out[some])

        return run

    return with_upcast(xp, set_up, *operands)


def gather(xp: Any, problem: ops.Gather, table: Array, indices: Array, out: Array) -> Run:
    # In its default mode, NumPy's `take` goes through a buffer. CuPy's has no modes.
    mode = {"mode": "clip"} if xp is np else {}
    return partial(table.take, indices, axis=0, out=out, **mode)


MODEL_OPERATIONS: dict[type[tb.Problem], Callable[..., Run]] = {
    ops.Linear: linear,
    ops.BatchedContraction: batched_contraction,
    ops.Softmax: softmax,
    ops.LayerNorm: layer_norm,
    ops.AddRmsNorm: add_rms_norm,
    ops.SwiGlu: swiglu,
    ops.Attention: attention,
    ops.Gather: gather,
}
"""This maps each class to `set_up(xp, problem, *inputs, *outputs)`, which returns a `Run`."""

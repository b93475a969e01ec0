"""This module has random numbers, elementwise functions, sums, and one image's convolution."""

from functools import partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

import tensorbench as tb
from tensorbench import ops
from tensorbench_jax.compiler import Compiler, Function, widened

MAX_UNROLLED_TAPS = 32
"""Up to this many weights are unrolled. With more, compiling takes long and the loop is slower."""


def random(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    def drawing(generator: str, key_words: int) -> Function:
        def draw(calls: Array) -> tuple[Array, Array]:
            key = jax.random.wrap_key_data(jnp.full(key_words, calls), impl=generator)
            return jax.random.uniform(key, problem.output.shape, problem.dtype), calls + 1

        return draw

    forms = {"threefry": drawing("threefry2x32", 2), "rbg": drawing("rbg", 4)}
    return jit.fastest(forms, state=[jnp.uint32(0)])


def coeff_wise(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    return jit(widened(lambda a, b: 3.14 * a + 2.7 * b))


def algebraic(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    def taking(inverse_root: Function) -> Function:
        return widened(lambda a, b: inverse_root(a) + jnp.sqrt(b) * b * b)

    # XLA's `rsqrt` can be far slower than a division, and it turns `1 / sqrt(a)` into one.
    return jit.fastest(
        {"rsqrt": taking(lax.rsqrt), "sqrt(a) / a": taking(lambda a: jnp.sqrt(a) / a)}
    )


def transcendental(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    return jit(widened(lambda a, b: jnp.exp(a) + jnp.log(b)))


def reduction(
    problem: ops.Reduction | ops.ColReduction | ops.FullReduction, jit: Compiler
) -> tb.Kernel:
    return jit(widened(lambda a: a.sum(problem.axis)))


def convolution(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    """Convolve by adding up shifted images.

    `lax.conv` is made for many channels. With one it is slower, and can exhaust the memory.
    """
    height, width = problem.output.shape

    def shifted(a: Array, w: Array) -> Any:
        taps = product(*map(range, w.shape))
        return sum(a[y : y + height, x : x + width] * w[y, x] for y, x in taps)

    def in_passes(a: Array, w: Array) -> Any:
        """Each pass adds the taps of one piece of the filter's long side."""
        axis = int(w.shape[1] > w.shape[0])
        length, side = w.shape[axis], w.shape[1 - axis]
        step = max(n for n in range(1, max(1, MAX_UNROLLED_TAPS // side) + 1) if length % n == 0)

        def add_piece(index: Array, total: Array) -> Any:
            piece = partial(lax.dynamic_slice_in_dim, start_index=index * step, axis=axis)
            image = piece(a, slice_size=total.shape[axis] + step - 1)
            return total + shifted(image, piece(w, slice_size=step))

        return lax.fori_loop(0, length // step, add_piece, jnp.zeros((height, width), a.dtype))

    return jit(widened(shifted if problem.inputs[1].size <= MAX_UNROLLED_TAPS else in_passes))

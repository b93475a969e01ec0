"""This module multiplies matrices by the fastest of XLA's algorithms that passes the check."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

import tensorbench as tb
from tensorbench import ops
from tensorbench_cuda import compute_capability
from tensorbench_jax.compiler import Compiler, Function

SPLIT_ALGORITHMS = ("BF16_BF16_F32_X6", "TF32_TF32_F32_X3")
"""Each of these makes a float32 product from several narrower ones, on tensor cores."""

SPLIT_CAPABILITY = (8, 0)


def contraction(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    return _product(problem, jit, lambda a, b: (b, a))


def linear(problem: ops.Linear, jit: Compiler) -> tb.Kernel:
    return _product(problem, jit, lambda x, w: (x, w.T))


def batched(problem: ops.BatchedContraction, jit: Compiler) -> tb.Kernel:
    return _product(problem, jit, lambda a, b: (a, b))


def _product(
    problem: tb.Problem, jit: Compiler, factors: Callable[[Array, Array], tuple[Array, Array]]
) -> tb.Kernel:
    # On a GPU the sum is in float32 whatever the result's type, and rounding it needs no pass.
    is_float = tb.traits(problem.dtype).is_float
    total = tb.traits(problem.dtype).accumulator if is_float and not jit.on_gpu else problem.dtype

    def by(algorithm: str) -> Function:
        precision = lax.Precision.HIGHEST if algorithm == "HIGHEST" else algorithm
        return lambda a, b: jnp.matmul(
            *factors(a, b), precision=precision, preferred_element_type=total
        )

    return jit.fastest({name: by(name) for name in _algorithms(problem, jit.on_gpu)})


def _algorithms(problem: tb.Problem, on_gpu: bool) -> list[str]:
    # With a vector for a factor, XLA makes a reduction, which only waits for memory.
    of_matrices = 1 not in problem.output.shape[-2:]
    if not (on_gpu and of_matrices and problem.dtype == "float32"):
        return ["HIGHEST"]
    if compute_capability() < SPLIT_CAPABILITY:
        return ["HIGHEST"]
    if tb.context().axes["math"] == "tf32":
        return ["TF32_TF32_F32"]
    return ["HIGHEST", *SPLIT_ALGORITHMS]

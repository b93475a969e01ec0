"""This module has the operations that move data."""

import jax.numpy as jnp

import tensorbench as tb
from tensorbench_jax.compiler import Compiler


def copy(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    """Compile a copy, which also converts and broadcasts."""
    return jit(lambda a: jnp.broadcast_to(a, problem.output.shape).copy())


def slicing(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    half = problem.output.shape[0] // 2
    return jit(lambda a, b: jnp.concatenate([a[:half], b[half:]]))


def row_chip(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    return jit(lambda a: a[:, len(a) // 2])


def col_chip(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    return jit(lambda a: a[len(a) // 2])


def shuffling(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    return jit(lambda a: a.T)


def striding(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    return jit(lambda a: a[::2])


def padding(problem: tb.Problem, jit: Compiler) -> tb.Kernel:
    return jit(lambda a: jnp.pad(a, ((2, 1), (0, 0))))

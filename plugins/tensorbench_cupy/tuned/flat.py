"""This module launches the kernels that treat their output as one flat run of elements."""

import numpy as np

from tensorbench_cuda import Array, Launch, multiprocessor_count
from tensorbench_cupy.tuned.program import Program, ceil_div, pack_length

THREADS = 256
"""This is the customary size of a block. Tuning found one pack for each thread the fastest."""

RANDOM_BLOCKS_PER_MULTIPROCESSOR = 4
"""The random kernel loops over its output with this many blocks. Tuning chose 4 over 8."""


def copy(kernel: str, out: Array, *arguments: Array | int) -> Launch:
    return _bind("copy.cu", kernel, pack_length(out.dtype), out, *arguments)


def combine(kernel: str, out: Array, a: Array, b: Array) -> Launch:
    return _bind("elementwise.cu", kernel, pack_length(out.dtype), out, a, b)


def cast(out: Array, a: Array) -> Launch:
    return _bind("cast.cu", "cast", min(pack_length(a.dtype), pack_length(out.dtype)), out, a)


def multiply_add(out: Array, a: Array, r: Array, steps: int) -> Launch:
    return _bind("multiply_add.cu", "multiply_add", pack_length(out.dtype), out, a, r, STEPS=steps)


def uniform(out: Array) -> Launch:
    import cupy

    needed = ceil_div(out.size, THREADS * pack_length(out.dtype))
    blocks = min(needed, RANDOM_BLOCKS_PER_MULTIPROCESSOR * multiprocessor_count())
    calls = cupy.zeros(blocks, np.uint64)
    program = Program("random.cu", out.dtype, THREADS=THREADS)
    return program.bind("uniform", (blocks,), THREADS, out, out.size, calls)


def _bind(
    file: str, kernel: str, width: int, out: Array, *arguments: Array | int, **constants: int
) -> Launch:
    program = Program(file, out.dtype, THREADS=THREADS, WIDTH=width, **constants)
    blocks = ceil_div(out.size, THREADS * width)
    return program.bind(kernel, (blocks,), THREADS, out, out.size, *arguments)

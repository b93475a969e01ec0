"""This module multiplies with cuBLAS, or with one of our kernels where that is faster."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

import tensorbench as tb
from tensorbench_cuda import Array, Launch, compute_capability, cublas_gemm
from tensorbench_cupy.tuned import quantized, split, thin
from tensorbench_cupy.tuned.operands import Product
from tensorbench_cupy.tuned.pieces import TILE
from tensorbench_cupy.tuned.program import HOPPER

MATH = ["strict", "tf32", "split"]

MAX_BATCH = 2**16 - 1
"""CUDA allows this many blocks along a grid's second and third axes, which hold the batch."""

MAX_SIDE = 2**30
"""The kernels number rows and columns with `int`."""

MIN_WIDE_SIDE = 192
"""The packed and the short kernel are tried if the output's shorter side fills their patch."""

MAX_STREAMING_SIDE = 1024
"""On Hopper, the streaming kernel is tried up to this shorter side. It is a judgement."""


def chosen_math(dtype: np.dtype[Any]) -> str:
    """Return the case's `math`, or skip the case if that does not suit the type or the GPU."""
    mode = str(tb.context().axes["math"])
    if mode not in MATH:
        raise tb.Unsupported(f"math is one of {', '.join(MATH)}, not {mode}")
    if mode != "strict" and dtype != "float32":
        raise tb.Unsupported(f"math={mode} is a way to multiply float32, not {dtype}")
    if mode == "split" and (capability := compute_capability()) < (8, 0):
        raise tb.Unsupported("math=split needs sm_80, and this GPU is sm_{}{}".format(*capability))
    return mode


def fastest_kernel(launches: Mapping[str, Launch]) -> Launch:
    """Return the fastest launch, and name it in the row's note."""
    context = tb.context()
    fastest = context.fastest(launches)
    context.note("kernel", fastest)
    return launches[fastest]


def multiply(out: Array, left: Array, right: Array) -> Launch:
    mode = chosen_math(left.dtype)
    if left.itemsize == 1:
        return quantized.linear(out, left, right.T)

    product = Product.of(out, left, right)
    stream = tb.context().stream
    launches = {"cuBLAS": cublas_gemm(out, right, left, stream=stream, tf32=mode == "tf32")}
    for name, set_up in own_kernels(product, may_split=mode == "split"):
        with suppress(tb.Unsupported):
            launches[name] = set_up(product)
    return fastest_kernel(launches)


def own_kernels(
    product: Product, may_split: bool
) -> Iterator[tuple[str, Callable[[Product], Launch]]]:
    """Yield the name and the set-up of each of our kernels that might beat cuBLAS here."""
    batch, m, n, k = product.sizes
    if batch > MAX_BATCH or max(m, n, k) > MAX_SIDE:
        return
    if k <= thin.MAX_SHORT_K:
        yield "short sums", thin.short_sums
    elif min(m, n) <= thin.MAX_VECTORS:
        yield "matrix-vector", thin.matrix_vector
    elif may_split:
        yield from _split_kernels(min(m, n), k)


def _split_kernels(side: int, k: int) -> Iterator[tuple[str, Callable[[Product], Launch]]]:
    on_hopper = compute_capability() == HOPPER
    if not on_hopper or side <= MAX_STREAMING_SIDE:
        yield "split", split.streaming
    if on_hopper and side >= MIN_WIDE_SIDE:
        yield ("short split", split.short) if k <= TILE else ("packed split", split.packed)

"""Contraction and convolution, where good NumPy code is particular to the CPU."""

from collections.abc import Callable
from functools import partial

import numpy as np

import tensorbench as tb
from tensorbench_numpy.array_code import Array, Run, with_upcast
from tensorbench_numpy.blas_threads import use_blas_threads

BAND_BYTES = 2**17
"""A band of the output is this large, so that it fits in L2 with its scratch and its input."""


def contraction(problem: tb.Problem, a: Array, b: Array, out: Array) -> Run:
    use_blas_threads(tb.context().threads)
    return with_upcast(np, lambda a, b, out: partial(np.matmul, b, a, out=out), a, b, out)


def on_blas_threads(set_up: Callable[..., Run], problem: tb.Problem, *operands: Array) -> Run:
    use_blas_threads(tb.context().threads)
    return set_up(np, problem, *operands)


def convolution(problem: tb.Problem, a: Array, w: Array, out: Array) -> Run:
    return with_upcast(np, _shift_and_add, a, w, out)


def _shift_and_add(a: Array, w: Array, out: Array) -> Run:
    """Set up one multiply and one add for each tap of the filter, a band of rows at a time."""
    height, width = out.shape
    band_rows = min(height, max(1, BAND_BYTES // out.strides[0]))
    scratch = np.empty((band_rows, width), out.dtype)
    later_taps = list(np.ndindex(w.shape))[1:]

    def run() -> None:
        for top in range(0, height, band_rows):
            band, image = out[top : top + band_rows], a[top:]
            rows = len(band)
            term = scratch[:rows]
            np.multiply(image[:rows, :width], w[0, 0], out=band)
            for y, x in later_taps:
                np.multiply(image[y : y + rows, x : x + width], w[y, x], out=term)
                np.add(band, term, out=band)

    return run

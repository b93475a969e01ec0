"""This module launches products of int8 and float8, at any size and in any layout."""

import numpy as np

import tensorbench as tb
from tensorbench_cuda import Array, Launch, cublas_quantized_linear
from tensorbench_cupy.tuned.program import ceil_div

MULTIPLE = 16
"""cuBLASLt's 8-bit kernels need C order, and k and n in multiples of this."""


def linear(out: Array, x: Array, w: Array) -> Launch:
    """Return a launch of `out = x @ w.T`.

    An operand that cuBLASLt cannot take goes through a padded copy, which is timed.
    """
    import cupy

    context = tb.context()
    m, (n, k) = len(x), (ceil_div(size, MULTIPLE) * MULTIPLE for size in w.shape)
    padded_x, padded_w, padded_out = _padded(x, (m, k)), _padded(w, (n, k)), _padded(out, (m, n))
    product = cublas_quantized_linear(padded_out, padded_x, padded_w, stream=context.stream)
    # They are copied as bytes, because CuPy has no kernels for float8.
    copies_in = [
        (padded.view(np.uint8)[: given.shape[0], : given.shape[1]], given.view(np.uint8))
        for padded, given in ((padded_x, x), (padded_w, w))
        if padded is not given
    ]
    if not copies_in:
        return product
    context.note("operands", "copied, to pad or transpose them")
    result = padded_out[:, : out.shape[1]]

    def launch() -> None:
        for to, source in copies_in:
            cupy.copyto(to, source)
        product()
        if padded_out is not out:
            cupy.copyto(out, result)

    return launch


def _padded(array: Array, shape: tuple[int, int]) -> Array:
    import cupy

    if array.shape == shape and array.flags.c_contiguous:
        return array
    return cupy.zeros(shape, f"u{array.itemsize}").view(array.dtype)

"""This module gives rates that no kernel can reach on a GPU.

A row above them is called wrong, so they are deliberately too high.
"""

from typing import Any

import numpy as np

FLOPS_PER_CYCLE = {7: 1024, 8: 2048, 9: 4096, 10: 8192, 11: 8192, 12: 8192}
"""This is what one multiprocessor's tensor cores do on dense 16-bit floats, by major compute
capability.
"""

FLOPS_PER_CYCLE_OF_OTHERS = 32768
"""An unknown GPU is allowed four times the highest known rate."""

SPEEDUP_BY_ITEMSIZE = {1: 4.0, 8: 0.25}
"""A byte may hold a 4-bit float. Doubles can be emulated by many products of 8-bit integers."""

HEADROOM = 4
"""This allows a factor of two for structured sparsity, and two for a clock that boosts."""

HOPPER = 9


def peak_rates(
    major: int, multiprocessors: int, clock_hz: float, dtype: np.dtype[Any]
) -> tuple[float, float]:
    """Return the limits on FLOP/s and on the bytes written in a second."""
    cycles = multiprocessors * clock_hz
    flops = FLOPS_PER_CYCLE.get(major, FLOPS_PER_CYCLE_OF_OTHERS) * HEADROOM
    # The width of a multiprocessor's port to the L2, which the L2 cannot fill for all at once.
    written = 64 if major <= HOPPER else 128
    return cycles * flops * SPEEDUP_BY_ITEMSIZE.get(dtype.itemsize, 1.0), cycles * written

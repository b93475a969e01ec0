"""Counts how much of the image and of the filter a convolution reads, along one axis.

Output `o` meets tap `t` at the input `o * step + t * dilation - pad`. The counts are in closed
form, because a layer is sized before anyone knows whether it fits in memory.
"""

import math


def inputs_read(size: int, taps: int, outputs: int, pad: int, step: int, dilation: int) -> int:
    """Count the inputs that are read at least once.

    The pairs of an output and a tap that read one input are evenly spaced, so all but the last have
    a successor. Subtracting those that have one counts each input once.
    """
    common = math.gcd(step, dilation)
    fewer_taps, fewer_outputs = step // common, dilation // common
    repeats = _pairs_inside(
        size,
        taps - fewer_taps,
        outputs - fewer_outputs,
        pad - fewer_taps * dilation,
        step,
        dilation,
    )
    return _pairs_inside(size, taps, outputs, pad, step, dilation) - repeats


def taps_read(size: int, taps: int, outputs: int, pad: int, step: int, dilation: int) -> int:
    """Count the taps that lie inside the image for at least one output.

    Those outputs are consecutive, so subtracting those that have a successor counts each tap once.
    """
    repeats = _pairs_inside(size - step, taps, outputs - 1, pad, step, dilation)
    return _pairs_inside(size, taps, outputs, pad, step, dilation) - repeats


def _pairs_inside(size: int, taps: int, outputs: int, pad: int, step: int, dilation: int) -> int:
    """Count the pairs of an output and a tap whose input lies inside the image."""
    if min(size, taps, outputs) < 1:
        return 0
    corners = [
        (1, 0),
        (-1, outputs * step),
        (-1, taps * dilation),
        (1, outputs * step + taps * dilation),
    ]
    return sum(
        sign * (_below(pad + size - at, step, dilation) - _below(pad - at, step, dilation))
        for sign, at in corners
    )


def _below(limit: int, a: int, b: int) -> int:
    """Count the pairs of whole numbers from 0 that have `i * a + j * b < limit`."""
    if limit < 1:
        return 0
    last_row, rest = divmod(limit - 1, a)
    count = rows = last_row + 1
    # Adds `(i * a + rest) // b` for every row, in as many steps as Euclid's algorithm takes.
    while rows:
        count += a // b * rows * (rows - 1) // 2 + rest // b * rows
        rows, rest = divmod(a % b * rows + rest % b, b)
        a, b = b, a % b
    return count

"""The one operation without a right answer. It is checked by its statistics."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from tensorbench.api import Array, ArrayModule, Pass, Problem, Tensor, WrongResult, traits

MIN_VALUES = 2048
"""The check draws at least this many values, which shows a mean that is off by about 0.04."""

SIGMAS = 6.5
"""An honest generator strays this many standard deviations about once in ten billion tries."""

VARIANCE = 1 / 12
"""This is the variance of a uniform value in [0, 1)."""

SPREAD_OF_SQUARES = math.sqrt(1 / 180)
"""This is the standard deviation of the square of such a value's distance from 1/2."""

MAX_REPEATED = 0.02
"""This share of values may repeat from one call to the next. In bfloat16, 0.4% do by chance."""


class Random(Problem):
    """Draws uniform values in [0, 1), new at each call."""

    name = "random"

    def __init__(self, n: int, dtype: DTypeLike = "float32") -> None:
        self.output = Tensor((n, n), dtype)

    def check_passes(self, methods: frozenset[str]) -> list[Pass]:
        return [Pass(check=_check)]

    def checking_bytes(self) -> int:
        return 3 * self.output.size * traits(self.dtype).accumulator.itemsize


def _check(xp: ArrayModule, rerun: Callable[[], None], out: Array) -> None:
    """Judge two calls, or as many as a small tensor needs."""
    calls = max(2, math.ceil(MIN_VALUES / out.size))
    draws = xp.empty((calls, *out.shape), traits(out.dtype).accumulator)
    for index in range(calls):
        if index:
            rerun()
        draws[index] = out
    if not (draws.min() >= 0 and draws.max() < 1):
        place = np.unravel_index(int((~((draws >= 0) & (draws < 1))).argmax()), draws.shape)
        element = [int(index) for index in place[1:]]
        raise WrongResult(f"out{element} is {float(draws[place]):.9g}, outside [0, 1)")
    repeated = int(xp.count_nonzero(draws[1:] == draws[:-1])) / draws[1:].size
    if repeated > MAX_REPEATED:
        raise WrongResult(f"{repeated:.0%} of out is the same as after the call before")
    draws -= 0.5
    _check_statistics(draws, bias=2 * traits(out.dtype).roundoff)


def _check_statistics(centred: Array, bias: float) -> None:
    """Check the mean, variance and covariances. `bias` allows for the output's rounding."""

    def require(what: str, terms: Array, expected: float, spread: float) -> None:
        off = abs(float(terms.mean(dtype=np.float64)) - expected)
        allowed = SIGMAS * spread / math.sqrt(terms.size) + bias
        if off > allowed:
            raise WrongResult(f"the {what} is off by {off:.3g} where {allowed:.3g} is allowed")

    # One call of a large tensor is sample enough, and halves the work.
    values = centred[0] if centred[0].size >= MIN_VALUES else centred
    flat, row = values.reshape(-1), centred.shape[-1]
    require("mean of out", flat, 0, math.sqrt(VARIANCE))
    require("variance of out", flat * flat, VARIANCE, SPREAD_OF_SQUARES)
    require("covariance of neighbours in a row", flat[1:] * flat[:-1], 0, VARIANCE)
    require("covariance of neighbours in a column", flat[row:] * flat[:-row], 0, VARIANCE)
    require("covariance of one call with the next", centred[1:] * centred[:-1], 0, VARIANCE)

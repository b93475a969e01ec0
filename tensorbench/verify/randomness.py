"""Checks a generator of uniform values in [0, 1), which has no right answer to compare with."""

import math
from collections.abc import Callable

import numpy as np

from tensorbench.errors import WrongResult
from tensorbench.ops.dtypes import accumulator, limits
from tensorbench.ops.problem import Array, ArrayModule
from tensorbench.verify.operand import Operand

LEAST_VALUES = 2048
SIGMAS = 6.5
"""An honest generator strays this far about once in ten billion tries."""

VARIANCE = 1 / 12
SPREAD_OF_SQUARES = math.sqrt(1 / 180)
MOST_REPEATED = 0.02


def check_random(xp: ArrayModule, output: Operand, call: Callable[[], None]) -> None:
    """Judge the output of `call()`, made twice or as often as a small tensor needs."""
    calls = max(2, math.ceil(LEAST_VALUES / output.tensor.size))
    draws = xp.empty((calls, *output.tensor.shape), accumulator(output.tensor.dtype))
    for index in range(calls):
        call()
        draws[index] = output.array
    _check_range(output, draws)
    repeated = int(xp.count_nonzero(draws[1:] == draws[:-1])) / draws[1:].size
    if repeated > MOST_REPEATED:
        raise WrongResult(f"{repeated:.0%} of out is the same as after the call before")
    draws -= 0.5
    _check_statistics(draws, bias=float(limits(output.tensor.dtype).eps))


def _check_range(output: Operand, draws: Array) -> None:
    if not (draws.min() >= 0 and draws.max() < 1):
        place = np.unravel_index(int((~((draws >= 0) & (draws < 1))).argmax()), draws.shape)
        element = output.element([int(i) for i in place[1:]])
        raise WrongResult(f"{element} is {float(draws[place]):.9g}, outside [0, 1)")


def _check_statistics(centred: Array, bias: float) -> None:
    """`bias` allows for values that are cut to the output's precision."""

    def require(what: str, terms: Array, expected: float, spread: float) -> None:
        off = abs(float(terms.mean(dtype=np.float64)) - expected)
        allowed = SIGMAS * spread / math.sqrt(terms.size) + bias
        if off > allowed:
            raise WrongResult(f"the {what} is off by {off:.3g} where {allowed:.3g} is allowed")

    # One call of a large tensor is sample enough, and halves the work.
    values = centred[0] if centred[0].size >= LEAST_VALUES else centred
    flat, row = values.reshape(-1), centred.shape[-1]
    require("mean of out", flat, 0, math.sqrt(VARIANCE))
    require("variance of out", flat * flat, VARIANCE, SPREAD_OF_SQUARES)
    require("covariance of neighbours in a row", flat[1:] * flat[:-1], 0, VARIANCE)
    require("covariance of neighbours in a column", flat[row:] * flat[:-row], 0, VARIANCE)
    require("covariance of one call with the next", centred[1:] * centred[:-1], 0, VARIANCE)

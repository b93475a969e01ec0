"""This module sets up the operations that move data, as copies between views."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

import tensorbench as tb


def copy(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    """Return a copy, which also converts, broadcasts and changes the layout."""
    return partial(out.copy_, a)


def slicing(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> tb.Kernel:
    half = len(a) // 2
    return _in_sequence(partial(out[:half].copy_, a[:half]), partial(out[half:].copy_, b[half:]))


def row_chip(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    return copy(problem, a[:, len(a) // 2], out)


def col_chip(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    return copy(problem, a[len(a) // 2], out)


def shuffling(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    return copy(problem, a.T, out)


def striding(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    return copy(problem, a[::2], out)


def padding(problem: tb.Problem, a: Tensor, out: Tensor) -> tb.Kernel:
    return _in_sequence(out[:2].zero_, partial(out[2:-1].copy_, a), out[-1].zero_)


def _in_sequence(*steps: Callable[[], object]) -> tb.Kernel:
    def run() -> None:
        for step in steps:
            step()

    return run

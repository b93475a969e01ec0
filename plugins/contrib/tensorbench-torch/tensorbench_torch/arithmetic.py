"""This module sets up random numbers, elementwise functions, sums and the matrix product."""

from collections.abc import Callable
from functools import partial, wraps

import torch
from torch import Tensor

import tensorbench as tb
from tensorbench_torch.choice import Run

Binary = Callable[[tb.Problem, Tensor, Tensor, Tensor], Run]


def rounded_once(set_up: Binary) -> Binary:
    """Compute half precision in float32. Otherwise each step would round to half."""

    @wraps(set_up)
    def widened(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> Run:
        if out.itemsize > 2:
            return set_up(problem, a, b, out)
        wide_a, wide_b, result = (torch.empty_like(t, dtype=torch.float32) for t in (a, b, out))
        compute = set_up(problem, wide_a, wide_b, result)

        def run() -> None:
            wide_a.copy_(a)
            wide_b.copy_(b)
            compute()
            out.copy_(result)

        return run

    return widened


def random(problem: tb.Problem, out: Tensor) -> Run:
    return partial(out.uniform_, 0, 1)


@rounded_once
def coeff_wise(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> Run:
    return lambda: torch.mul(a, 3.14, out=out).add_(b, alpha=2.7)


@rounded_once
def algebraic(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> Run:
    scratch = torch.empty_like(out)
    return lambda: torch.rsqrt(a, out=out).addcmul_(torch.sqrt(b, out=scratch).mul_(b), b)


@rounded_once
def transcendental(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> Run:
    scratch = torch.empty_like(out)
    return lambda: torch.exp(a, out=out).add_(torch.log(b, out=scratch))


def reduction(
    problem: tb.ops.Reduction | tb.ops.ColReduction | tb.ops.FullReduction, a: Tensor, out: Tensor
) -> Run:
    if out.itemsize > 2 or out.is_cuda:
        return partial(torch.sum, a, problem.axis, out=out)
    # On the CPU, partial sums are kept in the output's type.
    total = torch.empty_like(out, dtype=torch.float32)
    return lambda: out.copy_(torch.sum(a, problem.axis, dtype=total.dtype, out=total))


def contraction(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> Run:
    return product(problem, b, a, out)


def product(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> Run:
    # Few CPUs multiply in half precision, and on the others converting is far faster.
    return (_product if out.is_cuda else rounded_once(_product))(problem, a, b, out)


def _product(problem: tb.Problem, a: Tensor, b: Tensor, out: Tensor) -> Run:
    return partial(torch.bmm if out.ndim == 3 else torch.mm, a, b, out=out)

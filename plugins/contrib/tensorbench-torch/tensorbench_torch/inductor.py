"""Compiles a function for one case, during its set-up."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

import tensorbench as tb

Function = Callable[..., Any]

OPTIONS = {
    # A pool of compiling processes would still be starting while kernels are timed.
    "compile_threads": 1,
    # The checker has fixed the operands' shapes.
    "size_asserts": False,
    # Otherwise a long sum of taps is cut into pieces, which may go through memory.
    "realize_acc_reads_threshold": 1024,
    "realize_opcount_threshold": 1024,
}


def compiled(function: Function, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> tb.Kernel:
    """For a function whose last step is a loop of Inductor's own."""
    if outputs[0].is_cuda:  # A new tensor costs the GPU nothing.
        return returning(function, inputs)

    def store(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        results = function(*inputs)
        for out, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            out.copy_(result)  # Fused into that loop.

    return _compile(store, inputs, outputs)


def returning(function: Function, inputs: Sequence[Tensor]) -> tb.Kernel:
    """For one that ends in a library call, whose result Inductor would copy into `out`."""
    return tb.Returning(_compile(lambda inputs: function(*inputs), inputs))


def _compile(function: Function, *arguments: Sequence[Tensor]) -> Callable[[], object]:
    context = tb.context()
    on_gpu = bool(context.stream)
    tuning = {"coordinate_descent_tuning": True} if on_gpu else {"cpp.threads": context.threads}
    # With `fullgraph`, what cannot be compiled is an error, and never runs eagerly.
    optimized = torch.compile(function, fullgraph=True, dynamic=False, options=OPTIONS | tuning)
    run = partial(optimized, *arguments)
    run()
    return run

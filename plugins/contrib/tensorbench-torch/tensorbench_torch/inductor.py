"""This module compiles a function for one case, during its set-up."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
import torch._inductor
from torch import Tensor

import tensorbench as tb

Function = Callable[..., Any]

OPTIONS: dict[str, object] = {
    # A pool of compiling processes would still be starting while kernels are timed.
    "compile_threads": 1,
    # The checker has fixed the operands' shapes.
    "size_asserts": False,
    # Otherwise a long sum of taps is cut into pieces, which may go through memory.
    "realize_acc_reads_threshold": 1024,
    "realize_opcount_threshold": 1024,
}
CPU_OPTIONS = {
    "cpp.enable_floating_point_contract_flag": "fast",  # This allows fused multiply-adds.
    # Loops are planned for every core, and run on as many threads as PyTorch then has. So what is
    # compiled ahead on one thread serves every row.
    "cpp.threads": os.cpu_count(),
    "cpp.dynamic_threads": True,
}


def compiled(function: Function, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> tb.Kernel:
    """Compile a function whose last step is elementwise. On the CPU, it writes to `outputs`."""
    if outputs[0].is_cuda:  # A new tensor costs the GPU nothing.
        return returning(function, inputs)

    def store(inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        results = function(*inputs)
        for out, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
            out.copy_(result)  # Inductor fuses this into the function's last step.

    return _compile(store, CPU_OPTIONS, inputs, outputs)


def returning(function: Function, inputs: Sequence[Tensor], tuned: bool = True) -> tb.Kernel:
    """Compile a function that ends in a sum or a library call, and return its result.

    Inductor would need a separate copy to put such a result into `out`.
    """
    on_gpu = {"coordinate_descent_tuning": tuned}
    options = on_gpu if tb.context().stream else CPU_OPTIONS
    return tb.Returning(_compile(lambda inputs: function(*inputs), options, inputs))


def _compile(
    function: Function, options: Mapping[str, object], *arguments: Sequence[Tensor]
) -> Callable[[], object]:
    """Return the call that `torch.compile` makes to Inductor's code.

    Dynamo's guards are left out, since they take longer than a small case and nothing changes.
    """
    calls: list[Callable[[], object]] = []

    def inductor(graph: Any, examples: list[Tensor]) -> Function:
        code = torch._inductor.compile(graph, examples, {**OPTIONS, **options})

        def record(*tensors: Tensor) -> object:
            calls.append(partial(code, *tensors))
            return code(*tensors)

        return record

    torch.compiler.reset()  # Earlier cases would count toward the limit on recompiling.
    # With `fullgraph`, what cannot be compiled is an error, and never runs eagerly.
    torch.compile(function, fullgraph=True, dynamic=False, backend=inductor)(*arguments)
    (call,) = calls
    return call

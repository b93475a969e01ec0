"""This module declares the four backends, and the way to give them an operation."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import tensorbench as tb
from tensorbench_torch import runtime

SetUp = TypeVar("SetUp", bound=Callable[..., tb.Kernel])

MAY_USE_TF32 = (
    "contraction",
    "transposedContraction",
    "convolutionLayer",
    tb.ops.Linear,
    tb.ops.BatchedContraction,
)


class CudaBackend(tb.Backend):
    def unavailable(self, options: Mapping[str, Any]) -> str | None:
        spec = find_spec("torch")
        if spec and spec.origin and not any(Path(spec.origin).parent.glob("lib/*torch_cuda.*")):
            return "it needs a CUDA build of PyTorch, and the installed one is for the CPU only"
        return super().unavailable(options)


cpu = tb.Backend("torch", default=False, requires=["torch"])
cuda = CudaBackend("torch-cuda", "cuda", default=False, requires=["torch"])
compiled_cpu = tb.Backend("torch-compile", default=False, requires=["torch"], precompile=True)
compiled_cuda = CudaBackend(
    "torch-compile-cuda", "cuda", default=False, requires=["torch", "triton"], precompile=True
)
for _backend in (cuda, compiled_cuda):
    _backend.axis(
        "math", ["strict", "tf32"], default="strict", operations=MAY_USE_TF32, methods=["tf32"]
    )


def implements(operation: str | type[tb.Problem]) -> Callable[[SetUp], SetUp]:
    """Register `set_up(problem, *inputs, *outputs)` with `torch` and `torch-cuda`.

    It gets tensors that share the operands' memory, with PyTorch's threads, stream and precision
    already set for the case.
    """
    return partial(register, cpu, cuda, operation)


def register(
    on_cpu: tb.Backend, on_gpu: tb.Backend, operation: str | type[tb.Problem], set_up: SetUp
) -> SetUp:
    def on_tensors(prepare: Callable[[], None], problem: tb.Problem, *arrays: Any) -> tb.Kernel:
        prepare()
        return set_up(problem, *map(runtime.as_tensor, arrays))

    on_cpu.implements(operation, threaded=True)(partial(on_tensors, runtime.prepare_cpu))
    on_gpu.implements(operation)(partial(on_tensors, runtime.prepare_cuda))
    return set_up

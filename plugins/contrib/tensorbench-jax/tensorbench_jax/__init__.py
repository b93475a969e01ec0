"""The `jax` and `jax-cuda` backends run every operation as a good JAX user would write it."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import tensorbench as tb
from tensorbench_jax import runtime

__all__ = ["cpu", "cuda"]

# This names the function that holds each operation. Importing them here would load JAX.
FORMULAS: dict[str | type[tb.Problem], str] = {
    "memcpy": "movement.copy",
    "typeCasting": "movement.copy",
    "slicing": "movement.slicing",
    "rowChip": "movement.row_chip",
    "colChip": "movement.col_chip",
    "shuffling": "movement.shuffling",
    "padding": "movement.padding",
    "striding": "movement.striding",
    "broadcasting": "movement.copy",
    "random": "arithmetic.random",
    "coeffWiseOp": "arithmetic.coeff_wise",
    "algebraicFunc": "arithmetic.algebraic",
    "transcendentalFunc": "arithmetic.transcendental",
    "reduction": "arithmetic.reduction",
    "colReduction": "arithmetic.reduction",
    "fullReduction": "arithmetic.reduction",
    "convolution": "arithmetic.convolution",
    "contraction": "products.contraction",
    "transposedContraction": "products.contraction",
    tb.ops.Linear: "products.linear",
    tb.ops.BatchedContraction: "products.batched",
    tb.ops.Softmax: "models.softmax",
    tb.ops.LayerNorm: "models.layer_norm",
    tb.ops.AddRmsNorm: "models.add_rms_norm",
    tb.ops.SwiGlu: "models.swiglu",
    tb.ops.Attention: "models.attention",
    tb.ops.Gather: "models.gather",
}
MAY_USE_TF32 = ("contraction", "transposedContraction", tb.ops.Linear, tb.ops.BatchedContraction)


class CudaBackend(tb.Backend):
    def unavailable(self, options: Mapping[str, Any]) -> str | None:
        if not (find_spec("jax_cuda12_plugin") or find_spec("jax_cuda13_plugin")):
            return "it needs JAX's CUDA plugin; to install: pip install 'jax[cuda13]', or cuda12"
        return super().unavailable(options)


cpu = tb.Backend("jax", default=False, requires=["jax"])
cuda = CudaBackend("jax-cuda", "cuda", default=False, requires=["jax"])
cuda.axis("math", ["strict", "tf32"], default="strict", operations=MAY_USE_TF32, methods=["tf32"])


def _set_up(prepare: Callable[[], None], path: str, problem: tb.Problem, *arrays: Any) -> tb.Kernel:
    prepare()
    from tensorbench_jax.compiler import Compiler

    module, function = path.split(".")
    formula = getattr(import_module(f"{__name__}.{module}"), function)
    count = len(problem.inputs)
    kernel: tb.Kernel = formula(problem, Compiler(arrays[:count], arrays[count:]))
    return kernel


for _operation, _path in FORMULAS.items():
    cpu.implements(_operation, threaded=True)(partial(_set_up, runtime.prepare_cpu, _path))
    cuda.implements(_operation)(partial(_set_up, runtime.prepare_cuda, _path))


@tb.hookimpl
def tensorbench_backends() -> list[tb.Backend]:
    return [cpu, cuda]

"""This plugin runs every operation as a good PyTorch user would, eagerly and compiled."""

from functools import partial
from importlib import import_module
from typing import Any

import tensorbench as tb
from tensorbench_torch.backends import compiled_cpu, compiled_cuda, cpu, cuda, implements, register

__all__ = ["cpu", "cuda", "implements"]

# This names the function that sets up each operation. Importing them here would load PyTorch.
SET_UPS: dict[str | type[tb.Problem], str] = {
    "memcpy": "movement.copy",
    "typeCasting": "movement.copy",
    "slicing": "movement.slicing",
    "rowChip": "movement.row_chip",
    "colChip": "movement.col_chip",
    "shuffling": "movement.shuffling",
    "padding": "movement.padding",
    "striding": "movement.striding",
    "broadcasting": "movement.copy",
    "layoutTransform": "movement.copy",
    "random": "arithmetic.random",
    "coeffWiseOp": "arithmetic.coeff_wise",
    "algebraicFunc": "arithmetic.algebraic",
    "transcendentalFunc": "arithmetic.transcendental",
    "reduction": "arithmetic.reduction",
    "colReduction": "arithmetic.reduction",
    "fullReduction": "arithmetic.reduction",
    "contraction": "arithmetic.contraction",
    "transposedContraction": "arithmetic.contraction",
    "convolution": "convolution.convolution",
    "convolutionLayer": "layer.convolution_layer",
    tb.ops.Linear: "models.linear",
    tb.ops.BatchedContraction: "arithmetic.product",
    tb.ops.Softmax: "models.softmax",
    tb.ops.LayerNorm: "models.layer_norm",
    tb.ops.AddRmsNorm: "models.add_rms_norm",
    tb.ops.SwiGlu: "models.swiglu",
    tb.ops.Attention: "models.attention",
    tb.ops.Gather: "models.gather",
}
EAGER_ONLY = ("layoutTransform", "convolutionLayer")
"""These operations are not compiled. Each other has a function of the same name in `formulas`."""


def _set_up(path: str, problem: tb.Problem, *tensors: Any) -> tb.Kernel:
    module, function = path.split(".")
    kernel: tb.Kernel = getattr(import_module(f"{__name__}.{module}"), function)(problem, *tensors)
    return kernel


for _operation, _path in SET_UPS.items():
    implements(_operation)(partial(_set_up, _path))
    if _operation not in EAGER_ONLY:
        _formula = f"formulas.{_path.partition('.')[2]}"
        register(compiled_cpu, compiled_cuda, _operation, partial(_set_up, _formula))


@tb.hookimpl
def tensorbench_backends() -> list[tb.Backend]:
    return [cpu, cuda, compiled_cpu, compiled_cuda]

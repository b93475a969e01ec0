"""The `numba` backend: explicit vectors and pinned threads, compiled for the host.

The comment on a tuned constant gives a measurement where one was recorded. Otherwise the value is a
judgement, and the comment gives its reason.
"""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from typing import Any, TypeAlias

import tensorbench as tb

backend = tb.Backend("numba", requires=("numba",), precompile=True)

Operation: TypeAlias = str | type[tb.Problem]

DTYPES = ("float32", "float64")

# The function under `kernels` that plans each operation. They are named here, because importing
# them would load Numba.
PLANNERS: dict[Operation, str] = {
    "memcpy": "copies.copy",
    "typeCasting": "copies.copy",
    "random": "random.random",
    "slicing": "copies.slicing",
    "rowChip": "copies.row_chip",
    "colChip": "copies.col_chip",
    "shuffling": "transpose.shuffling",
    "padding": "copies.padding",
    "striding": "copies.striding",
    "broadcasting": "copies.broadcasting",
    "coeffWiseOp": "elementwise.coeff_wise",
    "algebraicFunc": "elementwise.algebraic",
    "transcendentalFunc": "elementwise.transcendental",
    "reduction": "sums.along_rows",
    "colReduction": "sums.down_columns",
    "fullReduction": "sums.full_reduction",
    "contraction": "contraction.contraction",
    "convolution": "convolution.convolution",
    "multiplyAdd": "multiply_add.multiply_add",
    # By class, since a plugin may have its own operation of one of these names.
    tb.ops.Linear: "linear.linear",
    tb.ops.BatchedContraction: "batched.batched_contraction",
    tb.ops.Softmax: "rowwise.softmax",
    tb.ops.LayerNorm: "rowwise.layer_norm",
    tb.ops.AddRmsNorm: "rowwise.add_rms_norm",
    tb.ops.SwiGlu: "elementwise.swiglu",
    tb.ops.Attention: "attention.attention",
    tb.ops.Gather: "copies.gather",
}
# The attributes of its problem that a planner takes after the operands.
PARAMETERS: dict[Operation, tuple[str, ...]] = {
    "multiplyAdd": ("steps",),
    tb.ops.LayerNorm: ("eps",),
    tb.ops.AddRmsNorm: ("eps",),
    tb.ops.Attention: ("causal", "scale"),
}


def _implement(operation: Operation, planner: str) -> None:
    """Register the backend's set-up for an operation, which imports its planner when run."""

    @backend.implements(operation, threaded=True)
    def set_up(problem: Any, *operands: Any) -> tb.Loop:
        if problem.dtype.name not in DTYPES:
            raise tb.Unsupported(f"the numba kernels have no {problem.dtype.name} arithmetic")
        from tensorbench_numba.runtime.launch import launch

        module, function = planner.split(".")
        plan = getattr(import_module(f"{__name__}.kernels.{module}"), function)
        parameters = [getattr(problem, name) for name in PARAMETERS.get(operation, ())]
        return launch(plan(*operands, *parameters))


for _operation, _planner in PLANNERS.items():
    _implement(_operation, _planner)


@tb.hookimpl
def tensorbench_backends() -> list[tb.Backend]:
    return [backend]


@tb.hookimpl
def tensorbench_limit_threads(threads: int) -> AbstractContextManager[None] | None:
    return _limited_threads(threads) if "numba" in sys.modules else None


@contextmanager
def _limited_threads(threads: int) -> Iterator[None]:
    """Limit Numba's own thread pool, on which a user's `parallel=True` functions run."""
    import numba

    before = numba.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    try:
        yield
    finally:
        numba.set_num_threads(before)

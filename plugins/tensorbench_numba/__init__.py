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
# With `math=split`, these compete with the plain planners. Each may return None.
SPLIT_PLANNERS: dict[Operation, str] = {
    "contraction": "split_products.contraction",
    tb.ops.Linear: "split_products.linear",
    tb.ops.BatchedContraction: "split_products.batched_contraction",
    tb.ops.Attention: "split_attention.attention",
}
# The attributes of its problem that a planner takes after the operands.
PARAMETERS: dict[Operation, tuple[str, ...]] = {
    "multiplyAdd": ("steps",),
    tb.ops.LayerNorm: ("eps",),
    tb.ops.AddRmsNorm: ("eps",),
    tb.ops.Attention: ("causal", "scale"),
}


MATH = ("strict", "split")
backend.axis(
    "math", MATH, default="strict", operations=SPLIT_PLANNERS, emulates={"split": ("bfloat16", 6)}
)


def _implement(operation: Operation, planner: str) -> None:
    """Register the backend's set-up for an operation, which imports its planner when run."""

    @backend.implements(operation, threaded=True)
    def set_up(problem: Any, *operands: Any) -> tb.Loop:
        if problem.dtype.name not in DTYPES:
            raise tb.Unsupported(f"the numba kernels have no {problem.dtype.name} arithmetic")
        from tensorbench_numba.runtime.launch import launch, launch_fastest

        arguments = *operands, *(getattr(problem, name) for name in PARAMETERS.get(operation, ()))
        plans = {"plain": _imported(planner)(*arguments)}
        if operation not in SPLIT_PLANNERS or not _may_split(problem):
            return launch(plans["plain"])
        if split := _imported(SPLIT_PLANNERS[operation])(*arguments):
            plans["split"] = split
        return launch_fastest(plans)


def _imported(planner: str) -> Any:
    module, function = planner.split(".")
    return getattr(import_module(f"{__name__}.kernels.{module}"), function)


def _may_split(problem: tb.Problem) -> bool:
    """Return whether the case has `math=split`, or raise Unsupported if its math cannot run."""
    from tensorbench_numba.simd import amx

    math = tb.context().axes["math"]
    if math not in MATH:
        raise tb.Unsupported(f"math is one of {', '.join(MATH)}, not {math}")
    if math == "split" and problem.dtype.name != "float32":
        raise tb.Unsupported(f"math=split is a way to multiply float32, not {problem.dtype.name}")
    if math == "split" and not amx.is_available():
        raise tb.Unsupported("math=split needs a processor with AMX, under Linux 5.16 or later")
    return math == "split"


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

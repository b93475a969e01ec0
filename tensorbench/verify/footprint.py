"""How much memory a checked case needs, known before anything is allocated."""

from tensorbench.ops.layer import ConvolutionLayer
from tensorbench.ops.movement import Movement
from tensorbench.ops.problem import Problem, RowWise
from tensorbench.ops.random import Random
from tensorbench.ops.taps import scratch_elements
from tensorbench.units import binary_size

FLOAT64 = 8
WORKING_COPIES = 5
"""The reference, its bound, the error and their temporaries."""

KEPT_PASSES = 3
"""A layer is autotuned, so every pass keeps its inputs and its reference."""


def footprint(problem: Problem) -> tuple[int, int]:
    """The bytes of the operands, and those that checking adds."""
    inputs, output = problem.inputs, problem.output
    operands = sum(tensor.span * tensor.dtype.itemsize for tensor in (*inputs, output))
    if isinstance(problem, Movement):
        return operands, operands + output.size
    if isinstance(problem, Random):
        return operands, 3 * output.size * max(4, output.dtype.itemsize)
    copies = (FLOAT64 + 1) * sum(tensor.size for tensor in inputs)
    working = 0 if isinstance(problem, RowWise) else WORKING_COPIES * FLOAT64 * output.size
    if isinstance(problem, ConvolutionLayer):
        copies = KEPT_PASSES * (copies + FLOAT64 * output.size * (1 + problem.reads_output))
        scratch = scratch_elements(problem.y.shape, problem.w.shape, problem.groups)
        working = max(working, FLOAT64 * scratch)
    return operands, copies + working


def why_too_large(problem: Problem, free: int) -> str | None:
    operands, checking = footprint(problem)
    if operands + checking <= free:
        return None
    return (
        f"it needs {binary_size(operands)} for its tensors and {binary_size(checking)} "
        f"to check them, and {binary_size(free)} of memory is free"
    )

"""The micro-kernel of `math=split`, which multiplies a split strip by split panels on AMX."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tensorbench_numba.kernels.gemm import write_tile
from tensorbench_numba.kernels.splitting import SQUARE_ROW, count_squares
from tensorbench_numba.runtime.memory import Array, aligned_zeros
from tensorbench_numba.simd import amx
from tensorbench_numba.simd.amx import SIDE, SPLIT_ROWS, SQUARE
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.memory import load
from tensorbench_numba.simd.tile import zeros

# The matrix unit, and a square of float32 for whatever does not fit its matrix.
Unit: TypeAlias = tuple[Matrix, Matrix]


def new_unit() -> tuple[Array, Array]:
    """Return the arrays of a `Unit`."""
    return amx.new_unit(), aligned_zeros((SQUARE, SQUARE), np.dtype(np.float32))


def new_split(rows: int, columns: int) -> Array:
    """Return room for the parts of a matrix of this size."""
    squares = count_squares(rows) * count_squares(columns)
    return aligned_zeros((squares * SPLIT_ROWS, SIDE), np.dtype(np.float32))


@jit
def _write_sums(unit: Unit, out: Matrix, accumulate: bool) -> None:
    registers, scratch = unit
    if not accumulate and out.rows >= SQUARE and out.columns >= SQUARE:
        amx.store_sums(registers, out)
        return
    amx.store_sums(registers, scratch)
    for row in range(min(out.rows, SQUARE)):
        write_tile(out.at(row, 0), load(zeros(SQUARE_ROW, out), scratch.at(row, 0)), accumulate)
        keep_rolled()


@jit
def multiply_strip(
    unit: Unit,
    strip: Matrix,
    panels: Matrix,
    steps: int,
    out: Matrix,
    accumulate: bool,
    meanwhile: Callable[[Any, int, int, Any], Any],
    chores: Any,
    state: Any,
) -> Any:
    """Multiply a split strip by each split panel. Both are `steps` squares deep.

    The sums start from zero and are added to the output at the end, which keeps the error small.
    Each product of squares hides a call `state = meanwhile(chores, panel, step, state)`.
    """
    registers, _ = unit
    for index in range(count_squares(out.columns)):
        panel = panels.at(index * steps * SPLIT_ROWS, 0)
        amx.zero_sums(registers)
        for step in range(steps):
            amx.add_product(
                registers, strip.at(step * SPLIT_ROWS, 0), panel.at(step * SPLIT_ROWS, 0)
            )
            state = meanwhile(chores, index, step, state)
            keep_rolled()
        _write_sums(unit, out.at(0, index * SQUARE), accumulate)
    return state

"""Computes a float32 `out = left @ right` on AMX, from the bfloat16 parts of its factors.

A block of `right` is split into panels, which stay in L2. A strip of `left` is split when it meets
its first block, and is kept for the other blocks. Nothing is prefetched: on a Xeon, prefetches
gained nothing on square products, and slowed thin ones by 7%.
"""

from typing import TypeAlias

import numpy as np

from tensorbench_numba.kernels.gemm import write_tile
from tensorbench_numba.kernels.splitting import (
    SQUARE_ROW,
    count_squares,
    no_extremes,
    split_block,
    split_strip,
    splits_exactly,
)
from tensorbench_numba.kernels.tiling import even_block
from tensorbench_numba.runtime.call import Argument
from tensorbench_numba.runtime.memory import Array, aligned_zeros
from tensorbench_numba.simd import amx
from tensorbench_numba.simd.amx import SIDE, SPLIT_ROWS, SQUARE
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.memory import load
from tensorbench_numba.simd.tile import zeros
from tensorbench_numba.target import L2_BYTES

# The matrix unit, and a square of float32 for whatever does not fit its matrix.
Unit: TypeAlias = tuple[Matrix, Matrix]

SPLIT_ELEMENT_BYTES = 2 * amx.PARTS
# Of depths from 128 to 1024 and blocks of 512 or 1152 KiB, these did best at N = 1777, in the
# 2 MiB of L2 of a Xeon.
BLOCK_DEPTH = 512
BLOCK_BYTES = L2_BYTES * 9 // 16
# So many rows of `left` are kept split. Keeping 512 took 14% longer at N = 3100, because `right`
# is split again for each such part.
KEPT_ROWS = 2048
# With no more strips than this, splitting `right` is much of the work, so a block leaves room in L2
# for the floats that it is split from. The limit is a judgement; the block did best with 2 strips.
FEW_STRIPS = 8
FEW_STRIPS_DEPTH = 256
FEW_STRIPS_BYTES = L2_BYTES // 4


def new_unit() -> tuple[Array, Array]:
    """Return the arrays of a `Unit`."""
    return amx.new_unit(), aligned_zeros((SQUARE, SQUARE), np.dtype(np.float32))


def new_split(rows: int, columns: int) -> Array:
    """Return room for the parts of a matrix of this size."""
    squares = count_squares(rows) * count_squares(columns)
    return aligned_zeros((squares * SPLIT_ROWS, SIDE), np.dtype(np.float32))


def blocking(right: Array, out: Array) -> tuple[Argument, ...]:
    """Return the arguments that `gemm_split` takes after the operands."""
    rows, columns = out.shape
    has_few_strips = rows <= FEW_STRIPS * SQUARE
    depth = even_block(len(right), FEW_STRIPS_DEPTH if has_few_strips else BLOCK_DEPTH, SQUARE)
    block_bytes = FEW_STRIPS_BYTES if has_few_strips else BLOCK_BYTES
    width = even_block(columns, max(block_bytes // (depth * SPLIT_ELEMENT_BYTES), 1), SQUARE)
    height = even_block(rows, KEPT_ROWS, SQUARE) if columns > width else rows
    # A strip that meets only one block need not be kept.
    strips = new_split(height if columns > width else SQUARE, depth)
    return *new_unit(), strips, new_split(depth, width), height, depth, width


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
    unit: Unit, strip: Matrix, panels: Matrix, steps: int, out: Matrix, accumulate: bool
) -> None:
    """Multiply a split strip by each split panel. Both are `steps` squares deep.

    The sums start from zero and are added to the output at the end, which keeps the error small.
    """
    registers, _ = unit
    for index in range(count_squares(out.columns)):
        panel = panels.at(index * steps * SPLIT_ROWS, 0)
        amx.zero_sums(registers)
        for row in range(0, steps * SPLIT_ROWS, SPLIT_ROWS):
            amx.add_product(registers, strip.at(row, 0), panel.at(row, 0))
            keep_rolled()
        _write_sums(unit, out.at(0, index * SQUARE), accumulate)


@jit
def gemm_split(
    left: Matrix,
    right: Matrix,
    out: Matrix,
    registers: Matrix,
    scratch: Matrix,
    strips: Matrix,
    panels: Matrix,
    height: int,
    depth: int,
    width: int,
) -> bool:
    """Multiply, or give up and return False on meeting a value that does not split exactly."""
    amx.configure(registers)
    unit, extremes = (registers, scratch), no_extremes(out)
    for top in range(0, out.rows, height):
        for start in range(0, right.rows, depth):
            part = left.at(top, start).first(height, depth)
            steps = count_squares(part.columns)
            spacing = steps * SPLIT_ROWS if out.columns > width else 0
            for column in range(0, out.columns, width):
                block = right.at(start, column).first(depth, width)
                extremes = split_block(block, panels, scratch, extremes)
                for index, row in enumerate(range(0, part.rows, SQUARE)):
                    strip = strips.at(index * spacing, 0)
                    if column == 0:
                        extremes = split_strip(part.at(row, 0), strip, scratch, extremes)
                    if not splits_exactly(extremes):
                        return False
                    target = out.at(top + row, column).first(SQUARE, width)
                    multiply_strip(unit, strip, panels, steps, target, start > 0)
    return True

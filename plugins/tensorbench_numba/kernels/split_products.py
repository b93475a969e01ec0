"""Plans for matrix products with `math=split`.

Each is None if the product does not fill a square. Those ran at 0.6 of the speed of MKL on a Xeon.
"""

import functools
import math
from itertools import product
from typing import Any

import numpy as np

from tensorbench_numba.kernels import regions
from tensorbench_numba.kernels.batched import for_each_product
from tensorbench_numba.kernels.split_gemm import gemm_split
from tensorbench_numba.kernels.split_multiply import new_split, new_unit
from tensorbench_numba.kernels.splitting import count_squares
from tensorbench_numba.kernels.tiling import even_block
from tensorbench_numba.runtime.call import Argument, Call
from tensorbench_numba.runtime.memory import Array, aligned_zeros
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns
from tensorbench_numba.simd.amx import PARTS, SQUARE
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.target import ISA, L2_BYTES

PLAIN_TILE = ISA.contraction_tiles[0]
SPLIT_ELEMENT_BYTES = 2 * PARTS
# Of depths from 128 to 512 and blocks of 768 or 1152 KiB, these did best at N = 1571, in the 2 MiB
# of L2 of a Xeon. They leave room for the floats of the next block.
BLOCK_DEPTH = 256
BLOCK_BYTES = L2_BYTES * 3 // 8
# An output is thin if a side has at most this many squares. The limit is a judgement.
THIN_SQUARES = 4
# These are rough costs of splitting an element of `right` and of `left`, counted in multiply-adds.
# They only choose how the output is cut into regions.
BLOCK_COST = 64
STRIP_COST = 32


def contraction(right: Array, left: Array, out: Array) -> Plan | None:
    return _matrix_product(left, right, out)


def linear(x: Array, w: Array, out: Array) -> Plan | None:
    return _matrix_product(x, w.T, out)


def batched_contraction(a: Array, b: Array, out: Array) -> Plan | None:
    batch, height, depth = a.shape
    first = a[0], b[0], out[0]
    if batch == 1 or min(height, *b.shape[1:]) < SQUARE:
        return _matrix_product(*first)

    def call(part: Part) -> Call:
        rows = part.span(batch * height)
        blocking = Blocking(b[0], out[0], threads=1).arguments(rank=0)
        return Call(_batch, PLAIN_TILE, *first, rows.start, rows.stop, *blocking)

    return Plan(call, estimate_ns(a, b, out, instructions=out.size * depth), batch * height)


def _matrix_product(left: Array, right: Array, out: Array) -> Plan | None:
    if min(len(left), *right.shape) < SQUARE:
        return None
    blocking = functools.cache(lambda threads: Blocking(right, out, threads))

    def call(part: Part) -> Call:
        arguments = blocking(part.count).arguments(part.index)
        return Call(gemm_split, PLAIN_TILE, left, right, out, *arguments)

    return Plan(call, estimate_ns(left, right, out, instructions=out.size * len(right)))


class Blocking:
    """A product's blocks and regions, and the table by which a team of threads shares them."""

    def __init__(self, right: Array, out: Array, threads: int) -> None:
        strips, panels = (count_squares(length) for length in out.shape)
        deepest, block_bytes = _block_limits(strips, panels)
        self._depth = even_block(len(right), deepest, SQUARE)
        widest = max(block_bytes // (self._depth * SQUARE * SPLIT_ELEMENT_BYTES), 1)
        self._grid = down, across = _choose_grid(strips, panels, widest, threads)
        self._width = math.ceil(panels / across) * SQUARE
        self.table = regions.new_table(threads, down * across, math.ceil(strips / down))

    def arguments(self, rank: int) -> tuple[Argument, ...]:
        """Return the arguments that one thread's `gemm_split` takes after the operands."""
        depth, dtype = self._depth, np.dtype(np.float32)
        splits = (new_split(depth, width) for width in (SQUARE, SQUARE, self._width))
        plain_panel = aligned_zeros((depth, ISA.columns(PLAIN_TILE, dtype.itemsize)), dtype)
        return self.table, *self._grid, depth, rank, *new_unit(), *splits, plain_panel


def _block_limits(strips: int, panels: int) -> tuple[int, int]:
    """Return a block's greatest depth and size. Thin outputs gain about 10% from their own."""
    if panels <= THIN_SQUARES:
        return 2 * BLOCK_DEPTH, BLOCK_BYTES
    if strips <= THIN_SQUARES:
        return BLOCK_DEPTH // 2, BLOCK_BYTES // 2
    return BLOCK_DEPTH, BLOCK_BYTES


def _choose_grid(strips: int, panels: int, widest: int, threads: int) -> tuple[int, int]:
    """Return the regions down and across that equally fast threads would finish soonest."""

    def cost(grid: tuple[int, int]) -> int:
        down, across = grid
        height, width = math.ceil(strips / down) * SQUARE, math.ceil(panels / across) * SQUARE
        turns = math.ceil(down * across / threads)
        return turns * (height * width + BLOCK_COST * width + STRIP_COST * height)

    fewest = math.ceil(panels / widest)
    downs = range(1, min(threads, strips) + 1)
    return min(product(downs, range(fewest, min(fewest + threads, panels + 1))), key=cost)


@jit
def _batch(*arguments: Any) -> None:
    for_each_product(gemm_split, *arguments)

"""Plans for matrix products with `math=split`.

Each is None if the product does not fill a square. Those ran at 0.6 of the speed of MKL on a Xeon.
"""

from typing import Any

from tensorbench_numba.kernels import contraction as plain
from tensorbench_numba.kernels import split_gemm
from tensorbench_numba.kernels.batched import for_each_product
from tensorbench_numba.kernels.gemm import gemm_packed
from tensorbench_numba.kernels.splitting import SQUARE_TILE
from tensorbench_numba.runtime.call import Argument, Call
from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns
from tensorbench_numba.simd.amx import SQUARE
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.target import ISA, Shape

PLAIN_TILE = ISA.contraction_tiles[0]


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
        blocking = _blocking(b[0], out[0])
        return Call(_batch, PLAIN_TILE, *first, rows.start, rows.stop, *blocking)

    return Plan(call, estimate_ns(a, b, out, instructions=out.size * depth), batch * height)


def _matrix_product(left: Array, right: Array, out: Array) -> Plan | None:
    if min(len(left), *right.shape) < SQUARE:
        return None

    def call(part: Part) -> Call:
        rows, columns = plain.share(part, SQUARE_TILE, out)
        operands = left[rows], right[:, columns], out[rows, columns]
        return Call(_gemm, PLAIN_TILE, *operands, *_blocking(*operands[1:]))

    return Plan(call, estimate_ns(left, right, out, instructions=out.size * len(right)))


def _blocking(right: Array, out: Array) -> tuple[Argument, ...]:
    return *plain.packed_blocking(PLAIN_TILE, right, out), *split_gemm.blocking(right, out)


@jit
def _gemm(
    shape: Shape,
    left: Matrix,
    right: Matrix,
    out: Matrix,
    panels: Matrix,
    depth: int,
    width: int,
    *split_blocking: Any,
) -> None:
    """Multiply on AMX, and start again without it if a value is too large or small to split."""
    if not split_gemm.gemm_split(left, right, out, *split_blocking):
        gemm_packed(shape, left, right, out, panels, depth, width)


@jit
def _batch(*arguments: Any) -> None:
    for_each_product(_gemm, *arguments)

"""The operations that only move data, keeping its order."""

import numpy as np

from tensorbench_numba.kernels.mapping import finish, map_row
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns, exceeds_cache
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.tile import Tile, full
from tensorbench_numba.target import CACHE_LINE

ZERO_ROWS_ABOVE = 2


def copy(a: Array, out: Array) -> Plan:
    """Also casts, since loads convert to the output's type."""
    a, out = a.ravel(), out.ravel()

    def call(part: Part) -> Call:
        return Call(_copy_kernel, *_share(part, a, out), exceeds_cache(a, out))

    return Plan(call, estimate_ns(a, out))


def slicing(a: Array, b: Array, out: Array) -> Plan:
    """Quadrants that lie side by side are one run of memory, so four copies make two."""
    half = len(out) // 2

    def call(part: Part) -> Call:
        top, bottom = _share(part, a[:half], out[:half]), _share(part, b[half:], out[half:])
        return Call(_copy_both_kernel, *top, *bottom, exceeds_cache(a, out))

    return Plan(call, estimate_ns(a, out))


def padding(a: Array, out: Array) -> Plan:
    above, middle, below = np.split(out, [ZERO_ROWS_ABOVE, ZERO_ROWS_ABOVE + len(a)])

    def call(part: Part) -> Call:
        borders = *_share(part, above), *_share(part, below)
        return Call(_pad_kernel, *_share(part, a, middle), *borders, exceeds_cache(a, out))

    return Plan(call, estimate_ns(a, out))


def striding(a: Array, out: Array) -> Plan:
    return _copy_rows(a[::2], out, streaming=exceeds_cache(a[::2], out))


def broadcasting(a: Array, out: Array) -> Plan:
    return _copy_rows(np.broadcast_to(a, out.shape), out, streaming=exceeds_cache(a, out))


def col_chip(a: Array, out: Array) -> Plan:
    return copy(a[len(a) // 2], out)


def row_chip(a: Array, out: Array) -> Plan:
    column = a[:, len(a) // 2, np.newaxis]

    def call(part: Part) -> Call:
        span = part.of_columns(out)
        return Call(_gather_kernel, column[span], out[span])

    # Every element read costs a cache line.
    return Plan(call, estimate_ns(out) * CACHE_LINE / out.itemsize)


def _share(part: Part, *arrays: Array) -> list[Array]:
    """The same part of each of these contiguous arrays."""
    span = part.of_columns(arrays[-1].ravel())
    return [array.ravel()[span] for array in arrays]


def _copy_rows(source: Array, out: Array, streaming: bool) -> Plan:
    def call(part: Part) -> Call:
        rows = part.of(len(out))
        return Call(_copy_rows_kernel, source[rows], out[rows], streaming)

    return Plan(call, estimate_ns(source, out))


@jit
def _same(tile: Tile, _: Tile) -> Tile:
    return tile


@jit
def _zero(tile: Tile, _: Tile) -> Tile:
    return full(tile, 0)


@jit
def copy_rows(source: Matrix, out: Matrix, streaming: int) -> None:
    for row in range(out.rows):
        map_row(_same, source.at(row, 0), source.at(row, 0), out.at(row, 0), streaming)


@jit
def _copy_rows_kernel(source: Matrix, out: Matrix, streaming: int) -> None:
    copy_rows(source, out, streaming)
    finish(streaming)


@jit
def _copy_kernel(source: Matrix, out: Matrix, streaming: int) -> None:
    map_row(_same, source, source, out, streaming)
    finish(streaming)


@jit
def _copy_both_kernel(a: Matrix, top: Matrix, b: Matrix, bottom: Matrix, streaming: int) -> None:
    map_row(_same, a, a, top, streaming)
    map_row(_same, b, b, bottom, streaming)
    finish(streaming)


@jit
def _pad_kernel(a: Matrix, middle: Matrix, above: Matrix, below: Matrix, streaming: int) -> None:
    map_row(_zero, above, above, above, streaming)
    map_row(_same, a, a, middle, streaming)
    map_row(_zero, below, below, below, streaming)
    finish(streaming)


@jit
def _gather_kernel(column: Matrix, out: Matrix) -> None:
    for row in range(column.rows):
        out[0, row] = column[row, 0]

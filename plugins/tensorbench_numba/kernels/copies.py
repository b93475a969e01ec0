"""The operations that only move data, keeping its order."""

import numpy as np

from tensorbench_numba.kernels.mapping import BLOCK, finish, map_row
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array, as_rows
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns, streaming_pays
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, line_columns
from tensorbench_numba.simd.memory import copy_string, load, store
from tensorbench_numba.simd.tile import Tile, full, zeros
from tensorbench_numba.target import (
    CACHE_LINE,
    FAST_STRING_COPY,
    ISA,
    KIB,
    L1_BYTES,
    SLOW_L3,
    VECTOR,
)

ZERO_ROWS_ABOVE = 2
# `rep movsb` is slow to start. Intel's makes up for that in a row of 2 KiB, and AMD's in one of 8.
MIN_STRING_LINES = (2 if SLOW_L3 else 8) * KIB // CACHE_LINE
# AMD's also loses to vectors until the sources and the targets of all rows fill L1.
MIN_LINES_OF_ALL_ROWS = 0 if SLOW_L3 else L1_BYTES // 2 // CACHE_LINE


def copy(a: Array, out: Array) -> Plan:
    """Plan a copy. It also casts, since loads convert to the output's type."""
    a, out = a.ravel(), out.ravel()

    def call(part: Part) -> Call:
        kernel = _copy_kernel if a.dtype == out.dtype else _cast_kernel
        return Call(kernel, *_share(part, a, out), streaming_pays(part, a, out))

    return Plan(call, estimate_ns(a, out))


def slicing(a: Array, b: Array, out: Array) -> Plan:
    """Plan the copy of four quadrants as two copies, since each pair is one run of memory."""
    half = len(out) // 2

    def call(part: Part) -> Call:
        top, bottom = _share(part, a[:half], out[:half]), _share(part, b[half:], out[half:])
        return Call(_copy_both_kernel, *top, *bottom, streaming_pays(part, a, out.ravel()))

    return Plan(call, estimate_ns(a, out))


def padding(a: Array, out: Array) -> Plan:
    above, middle, below = np.split(out, [ZERO_ROWS_ABOVE, ZERO_ROWS_ABOVE + len(a)])

    def call(part: Part) -> Call:
        borders = *_share(part, above), *_share(part, below)
        streaming = streaming_pays(part, a, out.ravel())
        return Call(_pad_kernel, *_share(part, a, middle), *borders, streaming)

    return Plan(call, estimate_ns(a, out))


def striding(a: Array, out: Array) -> Plan:
    return _copy_rows(a[::2], out, read=a[::2])


def broadcasting(a: Array, out: Array) -> Plan:
    return _copy_rows(np.broadcast_to(a, out.shape), out, read=a)


def col_chip(a: Array, out: Array) -> Plan:
    return copy(a[len(a) // 2], out)


def row_chip(a: Array, out: Array) -> Plan:
    column = a[:, len(a) // 2, np.newaxis]

    def call(part: Part) -> Call:
        span = part.column_span(out)
        return Call(_copy_column_kernel, column[span], out[span])

    # Every element read costs a cache line.
    return Plan(call, estimate_ns(out) * CACHE_LINE / out.itemsize)


def gather(table: Array, indices: Array, out: Array) -> Plan:
    indices, out = indices.ravel(), as_rows(out)

    def call(part: Part) -> Call:
        rows = part.span(len(out))
        return Call(_gather_kernel, table, indices[rows], out[rows], streaming_pays(part, out, out))

    return Plan(call, estimate_ns(out, out), max_parts=len(out))


def _share(part: Part, *arrays: Array) -> list[Array]:
    """Return the same part of each of these contiguous arrays."""
    span = part.column_span(arrays[-1].ravel())
    return [array.ravel()[span] for array in arrays]


def _copy_rows(source: Array, out: Array, read: Array) -> Plan:
    def call(part: Part) -> Call:
        rows = part.span(len(out))
        if ISA.vector_bytes <= out[0].nbytes < BLOCK.vectors * ISA.vector_bytes:
            return Call(_copy_short_rows_kernel, source[rows], out[rows])
        return Call(_copy_rows_kernel, source[rows], out[rows], streaming_pays(part, read, out))

    return Plan(call, estimate_ns(source, out))


@jit
def same(tile: Tile) -> Tile:
    return tile


@jit
def _zero(tile: Tile) -> Tile:
    return full(tile, 0)


@jit
def copy_row(source: Matrix, out: Matrix, streaming: int, rows: int = 1) -> None:
    """Copy the first row, which is one of `rows` that compete for L1."""
    lines = out.columns // line_columns(out)
    is_long = lines >= MIN_STRING_LINES and rows * lines >= MIN_LINES_OF_ALL_ROWS
    if FAST_STRING_COPY and is_long and not streaming:
        copy_string(source, out)
    else:
        map_row(same, (source,), out, streaming)


@jit
def _cast_kernel(source: Matrix, out: Matrix, streaming: int) -> None:
    map_row(same, (source,), out, streaming)
    finish(streaming)


@jit
def _copy_kernel(source: Matrix, out: Matrix, streaming: int) -> None:
    copy_row(source, out, streaming)
    finish(streaming)


@jit
def _copy_rows_kernel(source: Matrix, out: Matrix, streaming: int) -> None:
    for row in range(out.rows):
        copy_row(source.at(row, 0), out.at(row, 0), streaming, out.rows)
    finish(streaming)


@jit
def _copy_short_rows_kernel(source: Matrix, out: Matrix) -> None:
    """Copy down the columns, since a loop along so short a row would cost more than its copying."""
    vector = zeros(VECTOR, out)
    for next_column in range(0, out.columns, vector.columns):
        column = min(next_column, out.columns - vector.columns)
        for row in range(out.rows):
            store(out.at(row, column), load(vector, source.at(row, column)))
            keep_rolled()


@jit
def _copy_both_kernel(a: Matrix, top: Matrix, b: Matrix, bottom: Matrix, streaming: int) -> None:
    copy_row(a, top, streaming, 2)
    copy_row(b, bottom, streaming, 2)
    finish(streaming)


@jit
def _pad_kernel(a: Matrix, middle: Matrix, above: Matrix, below: Matrix, streaming: int) -> None:
    map_row(_zero, (above,), above, streaming)
    copy_row(a, middle, streaming)
    map_row(_zero, (below,), below, streaming)
    finish(streaming)


@jit
def _copy_column_kernel(column: Matrix, out: Matrix) -> None:
    for row in range(column.rows):
        out[0, row] = column[row, 0]


@jit
def _gather_kernel(table: Matrix, indices: Matrix, out: Matrix, streaming: int) -> None:
    for row in range(out.rows):
        source, target = table.at(indices[0, row], 0), out.at(row, 0)
        if streaming:
            upcoming = table.at(indices[0, min(row + 1, out.rows - 1)], 0)
            map_row(same, (source,), target, streaming, upcoming)
        else:
            copy_row(source, target, streaming, out.rows)
    finish(streaming)

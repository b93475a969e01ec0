"""Sums along rows, down columns and over everything.

With weights, the first two are also the products of a matrix and a vector.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import ALIGNMENT, Array, aligned_zeros
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns
from tensorbench_numba.runtime.system import atomic_add
from tensorbench_numba.simd.arithmetic import fma
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, columns_to_next_line
from tensorbench_numba.simd.memory import Loader, load, load_column, load_edge, store, store_edge
from tensorbench_numba.simd.shuffles import column_sums, row_sums, tile_sum
from tensorbench_numba.simd.tile import Tile, zeros
from tensorbench_numba.target import ISA, L1_BYTES, L2_BYTES, VECTOR, ZEN_5_OR_LATER, Shape

# Eight running sums hide the latency of an addition.
TALL = Shape(8, 1)
WIDE = Shape(1, 8)
QUAD = Shape(1, 4)
PAIR = Shape(1, 2)
STACKED_PAIRS = Shape(4, 2)
# With fewer rows than this, a chain of additions is short enough to overlap the work around it.
ROWS_WORTH_STACKING = 24
# Memory delivers several runs of an array at once faster than one.
STREAMS = Shape(8, 1)
# A band has as many rows as the hardware prefetcher follows at once.
BAND_ROWS = 8
# One thread adds up all the partial sums, which must be little work beside its own rows.
ROWS_PER_PARTIAL_SUM = 16
# On Zen 5, a row this long is summed fastest by itself, with aligned loads: up to twice as fast as
# in a band. Other processors are not measured.
MIN_ALIGNED_ROW_BYTES = 512 if ZEN_5_OR_LATER else math.inf
# A long sum moves to float64 after this many columns, so its error does not grow with its length.
CHUNK = 1 << 14


def along_rows(a: Array, out: Array, weights: Array | None = None) -> Plan:
    def call(part: Part) -> Call:
        span = part.span(len(a), TALL.rows)
        if weights is None and a[0].nbytes >= MIN_ALIGNED_ROW_BYTES:
            return Call(_sum_aligned_rows, a[span], out[span])
        shape = TALL if len(a[span]) >= TALL.rows else VECTOR
        return Call(_sum_along_rows, shape, a[span], weights, out[span])

    return Plan(call, estimate_ns(a))


def down_columns(a: Array, out: Array, weights: Array | None = None) -> Plan:
    """Plan the sums of the columns.

    Threads share out the rows if there are enough, since each then reads one run of memory.
    """
    factors = None if weights is None else weights[:, np.newaxis]
    partial_sums = _partial_sums(len(out), out.dtype)

    def by_columns(part: Part) -> Call:
        span = part.column_span(out)
        share = a[:, span]
        is_narrow = share.shape[1] < ISA.columns(WIDE, a.itemsize)
        band_rows = len(a) if share.nbytes <= (L2_BYTES if is_narrow else L1_BYTES) else BAND_ROWS
        narrow = STACKED_PAIRS if band_rows >= ROWS_WORTH_STACKING else PAIR
        return Call(_sum_down_columns, narrow, share, factors, out[span], band_rows)

    def by_rows(part: Part) -> Call:
        span = part.span(len(a))
        share = a[span], None if factors is None else factors[span]
        return Call(_sum_share_of_rows, *share, *partial_sums(part.count), part.index, out)

    def call(part: Part) -> Call:
        share = a[: len(a) // part.count]
        is_tall = len(share) >= ROWS_PER_PARTIAL_SUM * part.count and share.nbytes > L1_BYTES
        return by_rows(part) if part.count > 1 and is_tall else by_columns(part)

    return Plan(call, estimate_ns(a))


def full_reduction(a: Array, out: Array) -> Plan:
    a = a.ravel()
    partial_sums = _partial_sums(1, np.dtype(np.float64))

    def call(part: Part) -> Call:
        share = a[part.column_span(a)]
        tile_size = STREAMS.rows * ISA.columns(STREAMS, a.itemsize)
        whole, rest = np.split(share, [len(share) - len(share) % tile_size])
        runs = whole.reshape(STREAMS.rows, -1)
        return Call(_full_reduction_kernel, runs, rest, *partial_sums(part.count), part.index, out)

    return Plan(call, estimate_ns(a))


def _partial_sums(columns: int, dtype: np.dtype[Any]) -> Callable[[int], tuple[Array, Array]]:
    """Return a function that gives the threads their shared rows of sums and count of arrivals.

    Each thread's row lies on cache lines of its own.
    """
    stride = columns + -columns % (ALIGNMENT // dtype.itemsize)

    @functools.cache
    def shared_by(threads: int) -> tuple[Array, Array]:
        rows = aligned_zeros((threads, stride), dtype)[:, :columns]
        return rows, aligned_zeros((1,), np.dtype(np.int64))

    return shared_by


@jit
def _is_last_to_arrive(arrivals: Matrix, threads: int) -> bool:
    return bool(atomic_add(arrivals.data, 0, 1) % threads == 0)


@jit
def _add_columns(
    total: Tile, read: Loader, band: Matrix, weights: Matrix | None, left: int
) -> Tile:
    terms = read(total, band.at(0, left))
    if weights is None:
        return total + terms
    return fma(terms, read(total, weights.at(0, left).repeated(total.rows)), total)


@jit
def _sum_along_rows(shape: Shape, a: Matrix, weights: Matrix | None, out: Matrix) -> None:
    """Sum each row, a band of rows at a time. The last band overlaps the one before it."""
    tile = zeros(shape, a)
    whole = a.columns - a.columns % tile.columns
    for next_row in range(0, a.rows, tile.rows):
        row = min(next_row, a.rows - tile.rows)
        total, band = tile, a.at(row, 0).with_rows(tile.rows)
        for column in range(0, whole, tile.columns):
            total = _add_columns(total, load, band, weights, column)
            keep_rolled()
        if whole < a.columns:
            total = _add_columns(total, load_edge, band, weights, whole)
        store_edge(out.at(0, row).with_columns(tile.rows), row_sums(total))


@jit
def _sum_aligned_rows(a: Matrix, out: Matrix) -> None:
    """Sum each row by itself, with loads that straddle no cache line.

    `mapping.sum_row` adds across lanes more often, which made short rows half again as slow.
    """
    quad = zeros(QUAD, a)
    for index in range(a.rows):
        row = a.at(index, 0).with_rows(1)
        start = columns_to_next_line(row)
        stop = a.columns - (a.columns - start) % quad.columns
        total = load_edge(quad, row.with_columns(start))
        for column in range(start, stop, quad.columns):
            total += load(quad, row.at(0, column))
            keep_rolled()
        out[0, index] = tile_sum(total + load_edge(quad, row.at(0, stop)))


@jit
def _add_rows(total: Tile, read: Loader, band: Matrix, weights: Matrix | None, top: int) -> Tile:
    """Add the rows of a band that is a whole number of tiles high. `weights` is a column."""
    for row in range(0, band.rows, total.rows):
        terms = read(total, band.at(row, 0).with_rows(total.rows))
        if weights is None:
            total += terms
        else:
            factors = load_column(total, weights.at(top + row, 0).with_rows(total.rows))
            total = fma(terms, factors, total)
        keep_rolled()
    return total


@jit
def _add_narrow_rows(
    shape: Shape, total: Tile, band: Matrix, weights: Matrix | None, top: int
) -> Tile:
    """Add `shape.rows` rows at a time, since one has too few sums to hide their latency."""
    stack = zeros(shape, band)
    whole = band.rows - band.rows % stack.rows if stack.rows > 1 else 0
    total = _add_rows(total, load_edge, band.at(whole, 0), weights, top + whole)
    if whole:
        total += column_sums(_add_rows(stack, load_edge, band.with_rows(whole), weights, top))
    return total


@jit
def _add_full_band(band: Matrix, weights: Matrix | None, top: int, out: Matrix) -> int:
    """Add a band of `BAND_ROWS` rows, and return how many columns were done.

    It is unrolled so that each load walks along one row. One load that hopped between rows read
    memory a fifth slower than OpenBLAS does.
    """
    quad = zeros(QUAD, band)
    whole = band.columns - band.columns % quad.columns
    for left in range(0, whole, quad.columns):
        total = load(quad, out.at(0, left)) if top else quad
        for row in range(BAND_ROWS):
            terms = load(quad, band.at(row, left))
            total = total + terms if weights is None else fma(terms, weights[top + row, 0], total)
        store(out.at(0, left), total)
        keep_rolled()
    return int(whole)


@jit
def _sum_down_columns(
    narrow: Shape, a: Matrix, weights: Matrix | None, out: Matrix, band_rows: int
) -> None:
    wide, pair = zeros(WIDE, a), zeros(PAIR, a)
    top = 0
    while top < a.rows:
        band = a.at(top, 0).first(band_rows, a.columns)
        done = _add_full_band(band, weights, top, out) if band.rows == BAND_ROWS else 0
        while done + wide.columns <= a.columns:
            total = load(wide, out.at(0, done)) if top else wide
            store(out.at(0, done), _add_rows(total, load, band.at(0, done), weights, top))
            done += wide.columns
        while done < a.columns:
            rest = load_edge(pair, out.at(0, done)) if top else pair
            store_edge(
                out.at(0, done), _add_narrow_rows(narrow, rest, band.at(0, done), weights, top)
            )
            done += pair.columns
        top += band_rows


@jit
def _sum_share_of_rows(
    a: Matrix, weights: Matrix | None, partial: Matrix, arrivals: Matrix, rank: int, out: Matrix
) -> None:
    """Sum one thread's rows. The last thread to finish adds all their sums, in a fixed order."""
    _sum_down_columns(PAIR, a, weights, partial.at(rank, 0), BAND_ROWS)
    if _is_last_to_arrive(arrivals, partial.rows):
        pair = zeros(PAIR, out)
        for column in range(0, out.columns, pair.columns):
            total = _add_rows(pair, load_edge, partial.at(0, column), None, 0)
            store_edge(out.at(0, column), total)


@jit
def _sum_all(runs: Matrix, rest: Matrix) -> float:
    """Return the sum of `runs`, which is a whole number of tiles, and of the short row `rest`."""
    tile, vector = zeros(STREAMS, runs), zeros(VECTOR, runs)
    total = 0.0
    for start in range(0, runs.columns, CHUNK):
        sums = tile
        for column in range(start, min(start + CHUNK, runs.columns), tile.columns):
            sums += load(tile, runs.at(0, column))
            keep_rolled()
        total += tile_sum(sums)
    whole = rest.columns - rest.columns % vector.columns
    vector = load_edge(vector, rest.at(0, whole))
    for column in range(0, whole, vector.columns):
        vector += load(vector, rest.at(0, column))
        keep_rolled()
    return total + float(tile_sum(vector))


@jit
def _full_reduction_kernel(
    runs: Matrix, rest: Matrix, partial: Matrix, arrivals: Matrix, rank: int, out: Matrix
) -> None:
    """Sum one thread's share. The last thread to finish adds all their sums, in a fixed order."""
    total = _sum_all(runs, rest)
    if partial.rows > 1:
        partial[rank, 0] = total
        if not _is_last_to_arrive(arrivals, partial.rows):
            return
        total = 0.0
        for thread in range(partial.rows):
            total += partial[thread, 0]
    out[0, 0] = total

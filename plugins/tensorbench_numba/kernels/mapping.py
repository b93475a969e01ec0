"""The loops that apply a formula along a row, and store or add up its results.

A formula gets a tile for each matrix among the operands, and each number as it is.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from tensorbench_numba.kernels.tiling import prefetch_rows
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, columns_to_next_line
from tensorbench_numba.simd.memory import (
    fill_outside,
    flush_streams,
    load_each,
    load_each_edge,
    prefetch_each,
    store,
    store_edge,
    stream,
)
from tensorbench_numba.simd.shuffles import tile_sum
from tensorbench_numba.simd.tile import Scalar, Tile, zeros
from tensorbench_numba.target import ISA, L1_BYTES, PAGE, SLOW_L3, VECTOR, ZEN_5_OR_LATER, Shape

Formula: TypeAlias = Callable[..., Tile]
Operands: TypeAlias = tuple[Any, ...]

# Four vectors at a time spread the loop's own cost, and leave registers for the formula.
BLOCK = Shape(1, 4)
# Shorter rows are not worth extra stores to reach an aligned address.
BLOCKS_WORTH_ALIGNING = 8
FAST_MASKS = ISA.fast_masked_stores
# Prefetches run this many blocks ahead of stores and of loads. The loads come from memory, and so
# need the longer lead.
STORE_LOOKAHEAD = 2
LOAD_LOOKAHEAD = 4
# Intel's prefetcher keeps only so many lines in flight for each page, too few to fill the bus.
STREAMED_RUNS = 4 if SLOW_L3 else 1
# A row is cut into such runs only if each is still several pages long.
MIN_PAGES_FOR_RUNS = 32
BLOCK_BYTES = BLOCK.vectors * ISA.vector_bytes
BLOCKS_PER_PAGE = PAGE // BLOCK_BYTES
# An output of this many blocks stays in L1 beside two operands, and needs no prefetching.
MAX_BLOCKS_IN_L1 = L1_BYTES // 3 // BLOCK_BYTES
# On Zen 5, prefetching the lines of stores slowed a loop by up to a quarter.
PREFETCHES_STORES = not ZEN_5_OR_LATER


@jit
def _map_vectors(formula: Formula, operands: Operands, out: Matrix, start: int, stop: int) -> None:
    """Apply the formula a vector at a time. Where masks are slow, the last overlaps the others."""
    vector = zeros(VECTOR, out)
    whole = stop - (stop - start) % vector.columns if FAST_MASKS else stop
    while start < whole:
        at = start if FAST_MASKS else min(start, out.columns - vector.columns)
        store(out.at(0, at), formula(*load_each(vector, operands, at)))
        start += vector.columns
        keep_rolled()
    if whole < stop:
        rest = out.with_columns(stop).at(0, whole)
        store_edge(rest, formula(*load_each_edge(vector, operands, whole)))


@jit
def _store_blocks(
    formula: Formula,
    operands: Operands,
    out: Matrix,
    start: int,
    stop: int,
    upcoming: Matrix | None,
) -> None:
    """Apply the formula a block at a time, with plain stores.

    Stores miss the cache one at a time, so their lines are prefetched, but never another thread's.
    """
    block = zeros(BLOCK, out)
    ahead = STORE_LOOKAHEAD * block.columns
    fetch_until = stop - ahead if stop > MAX_BLOCKS_IN_L1 * block.columns else 0
    while start < stop:
        if upcoming is not None:
            prefetch_rows(upcoming.at(0, start), 1, block)
        if PREFETCHES_STORES and start < fetch_until:
            prefetch_rows(out.at(0, start + ahead), 1, block)
        store(out.at(0, start), formula(*load_each(block, operands, start)))
        start += block.columns
        keep_rolled()


@jit
def _stream_blocks(
    formula: Formula,
    operands: Operands,
    out: Matrix,
    start: int,
    stop: int,
    upcoming: Matrix | None,
) -> None:
    """Apply the formula a block at a time, with streamed stores.

    A long row comes from memory, and is taken in several runs side by side.
    """
    block = zeros(BLOCK, out)
    pages = (stop - start) // (BLOCKS_PER_PAGE * block.columns)
    is_long, run = pages >= MIN_PAGES_FOR_RUNS, stop - start
    if is_long:
        # A load waits for earlier stores to the same place in any page, so the runs are staggered.
        blocks = (pages // STREAMED_RUNS + 1) * BLOCKS_PER_PAGE + BLOCKS_PER_PAGE // STREAMED_RUNS
        run = blocks * block.columns
    for first in range(start, min(start + run, stop), block.columns):
        column = first
        while column < stop:
            if upcoming is not None:
                prefetch_rows(upcoming.at(0, column), 1, block)
            if is_long:
                prefetch_each(block, operands, column + LOAD_LOOKAHEAD * block.columns)
            stream(out.at(0, column), formula(*load_each(block, operands, column)))
            column += run
            keep_rolled()


@jit
def map_row(
    formula: Formula,
    operands: Operands,
    out: Matrix,
    streaming: int,
    upcoming: Matrix | None = None,
) -> None:
    """Compute `out = formula(*operands)` on the first row, and prefetch that of `upcoming`.

    An end may overlap the middle instead of being masked, so `out` may not be an operand.
    """
    vector, block = zeros(VECTOR, out), zeros(BLOCK, out)
    if out.columns < vector.columns:
        store_edge(out, formula(*load_each_edge(vector, operands, 0)))
        return

    done = 0
    if streaming or out.columns >= BLOCKS_WORTH_ALIGNING * block.columns:
        done = min(columns_to_next_line(out), out.columns)
        _map_vectors(formula, operands, out, 0, done)

    stop = out.columns - (out.columns - done) % block.columns
    if streaming:
        _stream_blocks(formula, operands, out, done, stop, upcoming)
    else:
        _store_blocks(formula, operands, out, done, stop, upcoming)
    _map_vectors(formula, operands, out, stop, out.columns)


@jit
def sum_row(formula: Formula, operands: Operands) -> Scalar:
    """Return the sum of `formula(*operands)` along the first row of the first operand."""
    row = operands[0]
    vector, block = zeros(VECTOR, row), zeros(BLOCK, row)
    whole = row.columns - row.columns % block.columns
    for column in range(0, whole, block.columns):
        block += formula(*load_each(block, operands, column))
        keep_rolled()
    for column in range(whole, row.columns, vector.columns):
        terms = formula(*load_each_edge(vector, operands, column))
        vector += fill_outside(terms, row.at(0, column), 0)
        keep_rolled()
    return tile_sum(block) + tile_sum(vector)


@jit
def write(out: Matrix, tile: Tile, streaming: int) -> None:
    """Store a tile, past the caches if `streaming`. The kernel must then `finish`."""
    if streaming:
        stream(out, tile)
    else:
        store(out, tile)


@jit
def finish(streaming: int) -> None:
    """End a kernel, by flushing its streamed stores if it made any."""
    if streaming:
        flush_streams()

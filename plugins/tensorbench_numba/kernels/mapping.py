"""The loop behind every operation whose output elements depend only on the same input elements."""

from collections.abc import Callable
from typing import TypeAlias

from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, columns_to_next_line
from tensorbench_numba.simd.memory import flush_streams, load, load_edge, store, store_edge, stream
from tensorbench_numba.simd.tile import Tile, zeros
from tensorbench_numba.target import VECTOR, Shape

Formula: TypeAlias = Callable[[Tile, Tile], Tile]

BLOCK = Shape(1, 4)
# Shorter rows are not worth extra stores to reach an aligned address.
BLOCKS_WORTH_ALIGNING = 8


@jit
def _map_vectors(
    formula: Formula, a: Matrix, b: Matrix, out: Matrix, start: int, stop: int
) -> None:
    vector = zeros(VECTOR, out)
    while start < stop:
        at = min(start, out.columns - vector.columns)
        store(out.at(0, at), formula(load(vector, a.at(0, at)), load(vector, b.at(0, at))))
        start += vector.columns
        keep_rolled()


@jit
def map_row(formula: Formula, a: Matrix, b: Matrix, out: Matrix, streaming: int) -> None:
    """`out = formula(a, b)` on the first row. Both ends overlap the middle instead of masking."""
    vector, block = zeros(VECTOR, out), zeros(BLOCK, out)
    if out.columns < vector.columns:
        store_edge(out, formula(load_edge(vector, a), load_edge(vector, b)))
        return

    done = 0
    if streaming or out.columns >= BLOCKS_WORTH_ALIGNING * block.columns:
        done = columns_to_next_line(out)
        _map_vectors(formula, a, b, out, 0, min(done, out.columns))

    while done + block.columns <= out.columns:
        result = formula(load(block, a.at(0, done)), load(block, b.at(0, done)))
        write(out.at(0, done), result, streaming)
        done += block.columns
        keep_rolled()
    _map_vectors(formula, a, b, out, done, out.columns)


@jit
def write(out: Matrix, tile: Tile, streaming: int) -> None:
    """Store a tile, past the caches if `streaming`. The kernel must then `finish`."""
    if streaming:
        stream(out, tile)
    else:
        store(out, tile)


@jit
def finish(streaming: int) -> None:
    if streaming:
        flush_streams()

"""The loop behind every operation whose output elements depend only on the same input elements."""

from collections.abc import Callable
from typing import TypeAlias

from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, columns_to_boundary
from tensorbench_numba.simd.memory import flush_streams, load, load_edge, store, store_edge, stream
from tensorbench_numba.simd.tile import Tile, zeros
from tensorbench_numba.target import ISA, VECTOR, Shape

Formula: TypeAlias = Callable[[Tile, Tile], Tile]

BLOCK = Shape(1, 4)
VECTOR_BYTES = ISA.vector_bytes
# Shorter rows are not worth an extra store to reach an aligned address.
BLOCKS_WORTH_ALIGNING = 8


@jit
def map_row(formula: Formula, a: Matrix, b: Matrix, out: Matrix, streaming: int) -> None:
    """`out = formula(a, b)` on the first row. Both ends overlap the middle instead of masking."""
    vector, block = zeros(VECTOR, out), zeros(BLOCK, out)
    if out.columns < vector.columns:
        store_edge(out, formula(load_edge(vector, a), load_edge(vector, b)))
        return

    done = 0
    if out.columns >= BLOCKS_WORTH_ALIGNING * block.columns:
        done = columns_to_boundary(out, VECTOR_BYTES)
        if done > 0:
            store(out, formula(load(vector, a), load(vector, b)))
    else:
        streaming = False

    while done + block.columns <= out.columns:
        result = formula(load(block, a.at(0, done)), load(block, b.at(0, done)))
        if streaming:
            stream(out.at(0, done), result)
            keep_rolled()
        else:
            store(out.at(0, done), result)
        done += block.columns
        keep_rolled()

    while done < out.columns:
        start = min(done, out.columns - vector.columns)
        store(out.at(0, start), formula(load(vector, a.at(0, start)), load(vector, b.at(0, start))))
        done += vector.columns
        keep_rolled()


@jit
def finish(streaming: int) -> None:
    if streaming:
        flush_streams()

"""Attention by blocks of keys, with a running softmax, so that only one block of scores exists.

Everything is held transposed: a panel of queries lies along the lanes of a tile. So the softmax
goes down columns, with no sums across lanes, and the micro-kernel broadcasts keys and values from
where they lie, unpacked. The query heads that share a key head count as one run of queries.
"""

import math
from typing import TypeAlias

import numpy as np

from tensorbench_numba.kernels.decoding import attend_to_all
from tensorbench_numba.kernels.gemm import multiply_streaming
from tensorbench_numba.kernels.transpose import transpose
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array, aligned_zeros
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns
from tensorbench_numba.simd.arithmetic import maximum, where
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.functions import exp_nonpositive
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.memory import load, load_edge, store
from tensorbench_numba.simd.tile import Tile, full, one_row, zeros
from tensorbench_numba.target import ISA

# The transposed queries and outputs of a panel, and a block of its scores.
Scratch: TypeAlias = tuple[Matrix, Matrix, Matrix]

TILE = ISA.contraction_tiles[0]
# A block has about 64 keys, so that its scores stay in L1. It is a whole number of tiles high.
KEY_BLOCK = math.ceil(64 / TILE.rows) * TILE.rows
# So few queries for each key head would leave lanes empty here, and `decoding` is faster.
FEW_QUERIES = 32


def attention(q: Array, k: Array, v: Array, out: Array, causal: bool, scale: float) -> Plan:
    """Plan an attention. Threads share out panels of queries, by the keys that they see."""
    positions, keys = np.arange(q.shape[2]), k.shape[2]
    heads, group = math.prod(k.shape[:2]), q.shape[1] // k.shape[1]
    q, k, v, out = (array.reshape(heads, -1, array.shape[-1]) for array in (q, k, v, out))
    if not causal and q.shape[1] <= FEW_QUERIES:
        return attend_to_all(q, k, v, out, scale)

    # How many keys each query sees. A panel costs as much as its query that sees the most.
    visible = np.minimum(positions + 1, keys) if causal else np.full_like(positions, keys)
    visible = np.tile(visible.astype(np.int32), group)
    width = ISA.columns(TILE, q.itemsize)
    costs = np.tile(np.maximum.reduceat(visible, range(0, len(visible), width)), heads)
    sizes = k.shape[2], v.shape[2]

    def call(part: Part) -> Call:
        panels = part.weighted_span(costs)
        # The last tile may overhang the rows.
        scratch = [aligned_zeros((n + TILE.rows, width), q.dtype)[:n] for n in (*sizes, KEY_BLOCK)]
        operands = q[0], k[0], v[0], out[0]
        return Call(_attention, *operands, visible, scale, panels.start, panels.stop, *scratch)

    multiply_adds = int(costs.sum()) * width * sum(sizes)
    return Plan(call, estimate_ns(k, v, instructions=multiply_adds), max_parts=len(costs))


@jit
def _score(tile: Tile, keys: Matrix, queries: Matrix, scores: Matrix, values: Matrix) -> None:
    """Compute `scores = keys @ queries`, and meanwhile prefetch the block's values."""
    for key in range(0, keys.rows, tile.rows):
        total = multiply_streaming(tile, keys.at(key, 0), queries, values.at(key, 0), 1)
        store(scores.at(key, 0), total)


@jit
def _mask(visible: Tile, scores: Matrix, first_key: int) -> None:
    """Set the scores of the keys that a query does not see to minus infinity."""
    for row in range(scores.rows):
        line = scores.at(row, 0)
        store(line, where(visible > first_key + row, load(visible, line), -math.inf))
        keep_rolled()


@jit
def _column_maxima(peak: Tile, scores: Matrix) -> Tile:
    for row in range(scores.rows):
        peak = maximum(load(peak, scores.at(row, 0)), peak)
        keep_rolled()
    return peak


@jit
def _exponentiate(peak: Tile, scores: Matrix) -> Tile:
    """Turn the scores into weights, and return each column's sum."""
    total = full(peak, 0)
    for row in range(scores.rows):
        weights = exp_nonpositive(load(peak, scores.at(row, 0)) - peak)
        store(scores.at(row, 0), weights)
        total += weights
        keep_rolled()
    return total


@jit
def _scale_columns(factors: Tile, matrix: Matrix) -> None:
    for row in range(matrix.rows):
        store(matrix.at(row, 0), load(factors, matrix.at(row, 0)) * factors)
        keep_rolled()


@jit
def _add_values(
    tile: Tile, values: Matrix, weights: Matrix, outputs: Matrix, next_keys: Matrix
) -> None:
    """Compute `outputs += values.T @ weights`, and meanwhile prefetch the next block's keys."""
    features = values.transposed()
    upcoming = next_keys.reshaped(features.rows, features.columns)
    for row in range(0, features.rows, tile.rows):
        corner = outputs.at(row, 0)
        total = multiply_streaming(tile, features.at(row, 0), weights, upcoming.at(row, 0), 1)
        store(corner, load(tile, corner) + total)


@jit
def _attend(k: Matrix, v: Matrix, visible: Matrix, scale: float, scratch: Scratch) -> None:
    """Compute the outputs of one panel of queries, skipping the keys that none of them sees."""
    queries, outputs, scores = scratch
    tile = zeros(TILE, k)
    zero = one_row(tile)
    fewest, most = k.rows, 0
    for query in range(visible.columns):
        fewest, most = min(fewest, visible[0, query]), max(most, visible[0, query])
    # Spare lanes get keys too, or they would compute with NaN.
    limits = maximum(load_edge(zero, visible), fewest)

    _scale_columns(full(zero, scale), queries)
    for row in range(outputs.rows):
        store(outputs.at(row, 0), zero)
    peak, total = full(zero, -math.inf), zero
    for start in range(0, most, scores.rows):
        count = min(scores.rows, most - start)
        keys, values = k.at(start, 0).with_rows(count), v.at(start, 0).with_rows(count)
        block = scores.with_rows(count)
        _score(tile, keys, queries, block, values)
        unmasked = max(fewest - start, 0)
        _mask(limits, block.at(unmasked, 0), start + unmasked)

        old_peak, peak = peak, _column_maxima(peak, block)
        decay = exp_nonpositive(old_peak - peak)
        total = total * decay + _exponentiate(peak, block)
        _scale_columns(decay, outputs)
        _add_values(tile, values, block, outputs, k.at(start + count, 0))
    _scale_columns(1.0 / total, outputs)


@jit
def _attention(
    q: Matrix,
    k: Matrix,
    v: Matrix,
    out: Matrix,
    visible: Matrix,
    scale: float,
    first_panel: int,
    stop_panel: int,
    queries: Matrix,
    outputs: Matrix,
    scores: Matrix,
) -> None:
    """Compute a range of panels, which are numbered through all the key heads."""
    width = queries.columns
    panels_per_head = (q.rows + width - 1) // width
    for index in range(first_panel, stop_panel):
        head, panel = divmod(index, panels_per_head)
        top = panel * width
        count = min(width, q.rows - top)
        transpose(q.in_batch(head).at(top, 0).with_rows(count), queries, None)
        limits, scratch = visible.at(0, top).with_columns(count), (queries, outputs, scores)
        _attend(k.in_batch(head), v.in_batch(head), limits, scale, scratch)
        transpose(outputs.with_columns(count), out.in_batch(head).at(top, 0), None)

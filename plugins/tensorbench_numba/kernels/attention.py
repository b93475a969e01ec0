"""Attention by blocks of keys, with a running softmax, so that only one block of scores exists.

Everything is held transposed: a panel of queries lies along the lanes of a tile. So the softmax
goes down columns, with no sums across lanes, and the micro-kernel broadcasts keys and values from
where they lie, unpacked. The query heads that share a key head count as one run of queries.
"""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tensorbench_numba.kernels.decoding import attend_to_all
from tensorbench_numba.kernels.gemm import multiply_streaming
from tensorbench_numba.kernels.transpose import transpose
from tensorbench_numba.runtime.call import Argument, Call, Kernel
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

# The keys and the values of a head, and a panel of its queries, transposed.
Factors: TypeAlias = tuple[Matrix, Matrix, Matrix]

TILE = ISA.contraction_tiles[0]
# A block has about 64 keys, so that its scores stay in L1. It is a whole number of tiles high.
KEY_BLOCK = math.ceil(64 / TILE.rows) * TILE.rows
# So few queries for each key head would leave lanes empty here, and `decoding` is faster.
FEW_QUERIES = 32


def attention(q: Array, k: Array, v: Array, out: Array, causal: bool, scale: float) -> Plan:
    """Plan an attention, by the method that suits the number of queries for each key head."""
    if not causal and q.shape[2] * q.shape[1] // k.shape[1] <= FEW_QUERIES:
        return attend_to_all(*_by_key_head(q, k, v, out), scale)
    return plan_panels(q, k, v, out, causal, scale, _attention, KEY_BLOCK, share_of_panels)


def share_of_panels(part: Part, costs: Array) -> tuple[int, int]:
    """Return a part's first panel, and the one after its last."""
    span = part.weighted_span(costs)
    return span.start, span.stop


def _by_key_head(q: Array, k: Array, v: Array, out: Array) -> tuple[Array, Array, Array, Array]:
    heads = math.prod(k.shape[:2])
    q, k, v, out = (array.reshape(heads, -1, array.shape[-1]) for array in (q, k, v, out))
    return q, k, v, out


def plan_panels(
    q: Array,
    k: Array,
    v: Array,
    out: Array,
    causal: bool,
    scale: float,
    kernel: Kernel,
    key_block: int,
    own_arguments: Callable[[Part, Array], tuple[Argument, ...]],
) -> Plan:
    """Share out panels of queries among threads, by the keys that they see.

    `own_arguments` gives the kernel's last arguments, from its part and the cost of each panel.
    """
    positions, keys, group = np.arange(q.shape[2]), k.shape[2], q.shape[1] // k.shape[1]
    q, k, v, out = _by_key_head(q, k, v, out)

    # How many keys each query sees. A panel costs as much as its query that sees the most.
    visible = np.minimum(positions + 1, keys) if causal else np.full_like(positions, keys)
    visible = np.tile(visible.astype(np.int32), group)
    width = ISA.columns(TILE, q.itemsize)
    costs = np.tile(np.maximum.reduceat(visible, range(0, len(visible), width)), len(k))
    sizes = k.shape[2], v.shape[2]

    def call(part: Part) -> Call:
        # The last tile may overhang the rows.
        scratch = [aligned_zeros((n + TILE.rows, width), q.dtype)[:n] for n in (*sizes, key_block)]
        work = q[0], k[0], v[0], out[0], visible, scale
        return Call(kernel, *work, *scratch, *own_arguments(part, costs))

    multiply_adds = int(costs.sum()) * width * sum(sizes)
    return Plan(call, estimate_ns(k, v, instructions=multiply_adds), max_parts=len(costs))


@jit
def _score(factors: Factors, start: int, scores: Matrix) -> None:
    """Compute `scores = keys @ queries`, and meanwhile prefetch the block's values."""
    k, v, queries = factors
    tile = zeros(TILE, k)
    keys, values = k.at(start, 0).with_rows(scores.rows), v.at(start, 0).with_rows(scores.rows)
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
def _add_values(factors: Factors, start: int, weights: Matrix, outputs: Matrix) -> None:
    """Compute `outputs += values.T @ weights`, and meanwhile prefetch the next block's keys."""
    k, v, _ = factors
    tile, features = zeros(TILE, k), v.at(start, 0).with_rows(weights.rows).transposed()
    upcoming = k.at(start + weights.rows, 0).reshaped(features.rows, features.columns)
    for row in range(0, features.rows, tile.rows):
        corner = outputs.at(row, 0)
        total = multiply_streaming(tile, features.at(row, 0), weights, upcoming.at(row, 0), 1)
        store(corner, load(tile, corner) + total)


@jit
def attend(
    score: Kernel,
    add_values: Kernel,
    factors: Any,
    visible: Matrix,
    scores: Matrix,
    outputs: Matrix,
) -> None:
    """Compute the outputs of one panel of queries, skipping the keys that none of them sees.

    `score` and `add_values` do the two products of a block of keys, on their own `factors`.
    """
    zero = one_row(zeros(TILE, scores))
    fewest, most = visible[0, 0], visible[0, 0]
    for query in range(visible.columns):
        fewest, most = min(fewest, visible[0, query]), max(most, visible[0, query])
    # Spare lanes get keys too, or they would compute with NaN.
    limits = maximum(load_edge(zero, visible), fewest)

    for row in range(outputs.rows):
        store(outputs.at(row, 0), zero)
    peak, total = full(zero, -math.inf), zero
    for start in range(0, most, scores.rows):
        block = scores.with_rows(min(scores.rows, most - start))
        score(factors, start, block)
        unmasked = max(fewest - start, 0)
        _mask(limits, block.at(unmasked, 0), start + unmasked)

        old_peak, peak = peak, _column_maxima(peak, block)
        decay = exp_nonpositive(old_peak - peak)
        total = total * decay + _exponentiate(peak, block)
        _scale_columns(decay, outputs)
        add_values(factors, start, block, outputs)
    _scale_columns(1.0 / total, outputs)


@jit
def attend_plainly(
    k: Matrix, v: Matrix, queries: Matrix, visible: Matrix, scores: Matrix, outputs: Matrix
) -> None:
    """Compute the outputs of one panel of queries, with products in vector registers."""
    attend(_score, _add_values, (k, v, queries), visible, scores, outputs)


@jit
def start_panel(
    q: Matrix, index: int, visible: Matrix, scale: float, queries: Matrix
) -> tuple[int, int, Matrix]:
    """Fill `queries` with a panel. Return its head, its first query and the keys that it sees.

    Panels are numbered through all the key heads.
    """
    width = queries.columns
    head, panel = divmod(index, (q.rows + width - 1) // width)
    top = panel * width
    count = min(width, q.rows - top)
    transpose(q.in_batch(head).at(top, 0).with_rows(count), queries, None)
    # Spare lanes would otherwise keep an earlier panel's queries, which shrink with each scaling.
    for row in range(queries.rows):
        line = queries.at(row, 0)
        store(line, load_edge(one_row(zeros(TILE, q)), line.with_columns(count)) * scale)
        keep_rolled()
    return head, top, visible.at(0, top).with_columns(count)


@jit
def finish_panel(outputs: Matrix, visible: Matrix, out: Matrix) -> None:
    """Write a panel's outputs to the first rows of `out`."""
    transpose(outputs.with_columns(visible.columns), out, None)


@jit
def _attention(
    q: Matrix,
    k: Matrix,
    v: Matrix,
    out: Matrix,
    visible: Matrix,
    scale: float,
    queries: Matrix,
    outputs: Matrix,
    scores: Matrix,
    first_panel: int,
    stop_panel: int,
) -> None:
    """Compute a range of panels."""
    for index in range(first_panel, stop_panel):
        head, top, limits = start_panel(q, index, visible, scale, queries)
        attend_plainly(k.in_batch(head), v.in_batch(head), queries, limits, scores, outputs)
        finish_panel(outputs, limits, out.in_batch(head).at(top, 0))

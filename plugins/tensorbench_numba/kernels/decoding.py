"""Attention for so few queries that reading the keys and values is most of the work.

The queries would not fill the lanes of a vector, so here the keys of a block lie along them. The
softmax is a running one, as in `attention`.
"""

import math

from tensorbench_numba.kernels.dots import GROUP_ROWS, dot_products
from tensorbench_numba.kernels.gemm import multiply_unpacked
from tensorbench_numba.kernels.mapping import map_row
from tensorbench_numba.kernels.rowwise import exponentiate, row_max, scale_in_place, scaled
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array, aligned_zeros
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.functions import exp_nonpositive
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.shuffles import tile_max
from tensorbench_numba.simd.tile import full, zeros
from tensorbench_numba.target import ISA, VECTOR, Shape

# A block is a whole number of vectors on every instruction set. Its scores take 1.5 KiB for each
# query in float32, so they stay cached.
KEY_BLOCK = 384
# Prefetches run this many keys or values ahead, to cover the latency of memory.
LOOKAHEAD = 32
# This many values stay in L1 while every tile of the output takes them in.
VALUE_DEPTH = 16
VALUE_TILE = Shape(GROUP_ROWS, ISA.contraction_tiles[0].vectors)
# The columns of `running`, which has a row for each query.
PEAK, TOTAL = range(2)


def attend_to_all(q: Array, k: Array, v: Array, out: Array, scale: float) -> Plan:
    """Plan an attention without a mask. Each operand has a matrix for each key head."""
    heads, queries, size = q.shape

    def call(part: Part) -> Call:
        span = part.span(heads)
        widths = size, KEY_BLOCK, v.shape[2], len((PEAK, TOTAL))
        scratch = [aligned_zeros((queries, width), q.dtype) for width in widths]
        operands = q[0], k[0], v[0], out[0]
        return Call(_attend_to_all, *operands, scale, span.start, span.stop, *scratch)

    return Plan(call, estimate_ns(k, v, instructions=queries * (k.size + v.size)), max_parts=heads)


@jit
def _weigh(scores: Matrix, running: Matrix, output: Matrix) -> None:
    """Turn one query's scores into weights. A new maximum shrinks what earlier blocks added."""
    peak = max(running[0, PEAK], row_max(scores))
    decay = tile_max(exp_nonpositive(full(zeros(VECTOR, scores), running[0, PEAK] - peak)))
    running[0, PEAK] = peak
    running[0, TOTAL] = running[0, TOTAL] * decay + exponentiate(scores, peak, scores)
    scale_in_place(output, decay)


@jit
def _add_values(weights: Matrix, values: Matrix, outputs: Matrix, accumulate: bool) -> None:
    tile = zeros(VALUE_TILE, values)
    for start in range(0, values.rows, VALUE_DEPTH):
        left, right = weights.at(0, start), values.at(start, 0).first(VALUE_DEPTH, values.columns)
        multiply_unpacked(tile, left, right, outputs, accumulate or start > 0, LOOKAHEAD)


@jit
def _attend_to_all(
    q: Matrix,
    k: Matrix,
    v: Matrix,
    out: Matrix,
    scale: float,
    first_head: int,
    stop_head: int,
    queries: Matrix,
    scores: Matrix,
    outputs: Matrix,
    running: Matrix,
) -> None:
    for head in range(first_head, stop_head):
        for row in range(q.rows):
            map_row(scaled, (q.in_batch(head).at(row, 0), scale), queries.at(row, 0), False)
            running[row, PEAK], running[row, TOTAL] = -math.inf, 0

        for start in range(0, k.rows, KEY_BLOCK):
            keys = k.in_batch(head).at(start, 0).first(KEY_BLOCK, k.columns)
            values = v.in_batch(head).at(start, 0).first(KEY_BLOCK, v.columns)
            block = scores.with_columns(keys.rows)
            dot_products(queries, keys, block, False, LOOKAHEAD)
            for row in range(q.rows):
                _weigh(block.at(row, 0), running.at(row, 0), outputs.at(row, 0))
            _add_values(block, values, outputs, start > 0)

        for row in range(q.rows):
            operands = outputs.at(row, 0), 1 / running[row, TOTAL]
            map_row(scaled, operands, out.in_batch(head).at(row, 0), False)

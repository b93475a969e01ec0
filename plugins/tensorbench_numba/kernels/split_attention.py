"""Attention with `math=split`: the plain kernel's softmax, between two products on AMX.

A head's keys and values are split once, and serve all of its panels of queries.
"""

import functools
from typing import TypeAlias

import numpy as np

from tensorbench_numba.kernels import attention as plain
from tensorbench_numba.kernels import regions, split_multiply
from tensorbench_numba.kernels.split_multiply import Unit, multiply_strip
from tensorbench_numba.kernels.splitting import (
    Extremes,
    count_squares,
    no_extremes,
    split_block,
    split_strip,
    splits_exactly,
)
from tensorbench_numba.runtime.call import Argument
from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.runtime.plan import Part, Plan
from tensorbench_numba.simd import amx
from tensorbench_numba.simd.amx import SPLIT_ROWS, SQUARE
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.target import ISA

# The matrix unit, then the split keys, transposed values, queries and weights, then the plain keys.
Factors: TypeAlias = tuple[Unit, Matrix, Matrix, Matrix, Matrix, Matrix]

# Blocks of 256 keys were 5% faster than blocks of 64 on a Xeon, and longer ones hardly better.
KEY_BLOCK = 256


def attention(q: Array, k: Array, v: Array, out: Array, causal: bool, scale: float) -> Plan | None:
    """Plan an attention, or return None if its products would not fill a square."""
    keys, size, value_size = k.shape[2], k.shape[3], v.shape[3]
    if min(q.shape[2] * q.shape[1] // k.shape[1], keys, size, value_size) < SQUARE:
        return None

    width = ISA.columns(plain.TILE, q.itemsize)
    shared_table = functools.cache(lambda threads: regions.new_table(threads, threads, strips=0))

    def own_arguments(part: Part, costs: Array) -> tuple[Argument, ...]:
        shares = [
            plain.share_of_panels(Part(rank, part.count), costs) for rank in range(part.count)
        ]
        sizes = (keys, size), (value_size, keys), (size, width), (KEY_BLOCK, width)
        splits = (split_multiply.new_split(*each) for each in sizes)
        return (
            shared_table(part.count),
            np.array(shares),
            part.index,
            *split_multiply.new_unit(),
            *splits,
        )

    return plain.plan_panels(q, k, v, out, causal, scale, _attention, KEY_BLOCK, own_arguments)


@jit
def _split_strips(matrix: Matrix, target: Matrix, scratch: Matrix, extremes: Extremes) -> Extremes:
    strip_rows = count_squares(matrix.columns) * SPLIT_ROWS
    for index in range(count_squares(matrix.rows)):
        strip = target.at(index * strip_rows, 0)
        extremes = split_strip(matrix.at(index * SQUARE, 0), strip, scratch, extremes)
    return extremes


@jit
def _idle(_chores: int, _panel: int, _step: int, state: int) -> int:
    return state


@jit
def _multiply(
    unit: Unit, strips: Matrix, spacing: int, panels: Matrix, steps: int, out: Matrix, add: bool
) -> None:
    """Multiply each strip by the panels. The strips lie `spacing` rows apart."""
    for index in range(count_squares(out.rows)):
        strip = strips.at(index * spacing, 0)
        multiply_strip(unit, strip, panels, steps, out.at(index * SQUARE, 0), add, _idle, 0, 0)


@jit
def _score(factors: Factors, start: int, scores: Matrix) -> None:
    unit, keys, _, queries, _, k = factors
    steps = count_squares(k.columns)
    strips = keys.at(start // SQUARE * steps * SPLIT_ROWS, 0)
    _multiply(unit, strips, steps * SPLIT_ROWS, queries, steps, scores, False)


@jit
def _add_values(factors: Factors, start: int, weights: Matrix, outputs: Matrix) -> None:
    """Add the weighted values. A weight too small to split is also too small to matter."""
    unit, _, values, _, panels, k = factors
    split_block(weights, panels, unit[1], no_extremes(weights))
    strips, spacing = values.at(start // SQUARE * SPLIT_ROWS, 0), count_squares(k.rows) * SPLIT_ROWS
    _multiply(unit, strips, spacing, panels, count_squares(weights.rows), outputs, True)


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
    table: Matrix,
    shares: Matrix,
    rank: int,
    registers: Matrix,
    square: Matrix,
    split_keys: Matrix,
    split_values: Matrix,
    split_queries: Matrix,
    split_weights: Matrix,
) -> None:
    """Compute a share of the panels, and then help with the others. Each share is a region.

    A panel whose values do not split exactly gets plain products.
    """
    amx.configure(registers)
    factors = (registers, square), split_keys, split_values, split_queries, split_weights, k
    split_head, of_head, number = -1, no_extremes(k), rank
    while number != regions.NO_REGION:
        first, stop = shares[number, 0], shares[number, 1]
        region = regions.join(table, number, stop - first, 1)
        index = first + regions.draw_ticket(region)
        while index < stop:
            head, top, limits = plain.start_panel(q, index, visible, scale, queries)
            keys, values = k.in_batch(head), v.in_batch(head)
            if head != split_head:
                of_head = _split_strips(keys, split_keys, square, no_extremes(k))
                of_head = _split_strips(values.transposed(), split_values, square, of_head)
                split_head = head
            if splits_exactly(split_block(queries, split_queries, square, of_head)):
                plain.attend(_score, _add_values, factors, limits, scores, outputs)
            else:
                plain.attend_plainly(keys, values, queries, limits, scores, outputs)
            plain.finish_panel(outputs, limits, out.in_batch(head).at(top, 0))
            index = first + regions.draw_ticket(region)
        number = regions.next_region(table)
    regions.leave(table)

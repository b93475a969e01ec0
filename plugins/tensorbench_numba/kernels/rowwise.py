"""Softmax and the norms. A row comes from memory once, and its later passes find it cached."""

import math

from tensorbench_numba.kernels.copies import same
from tensorbench_numba.kernels.mapping import BLOCK, finish, map_row, sum_row
from tensorbench_numba.kernels.tiling import prefetch_rows
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array, aligned_zeros, as_rows
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns, streaming_pays
from tensorbench_numba.simd.arithmetic import fma, maximum
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.functions import exp_nonpositive
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.memory import fill_outside, load, load_edge, store, store_edge
from tensorbench_numba.simd.shuffles import tile_max, tile_sum
from tensorbench_numba.simd.tile import Scalar, Tile, full, zeros
from tensorbench_numba.target import VECTOR

# A softmax streams only once a thread's share is this many times its L2. That is later than other
# kernels, since no arithmetic hides those stores.
SOFTMAX_L2_SIZES = 8


def softmax(x: Array, out: Array) -> Plan:
    x, out = as_rows(x), as_rows(out)

    def call(part: Part) -> Call:
        rows = part.span(len(x))
        stage = aligned_zeros(x.shape[1:], x.dtype)
        streaming = streaming_pays(part, x, out, l2_sizes=SOFTMAX_L2_SIZES)
        return Call(_softmax, x[rows], out[rows], stage, streaming)

    return Plan(call, estimate_ns(x, out, instructions=20 * x.size), max_parts=len(x))


def layer_norm(x: Array, weight: Array, bias: Array, out: Array, epsilon: float) -> Plan:
    x, out = as_rows(x), as_rows(out)

    def call(part: Part) -> Call:
        rows = part.span(len(x))
        streaming = streaming_pays(part, x, out)
        return Call(_layer_norm, x[rows], weight, bias, out[rows], epsilon, streaming)

    return Plan(call, estimate_ns(x, out), max_parts=len(x))


def add_rms_norm(
    x: Array, residual: Array, weight: Array, out: Array, total: Array, epsilon: float
) -> Plan:
    matrices = [as_rows(array) for array in (x, residual, out, total)]

    def call(part: Part) -> Call:
        shares = [matrix[part.span(len(matrix))] for matrix in matrices]
        return Call(_add_rms_norm, *shares, weight, epsilon, streaming_pays(part, *matrices))

    return Plan(call, estimate_ns(*matrices), max_parts=len(matrices[0]))


@jit
def row_max(x: Matrix) -> Scalar:
    vector, block = full(zeros(VECTOR, x), -math.inf), full(zeros(BLOCK, x), -math.inf)
    whole = x.columns - x.columns % block.columns
    for column in range(0, whole, block.columns):
        block = maximum(load(block, x.at(0, column)), block)
        keep_rolled()
    for column in range(whole, x.columns, vector.columns):
        rest = x.at(0, column)
        vector = maximum(fill_outside(load_edge(vector, rest), rest, -math.inf), vector)
        keep_rolled()
    return max(tile_max(block), tile_max(vector))


@jit
def exponentiate(x: Matrix, peak: float, exponentials: Matrix) -> Scalar:
    """Store `exp(x - peak)` and return its sum. Memory is idle, so it prefetches the next row."""
    vector, block = zeros(VECTOR, x), zeros(BLOCK, x)
    whole = x.columns - x.columns % block.columns
    for column in range(0, whole, block.columns):
        prefetch_rows(x.at(1, column), 1, block)
        terms = exp_nonpositive(load(block, x.at(0, column)) - peak)
        store(exponentials.at(0, column), terms)
        block += terms
        keep_rolled()
    for column in range(whole, x.columns, vector.columns):
        rest = x.at(0, column)
        last_terms = fill_outside(exp_nonpositive(load_edge(vector, rest) - peak), rest, 0)
        store_edge(exponentials.at(0, column), last_terms)
        vector += last_terms
        keep_rolled()
    return tile_sum(block) + tile_sum(vector)


@jit
def scaled(x: Tile, scale: float) -> Tile:
    return x * scale


@jit
def scale_in_place(row: Matrix, factor: float) -> None:
    vector = zeros(VECTOR, row)
    whole = row.columns - row.columns % vector.columns
    for column in range(0, whole, vector.columns):
        store(row.at(0, column), load(vector, row.at(0, column)) * factor)
    if whole < row.columns:
        store_edge(row.at(0, whole), load_edge(vector, row.at(0, whole)) * factor)


@jit
def _softmax(x: Matrix, out: Matrix, stage: Matrix, streaming: int) -> None:
    """Compute each row. A streamed output is written only once, so exponentials wait in `stage`."""
    for row in range(x.rows):
        scores, target = x.at(row, 0), out.at(row, 0)
        total = exponentiate(scores, row_max(scores), stage if streaming else target)
        if streaming:
            map_row(scaled, (stage, 1 / total), target, streaming)
        else:
            scale_in_place(target, 1 / total)
    finish(streaming)


@jit
def _squared_deviation(x: Tile, mean: float) -> Tile:
    return (x - mean) * (x - mean)


@jit
def _standardised(x: Tile, weight: Tile, bias: Tile, mean: float, scale: float) -> Tile:
    return fma((x - mean) * scale, weight, bias)


@jit
def _layer_norm(
    x: Matrix, weight: Matrix, bias: Matrix, out: Matrix, epsilon: float, streaming: int
) -> None:
    """Normalise each row.

    The variance has a pass of its own, because a large mean would cancel it in a sum of squares.
    """
    for row in range(x.rows):
        values = x.at(row, 0)
        mean = sum_row(same, (values,)) / x.columns
        variance = sum_row(_squared_deviation, (values, mean)) / x.columns
        scale = 1 / math.sqrt(variance + epsilon)
        operands = values, weight, bias, mean, scale
        map_row(_standardised, operands, out.at(row, 0), streaming, x.at(row + 1, 0))
    finish(streaming)


@jit
def _sum(x: Tile, residual: Tile) -> Tile:
    return x + residual


@jit
def _squared_sum(x: Tile, residual: Tile) -> Tile:
    return (x + residual) * (x + residual)


@jit
def _normalised_sum(x: Tile, residual: Tile, weight: Tile, scale: float) -> Tile:
    return (x + residual) * scale * weight


@jit
def _add_rms_norm(
    x: Matrix,
    residual: Matrix,
    out: Matrix,
    total: Matrix,
    weight: Matrix,
    epsilon: float,
    streaming: int,
) -> None:
    """Add and normalise each row. Each pass adds anew, since a streamed `total` is not cached."""
    for row in range(x.rows):
        terms = x.at(row, 0), residual.at(row, 0)
        map_row(_sum, terms, total.at(row, 0), streaming)
        scale = 1 / math.sqrt(sum_row(_squared_sum, terms) / x.columns + epsilon)
        map_row(_normalised_sum, (*terms, weight, scale), out.at(row, 0), streaming)
    finish(streaming)

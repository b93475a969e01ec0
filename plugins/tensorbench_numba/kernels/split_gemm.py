"""Computes a float32 `out = left @ right` on AMX, from the bfloat16 parts of its factors.

A block of `right` is split into panels, which stay in L2 and meet each strip of `left` in turn.
While the matrix unit multiplies a strip, the vector units split the next and prefetch what follows.
"""

from typing import TypeAlias

from tensorbench_numba.kernels import regions
from tensorbench_numba.kernels.gemm import multiply, write_tile
from tensorbench_numba.kernels.packing import pack
from tensorbench_numba.kernels.split_multiply import Unit, multiply_strip
from tensorbench_numba.kernels.splitting import (
    Extremes,
    count_squares,
    no_extremes,
    split_block,
    split_rows,
    split_strip,
    splits_exactly,
)
from tensorbench_numba.simd import amx
from tensorbench_numba.simd.amx import SIDE, SPLIT_ROWS, SQUARE
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, by_layout, prefetch_to_l2
from tensorbench_numba.simd.memory import load
from tensorbench_numba.simd.tile import one_row, zeros
from tensorbench_numba.target import Shape

# A thread's unit, its room for two split strips and for a split block, and a plain panel.
Scratch: TypeAlias = tuple[Unit, Matrix, Matrix, Matrix, Matrix]
# The next two strips, with the first one's room and a spare square. Then the output, and a band of
# the next block. Each of the three ends with the rows to take at a step. Last, the number of steps.
Chores: TypeAlias = tuple[
    tuple[Matrix, Matrix, Matrix, Matrix, int], tuple[Matrix, int], tuple[Matrix, int], int
]

# So many of a block's last strips share the prefetching of the next block.
PREFETCHING_STRIPS = 8


@jit
def _prefetch_square(corner: Matrix, rows: int) -> None:
    """Prefetch some rows of a square. One that is not aligned touches three cache lines."""
    for row in range(rows):
        prefetch_to_l2(corner.at(row, 0))
        prefetch_to_l2(corner.at(row, SIDE))
        prefetch_to_l2(corner.at(row, SQUARE - 1))
        keep_rolled()


@jit
def _do_chores(chores: Chores, panel: int, step: int, extremes: Extremes) -> Extremes:
    """Split a few rows of the next strip, and prefetch a few of each matrix."""
    (strip, later, parts, scratch, strip_rows), (out, out_rows), (band, band_rows), steps = chores
    top = panel * strip_rows
    rows = strip.at(top, step * SQUARE).first(strip_rows, SQUARE)
    if rows.rows > 0 and rows.columns > 0:
        _prefetch_square(_in_memory_order(later.at(top, step * SQUARE)), rows.rows)
        extremes = split_rows(rows, parts.at(step * SPLIT_ROWS + top, 0), scratch, extremes)

    corner = out.at(step * out_rows, panel * SQUARE)
    _prefetch_square(corner, min(out_rows, corner.rows))

    if band_rows > 0:
        down, across = divmod(panel * steps + step, count_squares(band.columns))
        corner = band.at(down * band_rows, across * SQUARE)
        _prefetch_square(corner, min(band_rows, corner.rows))
    return extremes


@jit
def _in_memory_order(matrix: Matrix) -> Matrix:
    return by_layout(matrix, matrix, matrix.transposed())


@jit
def _band_to_prefetch(block: Matrix, strip: int, strips: int) -> tuple[Matrix, int]:
    """Return a strip's part of the next block, and how many rows it fetches at each step."""
    fetchers = min(strips, PREFETCHING_STRIPS)
    turn = strip - (strips - fetchers)
    lines = _in_memory_order(block)
    if turn < 0 or block.rows <= 0:
        return lines, 0
    height = _share(lines.rows, fetchers)
    return lines.at(turn * height, 0).first(height, lines.columns), _share(SQUARE, fetchers)


@jit
def _share(total: int, takers: int) -> int:
    return (total + takers - 1) // takers


@jit
def _multiply_plainly(
    shape: Shape, strip: Matrix, block: Matrix, out: Matrix, accumulate: bool, panel: Matrix
) -> None:
    tile = zeros(shape, out)
    for column in range(0, out.columns, tile.columns):
        pack(one_row(tile), block.at(0, column).first(block.rows, tile.columns), panel)
        for row in range(0, out.rows, tile.rows):
            total = multiply(tile, load, strip.at(row, 0), panel, None)
            write_tile(out.at(row, column), total, accumulate)


@jit
def _strip_of(left: Matrix, ticket: int, depth: int) -> Matrix:
    layer, number = divmod(ticket, count_squares(left.rows))
    return left.at(number * SQUARE, layer * depth).first(SQUARE, depth)


@jit
def _multiply_region(
    shape: Shape,
    left: Matrix,
    right: Matrix,
    out: Matrix,
    region: Matrix,
    depth: int,
    scratch: Scratch,
) -> None:
    """Do a region's tickets until none is left. What does not split is multiplied plainly."""
    unit, parts, next_parts, panels, plain_panel = scratch
    square, strips = unit[1], count_squares(out.rows)
    of_strip = of_block = unseen = no_extremes(out)
    split_layer, is_split = -1, False
    ticket = regions.draw_ticket(region)
    while ticket < strips * _share(right.rows, depth):
        layer, number = divmod(ticket, strips)
        strip = _strip_of(left, ticket, depth)
        block = right.at(layer * depth, 0).first(depth, right.columns)
        target = out.at(number * SQUARE, 0).first(SQUARE, out.columns)
        if layer != split_layer:
            split_layer, of_block = layer, split_block(block, panels, square, unseen)
        if not is_split:
            of_strip = split_strip(strip, parts, square, unseen)

        ticket = regions.draw_ticket(region)
        regions.await_turn(region, number, layer)
        is_split = splits_exactly(of_strip) and splits_exactly(of_block)
        if is_split:
            steps = count_squares(block.rows)
            # A column-major square is transposed, which is not worth doing for a few rows.
            rows = by_layout(left, _share(SQUARE, count_squares(out.columns)), int(SQUARE))
            next_block = right.at((layer + 1) * depth, 0).first(depth, right.columns)
            chores = (
                (
                    _strip_of(left, ticket, depth),
                    _strip_of(left, ticket + 1, depth),
                    next_parts,
                    square,
                    rows,
                ),
                (target, _share(SQUARE, steps)),
                _band_to_prefetch(next_block, number, strips),
                steps,
            )
            of_strip = multiply_strip(
                unit, parts, panels, steps, target, layer > 0, _do_chores, chores, unseen
            )
            parts, next_parts = next_parts, parts
        else:
            _multiply_plainly(shape, strip, block, target, layer > 0, plain_panel)
        regions.end_turn(region, number, layer)


@jit
def _span(length: int, index: int, count: int) -> tuple[int, int]:
    """Return the start and the length of one of `count` nearly equal runs of squares."""
    squares = count_squares(length)
    start, stop = squares * index // count, squares * (index + 1) // count
    return start * SQUARE, (stop - start) * SQUARE


@jit
def gemm_split(
    shape: Shape,
    left: Matrix,
    right: Matrix,
    out: Matrix,
    table: Matrix,
    down: int,
    across: int,
    depth: int,
    rank: int,
    registers: Matrix,
    square: Matrix,
    parts: Matrix,
    next_parts: Matrix,
    panels: Matrix,
    plain_panel: Matrix,
) -> None:
    """Do one thread's share of the product. It starts with the region that has its rank."""
    amx.configure(registers)
    scratch = (registers, square), parts, next_parts, panels, plain_panel
    number = rank if rank < down * across else regions.NO_REGION
    while number != regions.NO_REGION:
        top, height = _span(out.rows, number // across, down)
        column, width = _span(out.columns, number % across, across)
        target = out.at(top, column).first(height, width)
        rows = left.at(top, 0).with_rows(target.rows)
        columns = right.at(0, column).with_columns(target.columns)
        region = regions.join(table, number, count_squares(target.rows), _share(right.rows, depth))
        _multiply_region(shape, rows, columns, target, region, depth, scratch)
        number = regions.next_region(table)
    regions.leave(table)

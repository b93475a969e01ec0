"""What the kernels that cover their output with register tiles have in common."""

import math
from collections.abc import Callable, Sequence

from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, line_columns, prefetch, prefetch_to_l2
from tensorbench_numba.simd.tile import Tile
from tensorbench_numba.target import ISA, Shape


def count_tiles(shape: Shape, out: Array) -> tuple[int, int]:
    """Return how many tiles cover the output, down and across."""
    rows, columns = out.shape
    return math.ceil(rows / shape.rows), math.ceil(columns / ISA.columns(shape, out.itemsize))


def cheapest_tile(
    shapes: Sequence[Shape], out: Array, tile_cost: Callable[[Shape], float], margin: float
) -> Shape:
    """Return the first shape that covers the output within `margin` times the least cost."""
    costs = {shape: math.prod(count_tiles(shape, out)) * tile_cost(shape) for shape in shapes}
    return next(shape for shape, cost in costs.items() if cost <= min(costs.values()) * margin)


def even_block(length: int, limit: int, multiple: int) -> int:
    """Return a block size near `limit` that leaves no thin last block."""
    length = max(length, 1)  # A thread's share of the work may be empty.
    blocks = math.ceil(length / limit)
    return math.ceil(length / blocks / multiple) * multiple


@jit
def prefetch_rows(corner: Matrix, rows: int, tile: Tile) -> None:
    """Prefetch these rows, as wide as a tile. The tile to the left has fetched their start."""
    for row in range(rows):
        for column in range(tile.columns - 1, -1, -line_columns(corner)):
            prefetch(corner.at(row, column))


@jit
def prefetch_paced(upcoming: Matrix, rows: int, fetched: int, progress: int, slowdown: int) -> int:
    """Prefetch a line of each row if it is due, and return how many columns are now fetched.

    A line is due once `fetched` lags `progress / slowdown`. Memory keeps up with the arithmetic
    only if it is asked steadily, and for several rows at once.
    """
    if fetched * slowdown > progress:
        return fetched
    for row in range(rows):
        prefetch_to_l2(upcoming.at(row, fetched))
    return int(fetched + line_columns(upcoming))

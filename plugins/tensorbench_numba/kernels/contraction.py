"""Choosing the kernel, the tile and the blocks for a matrix product, and sharing it out."""

import math

from tensorbench_numba.kernels import few_rows, sums
from tensorbench_numba.kernels.gemm import gemm_in_place, gemm_packed, gemm_staged
from tensorbench_numba.kernels.tiling import cheapest_tile, count_tiles, even_block
from tensorbench_numba.runtime.call import Argument, Call, Kernel
from tensorbench_numba.runtime.memory import Array, aligned_zeros, has_contiguous_rows
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns, exceeds_cache
from tensorbench_numba.target import CACHE_LINE, ISA, L1_BYTES, L2_BYTES, Shape

# A packed block is at most this deep, so that the strip of `left` that it meets stays in L1.
BLOCK_DEPTH = 512
# A packed block leaves half of L2 to the other two matrices.
BLOCK_BYTES = L2_BYTES // 2
# With fewer strips than this, packing is much of the work. It is fused with the arithmetic if it
# need not transpose, and otherwise leaves room in L2 for the next block.
FEW_STRIPS = 32
# Packing is an extra pass over a block, so it does not pay if only one or two strips use it.
STRIPS_WORTH_PACKING = 3
# Staging copies a part of `left`, which pays once this many blocks reuse it. It saved one thread
# about 5% at N = 5000.
BLOCKS_WORTH_STAGING = 8
# A staged part is at most this high, so that it stays in L3: it takes 2 MiB in float32.
STAGE_ROWS = 1024
# Each row of an unpacked block is a stream for the hardware prefetcher, which follows only a few.
UNPACKED_DEPTH = 16
# A tile with fewer sums than this waits for its multiply-adds: two units of up to five cycles.
SUMS_IN_FLIGHT = 10
# A tile that is one vector wide waits for its loads instead. On Zen 5, each took as long as this
# many multiply-adds.
LOAD_COST = 1.2
# The tiles are listed best first, so a later one must save this much padding to be preferred.
TILE_MARGIN = 1.04
# These are rough costs of fetching an element of `right` and of `left`, counted in multiply-adds.
# `right` costs double because it is packed too. They only choose how threads divide the output.
PACKING_COST = 32
READING_COST = 16


def contraction(right: Array, left: Array, out: Array) -> Plan:
    """Plan `out = left @ right`, with the operands in Eigen's order."""
    rows, columns = out.shape
    if columns == 1:
        return sums.along_rows(left, out.ravel(), weights=right.ravel())
    if rows == 1:
        return sums.down_columns(right, out.ravel(), weights=left.ravel())
    return matrix_product(left, right, out)


def matrix_product(left: Array, right: Array, out: Array) -> Plan:
    """Plan `out = left @ right`, where either operand may be column-major."""
    shape = choose_tile(right, out)

    def call(part: Part) -> Call:
        rows, columns = share(part, shape, out)
        operands = left[rows], right[:, columns], out[rows, columns]
        kernel, blocking = choose_gemm(shape, *operands, may_stage=has_contiguous_rows(left))
        return Call(kernel, shape, *operands, *blocking)

    return Plan(call, estimate_ns(left, right, out, instructions=out.size * len(right)))


def choose_tile(right: Array, out: Array) -> Shape:
    """Return the register tile that covers this output in the least time."""
    flat_tiles = ISA.flat_tiles if right.nbytes <= L1_BYTES else ()
    return cheapest_tile(ISA.contraction_tiles + flat_tiles, out, _tile_cost, TILE_MARGIN)


def _tile_cost(shape: Shape) -> float:
    loads = shape.rows + shape.vectors
    return max(shape.rows * shape.vectors, LOAD_COST * loads, SUMS_IN_FLIGHT)


def share(part: Part, shape: Shape, out: Array) -> tuple[slice, slice]:
    """Return a part's rows and columns, in the grid whose busiest thread has the least to do."""
    rows, columns = out.shape
    down, across = count_tiles(shape, out)
    tile_columns = ISA.columns(shape, out.itemsize)

    def cost(grid_rows: int) -> int:
        height = math.ceil(down / grid_rows) * shape.rows
        width = math.ceil(across / (part.count // grid_rows)) * tile_columns
        return height * width + PACKING_COST * width + READING_COST * height

    grid_rows = min((n for n in range(1, part.count + 1) if part.count % n == 0), key=cost)
    grid_columns = part.count // grid_rows
    row, column = divmod(part.index, grid_columns)
    return (
        Part(row, grid_rows).span(rows, shape.rows),
        Part(column, grid_columns).span(columns, tile_columns),
    )


def choose_gemm(
    shape: Shape, left: Array, right: Array, out: Array, may_stage: bool
) -> tuple[Kernel, tuple[Argument, ...]]:
    """Return a kernel, and the arguments that it takes after the shape and the operands."""
    if has_contiguous_rows(right):
        if right.nbytes <= L1_BYTES:
            return gemm_in_place, (len(right),)
        if len(out) < STRIPS_WORTH_PACKING * shape.rows:
            return gemm_in_place, (UNPACKED_DEPTH,)
        is_deep = len(right) > BLOCK_DEPTH // 2
        if is_deep and len(out) < min(FEW_STRIPS * shape.rows, 2 * out.shape[1]):
            return few_rows.gemm_few_rows, few_rows.blocking(shape, right, out)
    panels, depth, width = packed_blocking(shape, right, out)
    if may_stage and exceeds_cache(left) and out.shape[1] >= BLOCKS_WORTH_STAGING * width:
        # The spare columns also keep the rows of a strip in different sets of L1.
        stage = even_block(len(out), STAGE_ROWS, shape.rows), depth + panels.shape[1]
        return gemm_staged, (panels, depth, width, aligned_zeros(stage, out.dtype))
    return gemm_packed, (panels, depth, width)


def packed_blocking(shape: Shape, right: Array, out: Array) -> tuple[Array, int, int]:
    """Return room for the panels of a packed block, and the block's depth and width."""
    tile_columns = ISA.columns(shape, out.itemsize)
    depth = even_block(len(right), BLOCK_DEPTH, multiple=CACHE_LINE // out.itemsize)
    block_bytes = BLOCK_BYTES // 2 if len(out) < FEW_STRIPS * shape.rows else BLOCK_BYTES
    width = even_block(out.shape[1], block_bytes // (depth * out.itemsize), tile_columns)
    return aligned_zeros((depth * width // tile_columns, tile_columns), out.dtype), depth, width

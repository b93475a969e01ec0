"""Computes `out = x @ w.T`, by the method that suits the number of tokens, the rows of `x`.

With few tokens, packing `w` would cost as much as the arithmetic. So it is streamed: each strip is
read once, from where it lies, and meets every token before the next.
"""

from tensorbench_numba.kernels import sums
from tensorbench_numba.kernels.contraction import matrix_product
from tensorbench_numba.kernels.dots import dot_products
from tensorbench_numba.kernels.gemm import multiply_streaming
from tensorbench_numba.kernels.packing import pack
from tensorbench_numba.kernels.tiling import even_block
from tensorbench_numba.kernels.transpose import transpose
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array, aligned_zeros, has_contiguous_rows
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns, exceeds_cache
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.memory import load, store
from tensorbench_numba.simd.tile import Tile, one_row, zeros
from tensorbench_numba.target import CACHE_LINE, ISA, L2_BYTES

TILE = ISA.contraction_tiles[0]
# Up to this many tokens, packing `w` would cost as much as the arithmetic, so it is streamed.
FEW_TOKENS = 32
# A `w` that comes from memory costs more to pack, so it is streamed up to this many tokens.
MAX_STREAMED_TOKENS = 256
# A block of `x` leaves half of L2 to `w`.
BLOCK_BYTES = L2_BYTES // 2
# With very few tokens a block could be very deep. This keeps the strip of `w` that it meets cached.
BLOCK_DEPTH = 4096


def linear(x: Array, w: Array, out: Array) -> Plan:
    tokens = len(x)
    limit = MAX_STREAMED_TOKENS if exceeds_cache(w) else FEW_TOKENS
    if tokens > limit or not has_contiguous_rows(x) or not has_contiguous_rows(w):
        return matrix_product(x, w.T, out)
    if tokens == 1:
        return sums.along_rows(w, out.ravel(), weights=x.ravel())
    return _streamed(x, w, out)


def _streamed(x: Array, w: Array, out: Array) -> Plan:
    tokens, width = len(x), ISA.columns(TILE, x.itemsize)
    panel_count = tokens // width
    max_depth = min(BLOCK_BYTES // (tokens * x.itemsize), BLOCK_DEPTH)
    depth = even_block(x.shape[1], max_depth, multiple=CACHE_LINE // x.itemsize)

    def call(part: Part) -> Call:
        span = part.column_span(out)
        panels = aligned_zeros((panel_count * depth, width), x.dtype)
        # The last tile may overhang the rows.
        totals = aligned_zeros((len(w[span]) + TILE.rows, panel_count * width), x.dtype)
        return Call(_linear_streamed, x, w[span], out[:, span], panels, depth, totals)

    return Plan(call, estimate_ns(x, w, out, instructions=w.size * tokens))


@jit
def _multiply_panels(
    tile: Tile, strip: Matrix, panels: Matrix, totals: Matrix, accumulate: bool
) -> None:
    """Multiply a strip of `w` by each panel. The panels take turns to prefetch the next strip."""
    turns = totals.columns // tile.columns
    for turn in range(turns):
        panel, corner = panels.at(turn * strip.columns, 0), totals.at(0, turn * tile.columns)
        upcoming = strip.at(tile.rows, turn * strip.columns // turns)
        total = load(tile, corner) if accumulate else tile
        store(corner, multiply_streaming(total, strip, panel, upcoming, turns))


@jit
def _linear_streamed(
    x: Matrix, w: Matrix, out: Matrix, panels: Matrix, depth: int, totals: Matrix
) -> None:
    """Multiply without packing `w`.

    The tokens that fill whole panels give `totals = w @ x.T`. The rest are taken as dot products.
    """
    tile, packed = zeros(TILE, out), totals.columns
    for start in range(0, x.columns, depth):
        pack(one_row(tile), x.transposed().at(start, 0).first(depth, packed), panels)
        for row in range(0, w.rows, tile.rows):
            strip = w.at(row, start).first(tile.rows, depth)
            _multiply_panels(tile, strip, panels, totals.at(row, 0), start > 0)
            dot_products(x.at(packed, start), strip, out.at(packed, row), start > 0, tile.rows)
    if packed:
        transpose(totals.with_rows(w.rows), out, None)

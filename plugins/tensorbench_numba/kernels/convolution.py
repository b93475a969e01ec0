"""Convolution with any filter, one register tile of the output at a time.

Output row r needs filter row f against input row r + f. Taking the filter's rows in a different
order for each row of the tile lets all of them share one load of the input: at step s, row r
takes filter row s - r, against input row s. Where s - r is negative it wraps round to the end of
the filter, against input row s + height. Only the first few steps have such a seam.
"""

from tensorbench_numba.kernels.tiling import cheapest_tile, prefetch_rows
from tensorbench_numba.runtime.call import Call, Constant
from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns, exceeds_cache
from tensorbench_numba.simd.arithmetic import fma
from tensorbench_numba.simd.control import keep_rolled, opaque, unroll_seams
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix, columns_to_next_line
from tensorbench_numba.simd.memory import (
    flush_streams,
    load,
    load_column,
    load_edge,
    store,
    store_edge,
    stream,
)
from tensorbench_numba.simd.shuffles import shift_left, splice_rows, tile_sum
from tensorbench_numba.simd.tile import Tile, zeros
from tensorbench_numba.target import CACHE_LINE, HAS_AVX512, ISA, L2_BYTES, VECTOR, Shape

# The tiles are listed best first, so a later one must save this much work to be preferred.
TILE_MARGIN = 1.05
# With no more taps than this, a filter waits for memory or for its loops, not for arithmetic. It
# lies between the suite's filters of 7 taps, which do, and those of 28.
FEW_TAPS = 16
# A filter with fewer taps than this is small. It lies between the suite's filters of 28 and 448.
MANY_TAPS = 64
# A taller tile has more seams, whose short loops cost much beside a small filter.
MAX_ROWS_FOR_SMALL_FILTER = 6
# The hardware prefetcher follows about this many rows of input at once.
FOLLOWED_ROWS = 8
# The processor has few buffers in which to combine streamed stores, so only low tiles stream.
STREAMED_ROWS = 2
# Prefetches run this many tiles ahead in a strip, to cover the latency of memory.
STRIP_LOOKAHEAD = 4
# They run further ahead along a streamed row, since a small filter's tiles take less time.
STREAM_LOOKAHEAD = 8
# The input rows under the filter stay in L2, and are long enough for the hardware prefetcher.
STRIP_BYTES = L2_BYTES // 2
# With our own prefetches, a large filter's strip can be narrow enough for two threads to share a
# core. That ran a tall filter a tenth faster on 16 threads of a Xeon.
PREFETCHED_STRIP_BYTES = L2_BYTES // 8


def convolution(a: Array, weights: Array, out: Array) -> Plan:
    """Plan a convolution. Threads share out the rows of the output."""

    def call(part: Part) -> Call:
        rows = part.span(len(out), ISA.convolution_tiles[0].rows)
        return _call(a[rows.start :], weights, out[rows], exceeds_cache(a, out))

    return Plan(call, estimate_ns(a, out, instructions=out.size * weights.size))


def _call(a: Array, weights: Array, out: Array, is_uncached: bool) -> Call:
    shape = _choose_tile(weights, out, is_uncached)
    operands = a, weights, Constant(len(weights)), Constant(weights.shape[1]), out
    if shape is None and weights.shape[1] >= max(out.shape[1], ISA.lanes(out.itemsize)):
        return Call(_convolve_along_filter, *operands)
    if shape is None:
        return Call(_convolve_narrow, a, weights, out)
    if weights.size <= FEW_TAPS and is_uncached and _can_stream(shape, out):
        return Call(_stream, shape, *operands)
    return Call(_convolve, shape, *operands, *_strips(shape, weights, out))


def _choose_tile(weights: Array, out: Array, is_uncached: bool) -> Shape | None:
    """Return the best tile, or None if the output is smaller than any."""
    shape = ISA.column_filter_tile
    is_short_column = weights.size <= FEW_TAPS and weights.shape[1] == 1
    # Where it can neither stream nor stay cached, a taller tile reads less.
    is_suited = not is_uncached or _can_stream(shape, out)
    if is_short_column and is_suited and _fits(shape, weights, out):
        return shape
    shapes = [shape for shape in ISA.convolution_tiles if _fits(shape, weights, out)]
    return cheapest_tile(shapes, out, _tap_cost, TILE_MARGIN) if shapes else None


def _fits(shape: Shape, weights: Array, out: Array) -> bool:
    columns = ISA.columns(shape, out.itemsize)
    tallest = min(len(weights), len(out))
    if weights.size < MANY_TAPS:
        tallest = min(tallest, MAX_ROWS_FOR_SMALL_FILTER)
    return shape.rows <= tallest and columns <= out.shape[1]


def _tap_cost(shape: Shape) -> int:
    """Count a tile's instructions for one tap. Loads of input count twice, being unaligned."""
    return shape.rows * shape.vectors + shape.rows + 2 * shape.vectors


def _can_stream(shape: Shape, out: Array) -> bool:
    """Return whether streamed stores would be aligned in every row, and fill cache lines."""
    rows_align = shape.rows == 1 or out.strides[0] % ISA.vector_bytes == 0
    fills_lines = shape.vectors * ISA.vector_bytes % CACHE_LINE == 0
    return shape.rows <= STREAMED_ROWS and rows_align and fills_lines


def _strips(shape: Shape, weights: Array, out: Array) -> tuple[int, int | None]:
    """Return the columns in a strip, and how many tiles ahead to prefetch, if at all."""
    prefetching = len(weights) + shape.rows - 1 > FOLLOWED_ROWS and out.nbytes > L2_BYTES
    tile_bytes = (len(weights) + 2 * shape.rows) * shape.vectors * ISA.vector_bytes
    is_narrow = prefetching and weights.size >= MANY_TAPS
    tiles = max(1, (PREFETCHED_STRIP_BYTES if is_narrow else STRIP_BYTES) // tile_bytes)
    return tiles * ISA.columns(shape, out.itemsize), STRIP_LOOKAHEAD if prefetching else None


@jit
def _taps(like: Tile, weights: Matrix, step: int, column: int) -> Tile:
    """Return a tile whose row r holds the weight at row `step - r`."""
    return load_column(like, weights.at(step, column).upwards(like.rows))


@jit
def _rolled(stop: int, step: int) -> int:
    """Hide a loop's end from LLVM unless it takes one step. Unrolled, it would spill the tile."""
    return stop if stop <= step else int(opaque(stop))


@jit
def _step(total: Tile, step: int, a: Matrix, weights: Matrix) -> Tile:
    """Add all that one row of the input gives."""
    if HAS_AVX512:
        return _shifting_step(total, step, a, weights)
    for column in range(_rolled(weights.columns, 1)):
        inputs = load(total, a.at(step, column).repeated(total.rows))
        total = fma(_taps(total, weights, step, column), inputs, total)
        keep_rolled()
    return total


@jit
def _shifting_step(total: Tile, step: int, a: Matrix, weights: Matrix) -> Tile:
    """Do a step on AVX-512, by shifting registers in place of loading again.

    Most loads of so wide a vector would straddle two cache lines.
    """
    vector = zeros(VECTOR, a)
    for start in range(0, _rolled(weights.columns, vector.columns), vector.columns):
        row = a.at(step, start).with_columns(total.columns + weights.columns - 1 - start)
        head = load(total, row.repeated(total.rows))
        tail = load_edge(vector, row.at(0, total.columns))
        total = fma(_taps(total, weights, step, start), head, total)
        for shift in range(1, _rolled(min(vector.columns, weights.columns - start), 1)):
            inputs = shift_left(head, tail, shift)
            total = fma(_taps(total, weights, step, start + shift), inputs, total)
            keep_rolled()
        keep_rolled()
    return total


@jit
def _seam_step(total: Tile, seam: int, a: Matrix, weights: Matrix) -> Tile:
    """Do a step in which the lower rows of the tile wrap round to the end of the filter.

    `seam` is a constant once unrolled, so the rows that a splice drops are never computed.
    """
    step, wrapped = seam - 1, seam - 1 + weights.rows
    if HAS_AVX512:
        # Shifting leaves no registers for a second row of the input.
        return splice_rows(seam, _step(total, step, a, weights), _step(total, wrapped, a, weights))
    for column in range(_rolled(weights.columns, 1)):
        taps = splice_rows(
            seam, _taps(total, weights, step, column), _taps(total, weights, wrapped, column)
        )
        inputs = splice_rows(
            seam,
            load(total, a.at(step, column).repeated(total.rows)),
            load(total, a.at(wrapped, column).repeated(total.rows)),
        )
        total = fma(taps, inputs, total)
        keep_rolled()
    return total


@jit
def _convolve_tile(tile: Tile, window: Matrix, weights: Matrix) -> Tile:
    total = unroll_seams(_seam_step, tile, (window, weights))
    for step in range(tile.rows - 1, _rolled(weights.rows, tile.rows)):
        total = _step(total, step, window, weights)
    return total


@jit
def _prefetch_tile(tile: Tile, a: Matrix, weights: Matrix, band: Matrix, left: int) -> None:
    """Prefetch a tile's output, and the input that no tile above it reads.

    A tile past the end of the band is taken from the start of the next band.
    """
    top = 0
    if left >= band.columns:
        top, left = tile.rows, left - band.columns
    prefetch_rows(a.at(top + weights.rows - 1, left + weights.columns - 1), tile.rows, tile)
    prefetch_rows(band.at(top, left), tile.rows, tile)


@jit
def _convolve(
    shape: Shape,
    a: Matrix,
    weights: Matrix,
    height: int,
    width: int,
    out: Matrix,
    strip_columns: int,
    lookahead: int | None,
) -> None:
    """Go down one strip of columns after another. Tiles at the edges overlap their neighbours."""
    tile, weights = zeros(shape, out), weights.reshaped(height, width)
    for start in range(0, out.columns, strip_columns):
        for next_top in range(0, out.rows, tile.rows):
            top = min(next_top, out.rows - tile.rows)
            window, band = a.at(top, start), out.at(top, start).first(tile.rows, strip_columns)
            for next_left in range(0, band.columns, tile.columns):
                left = min(next_left, band.columns - tile.columns)
                if lookahead is not None:
                    _prefetch_tile(tile, window, weights, band, left + lookahead * tile.columns)
                store(band.at(0, left), _convolve_tile(tile, window.at(0, left), weights))


@jit
def _stream_band(tile: Tile, a: Matrix, weights: Matrix, out: Matrix) -> None:
    """Compute a band of rows, one tile high, with streamed stores.

    Its ends do not overlap the tiles, because mixing plain and streamed stores in a cache line is
    slow.
    """
    done = min(columns_to_next_line(out), out.columns)
    _convolve_narrow(a, weights, out.first(tile.rows, done))
    # Plain stores that miss the cache would hold up the streaming ones behind them.
    prefetch_rows(out.at(0, out.columns - tile.columns), tile.rows, tile)
    while done + tile.columns <= out.columns:
        ahead = done + STREAM_LOOKAHEAD * tile.columns
        prefetch_rows(a.at(weights.rows - 1, ahead), tile.rows, tile)
        stream(out.at(0, done), _convolve_tile(tile, a.at(0, done), weights))
        done += tile.columns
    _convolve_narrow(a.at(0, done), weights, out.at(0, done))


@jit
def _stream(shape: Shape, a: Matrix, weights: Matrix, height: int, width: int, out: Matrix) -> None:
    """Go along whole rows, with stores that bypass the caches."""
    tile, weights = zeros(shape, out), weights.reshaped(height, width)
    for next_top in range(0, out.rows, tile.rows):
        top = min(next_top, out.rows - tile.rows)
        _stream_band(tile, a.at(top, 0), weights, out.at(top, 0).with_rows(tile.rows))
    flush_streams()


@jit
def _convolve_narrow(a: Matrix, weights: Matrix, out: Matrix) -> None:
    """Compute an output, or a part of one, that is smaller than a tile.

    Unrolling any of these loops would cost seconds of compilation, for little work.
    """
    vector = zeros(VECTOR, out)
    for top in range(out.rows):
        for left in range(0, out.columns, vector.columns):
            total = vector
            for row in range(weights.rows):
                for column in range(weights.columns):
                    inputs = load_edge(vector, a.at(top + row, left + column))
                    total = fma(inputs, weights[row, column], total)
                    keep_rolled()
                keep_rolled()
            store_edge(out.at(top, left), total)
            keep_rolled()


@jit
def _convolve_along_filter(
    a: Matrix, weights: Matrix, height: int, width: int, out: Matrix
) -> None:
    """Compute each output as a dot product, for a filter that fills more lanes than they would."""
    vector, weights = zeros(VECTOR, out), weights.reshaped(height, width)
    whole = width - width % vector.columns
    for top in range(out.rows):
        for left in range(out.columns):
            window, total = a.at(top, left).with_columns(width), vector
            for row in range(height):
                for column in range(0, whole, vector.columns):
                    inputs = load(vector, window.at(row, column))
                    total = fma(inputs, load(vector, weights.at(row, column)), total)
                    keep_rolled()
                if whole < width:
                    inputs = load_edge(vector, window.at(row, whole))
                    total = fma(inputs, load_edge(vector, weights.at(row, whole)), total)
                keep_rolled()
            out[top, left] = tile_sum(total)
            keep_rolled()

"""This module launches fused attention, with the fastest of its three kernels for the shape."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

import tensorbench as tb
from tensorbench.ops import Attention
from tensorbench_cuda import Array, Launch, compute_capability, multiprocessor_count
from tensorbench_cupy.tuned.products import chosen_math, fastest_kernel
from tensorbench_cupy.tuned.program import (
    HOPPER,
    PACK_BYTES,
    WARP,
    WARPGROUP_THREADS,
    HopperProgram,
    Program,
    ceil_div,
    in_sequence,
    reserve,
    round_up,
    shared_bytes,
)

SECTION_BYTES = 32 * 2**20
"""Heads are taken so many at a time that their keys and values have this size, and stay in L2."""

MAX_DECODING_ROWS = 1024
"""With more rows for each head, the decoding kernel is not worth a trial."""

MAX_KEY_PARTS = 32
"""Decoding divides the keys into at most this many parts, since one block must join them all."""

PART_COST = 80
"""Starting and joining a part takes about as long as reading this many keys. It only ranks the
numbers of parts.
"""

MAX_STRIP_SIZE = 256
"""The kernel for tensor cores keeps its rows in registers, so it takes no larger heads."""

# These repeat the sizes of the kernels, which assert that the numbers of bytes are right.
ROW_LANES = 16
WARPGROUP_ROWS = STEP_KEYS = 64
BARRIER_BYTES = 128


def attend(problem: Attention, out: Array, q: Array, k: Array, v: Array) -> Launch:
    launches = {}
    for name, set_up in kernels(problem, chosen_math(problem.dtype)):
        with suppress(tb.Unsupported):
            launches[name] = set_up(problem, out, q, k, v)
    return fastest_kernel(launches)


def kernels(problem: Attention, mode: str) -> Iterator[tuple[str, Callable[..., Launch]]]:
    """Yield the name and the set-up of each kernel that might be the fastest here."""
    yield "tiled", tiled
    if compute_capability() < (8, 0):
        return
    if _rows(problem) <= MAX_DECODING_ROWS:
        yield "decoding", decoding
    if mode == "split":
        yield "split", partial(on_tensor_cores, halves=2)
    elif mode == "tf32" or problem.dtype.itemsize == 2:
        yield "tensor cores", partial(on_tensor_cores, halves=1)


def tiled(problem: Attention, out: Array, q: Array, k: Array, v: Array) -> Launch:
    side = ROW_LANES * PACK_BYTES // _real_bytes(problem)
    all_tiles = ceil_div(problem.value_size, side)
    own_tiles = min(all_tiles, 128 // side)  # A block's registers hold the sums of 128 columns.
    program = Program(
        "attention_tiled.cu",
        problem.dtype,
        **_constants(problem, piece_rows=side),
        THREADS=WARPGROUP_THREADS,
        VALUE_TILES=own_tiles,
    )
    blocks = _pieces(problem, side), ceil_div(all_tiles, own_tiles)
    return program.bind("attend_in_tiles", blocks, WARPGROUP_THREADS, out, q, k, v, problem.scale)


def decoding(problem: Attention, out: Array, q: Array, k: Array, v: Array) -> Launch:
    import cupy

    sizes = problem.size, problem.value_size
    element_bytes, real_bytes = problem.dtype.itemsize, _real_bytes(problem)
    width = math.gcd(*sizes, PACK_BYTES // real_bytes if max(sizes) > 2 * WARP else 2)
    if width * element_bytes < 4:
        raise tb.Unsupported("a copy in the background moves at least 4 aligned bytes")

    rows = 4 if _rows(problem) <= 4 and max(sizes) <= 4 * WARP else 8
    key_length, value_length = (round_up(size, WARP * width) for size in sizes)
    stage_bytes = WARP // rows * (key_length + value_length) * element_bytes
    partial_bytes = rows * (value_length + 2) * real_bytes
    other_bytes = partial_bytes + (WARP + rows) * real_bytes
    warps = 8 if 8 * (2 * stage_bytes + other_bytes) <= shared_bytes() else 4
    stages = min(4, (shared_bytes() // warps - other_bytes) // stage_bytes)
    if stages < 1:
        raise tb.Unsupported("the heads are too large for shared memory")

    pieces, multiprocessors = _pieces(problem, rows), multiprocessor_count()
    parts = min(
        range(1, 1 + MAX_KEY_PARTS),
        key=lambda n: ceil_div(pieces * n, multiprocessors) * (_keys_seen(problem) / n + PART_COST),
    )
    parts_bytes = parts * partial_bytes + PACK_BYTES
    partials = cupy.zeros((pieces if parts > 1 else 0, parts_bytes), np.uint8)
    block_bytes = warps * (stages * stage_bytes + other_bytes)
    program = Program(
        "attention_decoding.cu",
        problem.dtype,
        **_constants(problem, rows),
        WIDTH=width,
        WARPS=warps,
        STAGES=stages,
        PARTS=parts,
        SHARED_BYTES=block_bytes,
        PARTS_BYTES=parts_bytes,
    )
    blocks, arguments = (pieces, parts), (out, q, k, v, partials, problem.scale)
    return program.bind("decode", blocks, warps * WARP, *arguments, shared_bytes=block_bytes)


def on_tensor_cores(
    problem: Attention, out: Array, q: Array, k: Array, v: Array, halves: int
) -> Launch:
    """Set up the kernel that writes each value as this many float16 values."""
    value_tiles = ceil_div(problem.value_size, WARPGROUP_ROWS)
    columns = round_up(problem.size, 16) + value_tiles * WARPGROUP_ROWS
    step_bytes = STEP_KEYS * (2 * halves * columns + 4 * (1 + value_tiles))
    slots = min(4, (shared_bytes() - BARRIER_BYTES) // step_bytes)
    if slots < 1 or max(problem.size, problem.value_size) > MAX_STRIP_SIZE:
        raise tb.Unsupported("the heads are too large for registers or shared memory")
    steps = problem.batch * problem.key_heads * ceil_div(_keys_seen(problem), STEP_KEYS)
    (split_steps,) = reserve(steps * step_bytes)

    # Only Hopper can move registers to the warpgroups that multiply, and so have room for a third.
    on_hopper = compute_capability() == HOPPER
    most = 3 if on_hopper and columns <= 2 * WARPGROUP_ROWS else 2
    warpgroups = min(range(1, 1 + most), key=partial(_cost_of_warpgroups, problem))
    rows, block_bytes = warpgroups * WARPGROUP_ROWS, slots * step_bytes + BARRIER_BYTES
    program = (HopperProgram if on_hopper else Program)(
        "attention_tensor_cores.cu",
        problem.dtype,
        **_constants(problem, rows),
        HALVES=halves,
        STEP_SLOTS=slots,
        SHARED_BYTES=block_bytes,
        STEP_BYTES=step_bytes,
    )
    splitting, attending = ((1 + count) * WARPGROUP_THREADS for count in (value_tiles, warpgroups))
    blocks = min(_pieces(problem, rows), multiprocessor_count())
    return in_sequence(
        program.bind("split_keys", (steps,), splitting, split_steps, k, v, problem.scale),
        program.bind(
            "attend_in_strips", (blocks,), attending, out, q, split_steps, shared_bytes=block_bytes
        ),
    )


def _cost_of_warpgroups(problem: Attention, warpgroups: int) -> float:
    """Estimate the time with this many warpgroups in a block. They hide each other's waits."""
    waves = _pieces(problem, warpgroups * WARPGROUP_ROWS) / multiprocessor_count()
    # Causal pieces are half as long on average, and the short ones fill the gaps.
    return (1 + warpgroups) * (max(1, waves / 2) if problem.causal else math.ceil(waves))


def _constants(problem: Attention, piece_rows: int) -> dict[str, int]:
    """Return the constants of `attention.cuh`."""
    heads = problem.batch * problem.key_heads
    head_bytes = _keys_seen(problem) * (problem.size + problem.value_size) * problem.dtype.itemsize
    fitting = min(heads, max(1, SECTION_BYTES // head_bytes))
    return {
        "HEADS": heads,
        "GROUPED_HEADS": problem.heads // problem.key_heads,
        "QUERIES": problem.queries,
        "KEYS": problem.keys,
        "SIZE": problem.size,
        "VALUE_SIZE": problem.value_size,
        "CAUSAL": int(problem.causal),
        "PIECE_ROWS": piece_rows,
        "SECTION_HEADS": max(n for n in range(1, 1 + fitting) if heads % n == 0),
    }


def _rows(problem: Attention) -> int:
    """Return how many queries use each key head."""
    return problem.queries * problem.heads // problem.key_heads


def _pieces(problem: Attention, piece_rows: int) -> int:
    return problem.batch * problem.key_heads * ceil_div(_rows(problem), piece_rows)


def _keys_seen(problem: Attention) -> int:
    return min(problem.keys, problem.queries) if problem.causal else problem.keys


def _real_bytes(problem: Attention) -> int:
    """Return the size of the type that the kernels compute in."""
    return tb.traits(problem.dtype).accumulator.itemsize

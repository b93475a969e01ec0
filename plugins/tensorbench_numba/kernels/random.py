"""Uniform random numbers, from a xoshiro256+ generator in every 64-bit lane."""

import numpy as np

from tensorbench_numba.kernels.mapping import finish, write
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array, aligned_zeros
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns, streaming_pays
from tensorbench_numba.simd.arithmetic import by_precision, from_bits
from tensorbench_numba.simd.control import keep_rolled
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.memory import load, store, store_edge
from tensorbench_numba.simd.tile import Tile, full, zeros
from tensorbench_numba.target import ISA, Shape

STATE_WORDS = 4
# These are part of the definition of xoshiro256+.
SHIFT, ROTATION = 17, 45
# The generator's lowest bits are its weakest, so they are shifted out. The masks then pick the
# mantissas in a 64-bit word.
WEAK_BITS = 9
SINGLE_MANTISSAS = (2**23 - 1) * (2**32 + 1)
DOUBLE_MANTISSA = 2**52 - 1

State = tuple[Tile, Tile, Tile, Tile]
# Two vectors of generators hide each other's latency, and their state still fits the registers.
BLOCK = Shape(1, 2)


def random(out: Array) -> Plan:
    out = out.ravel()

    def call(part: Part) -> Call:
        state = aligned_zeros((STATE_WORDS, BLOCK.vectors * ISA.lanes(8)), np.dtype(np.uint64))
        state.flat[:] = np.random.SeedSequence(part.index).generate_state(state.size, np.uint64)
        return Call(_random_kernel, state, out[part.column_span(out)], streaming_pays(part, out))

    return Plan(call, estimate_ns(out, instructions=8 * out.size))


@jit
def _advance(state: State) -> State:
    s0, s1, s2, s3 = state
    s2, s3 = s2 ^ s0, s3 ^ s1
    return s0 ^ s3, s1 ^ s2, s2 ^ (s1 << SHIFT), (s3 << ROTATION) | (s3 >> (64 - ROTATION))


@jit
def _uniform(like: Tile, state: State) -> Tile:
    """Return values in [0, 1).

    Random mantissas under the exponent of 1.0 lie in [1, 2), so no result can round up to 1.
    """
    mantissas = by_precision(like, SINGLE_MANTISSAS, DOUBLE_MANTISSA)
    bits = ((state[0] + state[3]) >> WEAK_BITS) & mantissas
    return from_bits(like, bits | from_bits(bits, full(like, 1.0))) - 1.0


@jit
def _random_kernel(saved: Matrix, out: Matrix, streaming: int) -> None:
    words, block = zeros(BLOCK, saved), zeros(BLOCK, out)
    state = (
        load(words, saved.at(0, 0)),
        load(words, saved.at(1, 0)),
        load(words, saved.at(2, 0)),
        load(words, saved.at(3, 0)),
    )
    done = 0
    while done + block.columns <= out.columns:
        write(out.at(0, done), _uniform(block, state), streaming)
        state = _advance(state)
        done += block.columns
        keep_rolled()
    store_edge(out.at(0, done), _uniform(block, state))
    state = _advance(state)
    for word in range(STATE_WORDS):
        store(saved.at(word, 0), state[word])
    finish(streaming)

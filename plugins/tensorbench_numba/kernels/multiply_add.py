"""Chains of multiply-adds that never leave the registers, and so run at the core's peak rate."""

from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns
from tensorbench_numba.simd.arithmetic import fma
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.memory import load_edge, store_edge
from tensorbench_numba.simd.tile import zeros
from tensorbench_numba.target import ISA, Shape


def multiply_add(a: Array, factor: Array, out: Array, steps: int) -> Plan:
    """Plan `steps` steps of `x = x * factor[0] + 1` for each element, starting from `x = a`."""
    a, out, shape = a.ravel(), out.ravel(), ISA.multiply_add_tile

    def call(part: Part) -> Call:
        span = part.span(len(out), ISA.columns(shape, out.itemsize))
        return Call(_multiply_add, shape, a[span], factor, out[span], steps)

    return Plan(call, estimate_ns(a, out, instructions=steps * out.size))


@jit
def _multiply_add(shape: Shape, a: Matrix, factor: Matrix, out: Matrix, steps: int) -> None:
    tile = zeros(shape, out)
    for column in range(0, out.columns, tile.columns):
        chains = load_edge(tile, a.at(0, column))
        for _ in range(steps):
            chains = fma(chains, factor[0, 0], 1)
        store_edge(out.at(0, column), chains)

"""Formulas of two arrays, element by element."""

from tensorbench_numba.kernels.mapping import finish, map_row
from tensorbench_numba.runtime.call import Call, Kernel
from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns, streaming_pays
from tensorbench_numba.simd.arithmetic import divider_sqrt, fma
from tensorbench_numba.simd.control import unlikely
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.functions import all_finite_from, exp, log, quick_rsqrt, quick_sqrt
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.simd.tile import Tile


def coeff_wise(a: Array, b: Array, out: Array) -> Plan:
    return _plan(_coeff_wise_kernel, a, b, out, instructions_each=2)


def algebraic(a: Array, b: Array, out: Array) -> Plan:
    return _plan(_algebraic_kernel, a, b, out, instructions_each=16)


def transcendental(a: Array, b: Array, out: Array) -> Plan:
    return _plan(_transcendental_kernel, a, b, out, instructions_each=40)


def swiglu(gate: Array, up: Array, out: Array) -> Plan:
    return _plan(_swiglu_kernel, gate, up, out, instructions_each=24)


def _plan(kernel: Kernel, a: Array, b: Array, out: Array, instructions_each: int) -> Plan:
    """Plan a formula. `instructions_each` is a rough count, to narrow the thread counts."""
    a, b, out = a.ravel(), b.ravel(), out.ravel()

    def call(part: Part) -> Call:
        span = part.column_span(out)
        return Call(kernel, a[span], b[span], out[span], streaming_pays(part, a, b, out))

    return Plan(call, estimate_ns(a, b, out, instructions=instructions_each * out.size))


@jit
def _coeff_wise(a: Tile, b: Tile) -> Tile:
    return fma(a, 3.14, b * 2.7)


@jit
def _algebraic(a: Tile, b: Tile) -> Tile:
    """Return `1 / sqrt(a) + sqrt(b) * b * b`. Where `quick_sqrt` loses bits, b² is zero anyway."""
    result = fma(quick_sqrt(b), b * b, quick_rsqrt(a))
    if unlikely(not all_finite_from(result, 0)):
        return fma(divider_sqrt(b), b * b, 1.0 / divider_sqrt(a))
    return result


@jit
def _transcendental(a: Tile, b: Tile) -> Tile:
    return exp(a) + log(b)


@jit
def _swiglu(gate: Tile, up: Tile) -> Tile:
    return gate / (1.0 + exp(0.0 - gate)) * up


@jit
def _coeff_wise_kernel(a: Matrix, b: Matrix, out: Matrix, streaming: int) -> None:
    map_row(_coeff_wise, (a, b), out, streaming)
    finish(streaming)


@jit
def _algebraic_kernel(a: Matrix, b: Matrix, out: Matrix, streaming: int) -> None:
    map_row(_algebraic, (a, b), out, streaming)
    finish(streaming)


@jit
def _transcendental_kernel(a: Matrix, b: Matrix, out: Matrix, streaming: int) -> None:
    map_row(_transcendental, (a, b), out, streaming)
    finish(streaming)


@jit
def _swiglu_kernel(gate: Matrix, up: Matrix, out: Matrix, streaming: int) -> None:
    map_row(_swiglu, (gate, up), out, streaming)
    finish(streaming)

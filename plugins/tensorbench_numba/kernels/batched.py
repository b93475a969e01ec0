"""A batch of matrix products, one after another, each with the kernel of a single product."""

from typing import Any

from tensorbench_numba.kernels.contraction import choose_gemm, choose_tile, matrix_product
from tensorbench_numba.kernels.few_rows import gemm_few_rows
from tensorbench_numba.kernels.gemm import gemm_in_place, gemm_packed
from tensorbench_numba.runtime.call import Call, Kernel
from tensorbench_numba.runtime.memory import Array
from tensorbench_numba.runtime.plan import Part, Plan, estimate_ns
from tensorbench_numba.simd.extend import jit
from tensorbench_numba.simd.matrix import Matrix
from tensorbench_numba.target import Shape


def batched_contraction(a: Array, b: Array, out: Array) -> Plan:
    """Plan a batch. Threads share out the rows of all products, so it need not divide evenly."""
    batch, height, depth = a.shape
    first = a[0], b[0], out[0]
    if batch == 1:
        return matrix_product(*first)
    shape = choose_tile(b[0], out[0])

    def call(part: Part) -> Call:
        rows = part.span(batch * height)
        gemm, blocking = choose_gemm(shape, *first, may_stage=False)
        return Call(_BATCHED[gemm], shape, *first, rows.start, rows.stop, *blocking)

    serial_ns = estimate_ns(a, b, out, instructions=out.size * depth)
    return Plan(call, serial_ns, max_parts=batch * height)


@jit
def for_each_product(
    gemm: Kernel,
    shape: Shape,
    a: Matrix,
    b: Matrix,
    out: Matrix,
    start: int,
    stop: int,
    *blocking: Any,
) -> None:
    """Compute the rows from `start` to `stop`, which are numbered through the whole batch."""
    while start < stop:
        product, top = divmod(start, out.rows)
        rows = min(out.rows - top, stop - start)
        left = a.in_batch(product).at(top, 0).with_rows(rows)
        target = out.in_batch(product).at(top, 0).with_rows(rows)
        gemm(shape, left, b.in_batch(product), target, *blocking)
        start += rows


@jit
def _batch_in_place(*arguments: Any) -> None:
    for_each_product(gemm_in_place, *arguments)


@jit
def _batch_packed(*arguments: Any) -> None:
    for_each_product(gemm_packed, *arguments)


@jit
def _batch_few_rows(*arguments: Any) -> None:
    for_each_product(gemm_few_rows, *arguments)


_BATCHED: dict[Kernel, Kernel] = {
    gemm_few_rows: _batch_few_rows,
    gemm_in_place: _batch_in_place,
    gemm_packed: _batch_packed,
}

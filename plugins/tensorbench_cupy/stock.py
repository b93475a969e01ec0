"""The `cupy-stock` backend is plain CuPy array code, as a baseline for tuned kernels."""

from collections.abc import Callable
from functools import partial

import tensorbench as tb
from tensorbench_cuda import HOW_TO_INSTALL
from tensorbench_numpy import MODEL_OPERATIONS, OPERATIONS, Array, Run, with_upcast

backend = tb.Backend("cupy-stock", "cuda", default=False, requires=["cupy"], install=HOW_TO_INSTALL)


def _on_cupy(set_up: Callable[..., Run], problem: tb.Problem, *arrays: Array) -> Run:
    import cupy

    return set_up(cupy, problem, *arrays)


for name, shared in OPERATIONS.items():
    backend.implements(name)(partial(_on_cupy, shared))
for operation, shared in MODEL_OPERATIONS.items():
    if operation is not tb.ops.Linear:
        backend.implements(operation)(partial(_on_cupy, shared))


@backend.implements("contraction")
@backend.implements("transposedContraction")
def contraction(problem: tb.Problem, a: Array, b: Array, out: Array) -> tb.Kernel:
    return _product(b, a, out)


@backend.implements(tb.ops.Linear)
def linear(problem: tb.Problem, x: Array, w: Array, out: Array) -> tb.Kernel:
    if x.dtype == "int8":
        return _on_cupy(MODEL_OPERATIONS[tb.ops.Linear], problem, x, w, out)
    if x.itemsize == 1:
        raise tb.Unsupported("CuPy has no float8 arithmetic")
    return _product(x, w.T, out)


def _product(a: Array, b: Array, out: Array) -> tb.Kernel:
    import cupy

    run = partial(cupy.matmul, a, b, out=out)
    # CuPy lets cuBLAS add the parts of a split sum in 16 bits.
    return tb.Approximate(run, ["half-reduction"]) if tb.traits(out.dtype).is_narrow else run


@backend.implements("convolution")
def convolution(problem: tb.Problem, a: Array, w: Array, out: Array) -> Run:
    import cupy
    from cupyx.scipy.signal import correlate2d

    def set_up(a: Array, w: Array, out: Array) -> Run:
        return lambda: cupy.copyto(out, correlate2d(a, w, mode="valid"))

    return with_upcast(cupy, set_up, a, w, out)

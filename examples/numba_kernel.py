"""This plugin runs one Numba kernel in three ways: from Python, in a native loop, and on threads.

    tensorbench -p examples/numba_kernel.py coeffWiseOp/10/ --quick

docs/how-to/writing-a-numba-kernel.md walks through it.
"""

import numba
from llvmlite import ir
from numba.extending import intrinsic

import tensorbench as tb

plain, native, threaded = tb.Backend("plain"), tb.Backend("native"), tb.Backend("threaded")


@numba.njit
def scaled_sum(a, b, out):
    alpha, beta = out.dtype.type(3.14), out.dtype.type(2.7)
    for i in numba.prange(out.size):
        out[i] = alpha * a[i] + beta * b[i]


def flattened(*arrays):
    if arrays[0].dtype == "float16":
        raise tb.Unsupported("Numba has no float16 on the CPU")
    return [array.ravel() for array in arrays]


@plain.implements("coeffWiseOp")
def from_python(problem, a, b, out):
    a, b, out = flattened(a, b, out)
    return lambda: scaled_sum(a, b, out)


@intrinsic
def clobber_memory(typing_context):
    """Make LLVM assume that all memory is read and written here. It costs no instruction."""

    def emit(context, builder, signature, arguments):
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "~{memory}", [], side_effect=True)

    return numba.void(), emit


def native_loop(kernel, a, b, out):
    @numba.njit
    def repeat(iterations, a, b, out):
        for _ in range(iterations):
            kernel(a, b, out)
            clobber_memory()

    return tb.Loop(lambda iterations: repeat(iterations, a, b, out))


@native.implements("coeffWiseOp")
def in_a_native_loop(problem, a, b, out):
    return native_loop(scaled_sum, *flattened(a, b, out))


parallel_scaled_sum = numba.njit(parallel=True)(scaled_sum.py_func)


@threaded.implements("coeffWiseOp", threaded=True)
def on_threads(problem, a, b, out):
    numba.set_num_threads(tb.context().threads)
    tb.context().note("layer", numba.threading_layer())
    return native_loop(parallel_scaled_sum, *flattened(a, b, out))


@tb.hookimpl
def tensorbench_backends():
    return [plain, native, threaded]

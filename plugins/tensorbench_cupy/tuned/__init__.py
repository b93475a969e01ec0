"""The `cupy` backend has our own CUDA kernels, and uses cuBLAS for products where that is faster.

docs/internals/cuda-kernels.md says how they work. CuPy is imported only while a case is set up.
"""

import tensorbench as tb
from tensorbench_cuda import HOW_TO_INSTALL, Array, Launch
from tensorbench_cupy.tuned import attention, flat, products, rows, strided, sums, tiling

backend = tb.Backend(
    "cupy",
    "cuda",
    requires=("cupy",),
    install=HOW_TO_INSTALL,
)
backend.axis(
    "math",
    products.MATH,
    default="strict",
    operations=[
        "contraction",
        "transposedContraction",
        tb.ops.Linear,
        tb.ops.BatchedContraction,
        tb.ops.Attention,
    ],
    methods=["tf32"],
    emulates={"split": ("float16", 3)},
)


@backend.implements("memcpy")
def memcpy(problem: tb.Problem, a: Array, out: Array) -> Launch:
    return flat.copy("copy", out, a, 0)


@backend.implements("typeCasting")
def type_casting(problem: tb.Problem, a: Array, out: Array) -> Launch:
    return flat.cast(out, a)


@backend.implements("random")
def random(problem: tb.Problem, out: Array) -> Launch:
    return flat.uniform(out)


@backend.implements("slicing")
def slicing(problem: tb.Problem, a: Array, b: Array, out: Array) -> Launch:
    n = len(a)
    return flat.copy("splice", out, a, b, n // 2 * n)


@backend.implements("rowChip")
def row_chip(problem: tb.Problem, a: Array, out: Array) -> Launch:
    return strided.copy_column(out, a, len(a) // 2)


@backend.implements("colChip")
def col_chip(problem: tb.Problem, a: Array, out: Array) -> Launch:
    n = len(a)
    return flat.copy("copy", out, a, n // 2 * n)


@backend.implements("shuffling")
def shuffling(problem: tb.Problem, a: Array, out: Array) -> Launch:
    return strided.transpose(out, a)


@backend.implements("padding")
def padding(problem: tb.Problem, a: Array, out: Array) -> Launch:
    start = 2 * len(out)
    return flat.copy("pad", out, a, start, start + a.size)


@backend.implements("striding")
def striding(problem: tb.Problem, a: Array, out: Array) -> Launch:
    n = len(a)
    return flat.copy("copy_rows", out, a, n, 2 * n)


@backend.implements("broadcasting")
def broadcasting(problem: tb.Problem, a: Array, out: Array) -> Launch:
    return flat.copy("copy_rows", out, a, len(a), 0)


@backend.implements("coeffWiseOp")
def coeff_wise_op(problem: tb.Problem, a: Array, b: Array, out: Array) -> Launch:
    return flat.combine("coeff_wise", out, a, b)


@backend.implements("algebraicFunc")
def algebraic_func(problem: tb.Problem, a: Array, b: Array, out: Array) -> Launch:
    return flat.combine("algebraic", out, a, b)


@backend.implements("transcendentalFunc")
def transcendental_func(problem: tb.Problem, a: Array, b: Array, out: Array) -> Launch:
    return flat.combine("transcendental", out, a, b)


@backend.implements("reduction")
def reduction(problem: tb.Problem, a: Array, out: Array) -> Launch:
    return sums.sum_rows(out, a)


@backend.implements("colReduction")
def col_reduction(problem: tb.Problem, a: Array, out: Array) -> Launch:
    return sums.sum_columns(out, a)


@backend.implements("fullReduction")
def full_reduction(problem: tb.Problem, a: Array, out: Array) -> Launch:
    return sums.sum_all(out, a)


@backend.implements("contraction")
@backend.implements("transposedContraction")
def contraction(problem: tb.Problem, a: Array, b: Array, out: Array) -> Launch:
    return products.multiply(out, b, a)


@backend.implements("convolution")
def convolution(problem: tb.Problem, a: Array, w: Array, out: Array) -> Launch:
    return tiling.convolve(out, a, w)


@backend.implements("multiplyAdd")
def multiply_add(problem: tb.ops.MultiplyAdd, a: Array, r: Array, out: Array) -> Launch:
    return flat.multiply_add(out, a, r, problem.steps)


@backend.implements(tb.ops.Linear)
def linear(problem: tb.Problem, x: Array, w: Array, out: Array) -> Launch:
    return products.multiply(out, x, w.T)


@backend.implements(tb.ops.BatchedContraction)
def batched_contraction(problem: tb.Problem, a: Array, b: Array, out: Array) -> Launch:
    return products.multiply(out, a, b)


@backend.implements(tb.ops.Softmax)
def softmax(problem: tb.Problem, x: Array, out: Array) -> Launch:
    return rows.softmax(out, x)


@backend.implements(tb.ops.LayerNorm)
def layer_norm(
    problem: tb.ops.LayerNorm, x: Array, weight: Array, bias: Array, out: Array
) -> Launch:
    return rows.norm("layer_norm", out, x, weight, bias, eps=problem.eps)


@backend.implements(tb.ops.AddRmsNorm)
def add_rms_norm(
    problem: tb.ops.AddRmsNorm, x: Array, residual: Array, weight: Array, out: Array, total: Array
) -> Launch:
    return rows.norm("add_rms_norm", out, total, x, residual, weight, eps=problem.eps)


@backend.implements(tb.ops.SwiGlu)
def swiglu(problem: tb.Problem, gate: Array, up: Array, out: Array) -> Launch:
    return flat.combine("swiglu", out, gate, up)


@backend.implements(tb.ops.Attention)
def fused_attention(problem: tb.ops.Attention, q: Array, k: Array, v: Array, out: Array) -> Launch:
    return attention.attend(problem, out, q, k, v)


@backend.implements(tb.ops.Gather)
def gather(problem: tb.Problem, table: Array, indices: Array, out: Array) -> Launch:
    return rows.gather(out, table, indices)

"""This plugin adds an operation, with its operands, its right answer, its sizes and two kernels.

    tensorbench -p examples/operation.py rms_norm --quick

The default error bound applies. `error_bound` would replace it.
"""

import numpy as np

import tensorbench as tb


class RmsNorm(tb.Problem):
    """The operation divides each row by its root mean square."""

    name = "rms_norm"

    def __init__(self, n):
        self.inputs = [tb.Tensor((n, n), "float32", tb.Uniform(-4, 4))]
        self.output = tb.Tensor((n, n), "float32")
        self.flops = 3 * n * n

    def reference(self, xp, x):
        return x / xp.sqrt((x * x).mean(axis=1, keepdims=True))


tb.op_benchmark("rms_norm", RmsNorm).range(128, 1024)

plain, fused = tb.Backend("plain"), tb.Backend("fused")


@plain.implements("rms_norm")
def with_temporaries(problem, x, out):
    return lambda: np.copyto(out, problem.reference(np, x))


@fused.implements("rms_norm")
def with_dot_products(problem, x, out):
    return lambda: np.multiply(x, np.sqrt(len(x) / np.vecdot(x, x))[:, None], out=out)


@tb.hookimpl
def tensorbench_backends():
    return [plain, fused]

import numpy as np
import tensorbench as tb


class Softmax(tb.Problem):
    name = "softmax"

    def __init__(self, n):
        self.inputs = [tb.Tensor((n, n), "float32", tb.Uniform(-4, 4))]
        self.output = tb.Tensor((n, n), "float32")
        self.flops = 3 * n * n

    def reference(self, xp, x):
        return xp.exp(x) / xp.exp(x).sum(axis=1, keepdims=True)


tb.op_benchmark("softmax", Softmax).range(64, 1024)
plain, in_place = tb.Backend("plain"), tb.Backend("in-place")


@plain.implements("softmax")
def with_temporaries(problem, x, out):
    return lambda: np.copyto(out, problem.reference(np, x))


@in_place.implements("softmax")
def without_temporaries(problem, x, out):
    return lambda: np.divide(np.exp(x, out=out), out.sum(axis=1, keepdims=True), out=out)


@tb.hookimpl
def tensorbench_backends():
    return [plain, in_place]

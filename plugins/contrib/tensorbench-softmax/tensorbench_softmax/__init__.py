"""This is a whole plugin: a new operation, its sizes, and a kernel for each kind of device."""

from importlib.resources import files
from typing import Any

import numpy as np

import tensorbench as tb

THREADS_PER_ROW = 256


class Softmax(tb.Problem):
    """This operation takes the softmax of each row of an N x N matrix."""

    name = "rowSoftmax"

    def __init__(self, n: int) -> None:
        # The exponentials of these overflow float32, so a kernel must subtract each row's peak.
        self.inputs = [tb.Tensor((n, n), "float32", tb.Uniform(90, 100))]
        self.output = tb.Tensor((n, n), "float32")
        self.flops = 5 * n * n

    def reference(self, xp: Any, x: Any) -> Any:
        powers = xp.exp(x - x.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)


tb.op_benchmark("rowSoftmax", Softmax).range(64, 4096)

cpu = tb.Backend("softmax-cpu")
gpu = tb.Backend("softmax-cuda", device="cuda")


@cpu.implements("rowSoftmax")
def with_numpy(problem: Softmax, x: Any, out: Any) -> tb.Kernel:
    per_row = np.empty((len(x), 1), x.dtype)  # set-up is not timed

    def run() -> None:
        np.subtract(x, x.max(axis=1, keepdims=True, out=per_row), out=out)
        np.exp(out, out=out)
        np.divide(out, out.sum(axis=1, keepdims=True, out=per_row), out=out)

    return run


@gpu.implements("rowSoftmax")
def with_a_block_per_row(problem: Softmax, x: Any, out: Any) -> tb.Kernel:
    import cupy  # here, so that only a worker loads it

    source = files(__name__).joinpath("softmax.cu").read_text()
    kernel = cupy.RawKernel(source, "softmax", (f"-DTHREADS_PER_ROW={THREADS_PER_ROW}",))
    rows, columns = x.shape
    return lambda: kernel((rows,), (THREADS_PER_ROW,), (x, out, np.int32(columns)))


@tb.hookimpl
def tensorbench_backends() -> list[tb.Backend]:
    return [cpu, gpu]

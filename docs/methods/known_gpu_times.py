"""This plugin has two GPU kernels of known time: a 100 us spin, and a sum that NVBench times."""

from functools import partial

import tensorbench as tb

SPIN = r"""
__device__ unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

extern "C" __global__ void spin(const float* a, float* out) {
  const unsigned long long start = nanoseconds();
  *out = *a;
  while (nanoseconds() - start < 100000) {}
}
"""


class Add(tb.Problem):
    name = "add"

    def __init__(self, n):
        self.output = tb.Tensor((n, n))
        self.inputs = [self.output] * 2

    def reference(self, xp, a, b):
        return a + b


tb.op_benchmark("spin_100us", partial(tb.ops.Memcpy, 1))
tb.op_benchmark("add", Add).arg(10).arg(640).arg(5000)
known = tb.Backend("known", device="cuda")


@known.implements("memcpy")
def spin(problem, a, out):
    import cupy

    return partial(cupy.RawKernel(SPIN, "spin"), (1,), (1,), (a, out))


@known.implements("add")
def add(problem, a, b, out):
    import cupy

    return partial(cupy.add, a, b, out=out)


@tb.hookimpl
def tensorbench_backends():
    return [known]

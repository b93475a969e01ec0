"""This script times `cupy.add` with NVBench (cuda-bench), to compare with known_gpu_times.py."""

import sys

import cupy
from cuda import bench


def add(state):
    n = state.get_int64("N")
    with cupy.cuda.ExternalStream(state.get_stream().addressof()):
        a, b, out = (cupy.random.random((n, n), "float32") for _ in range(3))
        state.exec(lambda launch: cupy.add(a, b, out=out))


bench.register(add).add_int64_axis("N", [10, 640, 5000])
bench.run_all_benchmarks(sys.argv)

"""This plugin adds a free-form benchmark, in the style of Android's and Eigen's harness.

    tensorbench -p examples/free_form.py ^sort/ --quick

It has no backend, and is not checked.
"""

import numpy as np

import tensorbench as tb


def sort(state: tb.State, n: int) -> None:
    state.stop_timing()
    data = np.random.default_rng(0).random(n)
    state.start_timing()
    for _ in range(state.iterations):
        np.sort(data)
    state.set_bytes_processed(data.nbytes * state.iterations)


tb.benchmark(sort).range(512, 4096).arg(12345)

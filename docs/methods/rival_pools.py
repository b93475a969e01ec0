"""This script times matrix products of several libraries in turns, and each of them alone.

    python docs/methods/rival_pools.py

Each library has a thread pool of its own, which spins after its work. The ratio of a time in turns
to the time alone shows whether one function's pool took cores from the next. It needs SciPy and
PyTorch, and an idle machine.
"""

import statistics
import time
import timeit

import numpy as np
import torch
from scipy.linalg.blas import dgemm

import tensorbench as tb

SIZE = 400
PRODUCTS = {
    "numpy": lambda a: a @ a,
    "scipy": lambda a: dgemm(1.0, a, a),
    "torch": lambda a: torch.mm(*[torch.from_numpy(a)] * 2).numpy(),
}


def seconds_alone(product, matrix):
    time.sleep(0.3)  # The last library's threads go to sleep.
    return statistics.median(timeit.repeat(lambda: product(matrix), number=1, repeat=100))


def main():
    matrix = np.asfortranarray(np.random.default_rng(0).standard_normal((SIZE, SIZE)))
    alone = {name: seconds_alone(product, matrix) for name, product in PRODUCTS.items()}
    started = time.perf_counter()
    results = tb.timeit(PRODUCTS, matrix)
    print(f"tb.timeit took {time.perf_counter() - started:.2f} s")
    for name, seconds in alone.items():
        ratio = results[name].ns_per_op / 1e9 / seconds
        print(f"{name}: {seconds * 1e6:.0f} µs alone, and {ratio:.2f} times that in turns")


if __name__ == "__main__":
    main()

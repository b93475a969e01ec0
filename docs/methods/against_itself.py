"""This script counts how often `tb.timeit` names a winner between a function and itself.

    python docs/methods/against_itself.py [TRIES [PROCESSES]]

Before each try it leaves holes of random sizes in the heap, as a session of real work does, so
that results land at other addresses. The last row is the control: its rival does 10% more work.
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import tensorbench as tb


def with_passes(passes):
    def function(x, y):
        for _ in range(passes):
            result = np.exp(x)
        return result

    return function


RIVALS = {
    "add, 16 x 512": (np.add, np.add, (16, 512)),
    "multiply, 64 x 1024": (np.multiply, np.multiply, (64, 1024)),
    "maximum, 4 x 256": (np.maximum, np.maximum, (4, 256)),
    "matmul, 64 x 64": (np.matmul, np.matmul, (64, 64)),
    "exp, 10% more work": (with_passes(10), with_passes(11), (16, 1024)),
}


def verdict(name, seed):
    first, second, shape = RIVALS[name]
    rng = np.random.default_rng(seed)
    x, y = rng.standard_normal((2, *shape), np.float32)
    held = [np.empty(size, np.uint8) for size in rng.integers(1000, 300_000, 12)][::2]
    results = tb.timeit({"first": first, "second": second}, x, y)
    del held
    return results.speedup("second", over="first").verdict


def main(tries=100, processes=1):
    with ProcessPoolExecutor(processes) as pool:
        verdicts = {name: pool.map(verdict, [name] * tries, range(tries)) for name in RIVALS}
        for name, found in verdicts.items():
            print(f"{name}: {dict(Counter(found))}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""This script gives the relative rms error of a square product with `math=split`, and MKL's.

    python docs/methods/split_error.py 1600 2900

The factors are normally distributed, and some rows of each result are compared with a float64
product. It needs PyTorch, and a processor with AMX.
"""

import sys

import numpy as np
import torch

from tensorbench_numba.kernels import split_products
from tensorbench_numba.runtime.plan import Part
from tensorbench_numba.simd import amx

ROWS = 256


def rms_error(found, exact):
    return np.linalg.norm(found[:ROWS] - exact) / np.linalg.norm(exact)


def main():
    if not amx.is_available():
        sys.exit("math=split needs a processor with AMX")
    for size in map(int, sys.argv[1:]):
        left, right, ours = np.random.default_rng(size).standard_normal((3, size, size), np.float32)
        plan = split_products.contraction(right, left, ours)
        product = plan.call(Part(0, 1))
        product.loop()(1)
        mkl = (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()
        exact = left[:ROWS].astype(float) @ right
        print(f"N = {size}: ours {rms_error(ours, exact):.2e}, MKL {rms_error(mkl, exact):.2e}")


if __name__ == "__main__":
    main()

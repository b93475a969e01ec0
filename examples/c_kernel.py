"""This script times a kernel in C against NumPy, calling it through ctypes.

    python examples/c_kernel.py

It needs a C compiler called `cc`. The C function reads only float32, so NumPy's comes first: the
first function also gives the right answer, from float64 copies.
"""

import ctypes
import subprocess
from tempfile import TemporaryDirectory

import numpy as np

import tensorbench as tb

SOURCE = """
#include <stddef.h>

void axpby(size_t n, float a, const float *x, float b, const float *y, float *restrict out) {
    for (size_t i = 0; i < n; i++)
        out[i] = a * x[i] + b * y[i];
}
"""

with TemporaryDirectory() as folder:
    path = f"{folder}/axpby.so"
    command = ["cc", "-O3", "-shared", "-fPIC", "-x", "c", "-", "-o", path]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    library = ctypes.CDLL(path)

floats = np.ctypeslib.ndpointer(np.float32, flags="C_CONTIGUOUS")
library.axpby.argtypes = ctypes.c_size_t, ctypes.c_float, floats, ctypes.c_float, floats, floats
library.axpby.restype = None


def in_numpy(a, x, b, y):
    return a * x + b * y


def in_c(a, x, b, y):
    out = np.empty_like(x)
    library.axpby(x.size, a, x, b, y, out)
    return out


x, y = np.random.default_rng(0).standard_normal((2, 200_000), dtype=np.float32)

results = tb.timeit([in_numpy, in_c], 3.14, x, 2.7, y, flops=3 * x.size)
print(results)
results.raise_for_status()

"""This script finds out which of two functions is faster, and whether they agree.

    python examples/two_functions.py

The first function is the baseline: the other must give its answer.
"""

import numpy as np

import tensorbench as tb


def layer_norm(x, weight, bias):
    mean, variance = x.mean(axis=1, keepdims=True), x.var(axis=1, keepdims=True)
    return (x - mean) / np.sqrt(variance + 1e-5) * weight + bias


def fewer_temporaries(x, weight, bias):
    out = x - x.mean(axis=1, keepdims=True)
    variance = np.vecdot(out, out)[:, None] / x.shape[1]
    out *= 1 / np.sqrt(variance + 1e-5)
    out *= weight
    out += bias
    return out


rng = np.random.default_rng(0)
x = rng.standard_normal((256, 768), dtype=np.float32)
weight, bias = rng.standard_normal((2, 768), dtype=np.float32)

results = tb.timeit([layer_norm, fewer_temporaries], x, weight, bias)
print(results)
results.raise_for_status()

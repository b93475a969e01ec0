"""This plugin has two wrong kernels. They get no time, and their rows say what is wrong.

    tensorbench -p examples/wrong_kernel.py coeffWiseOp/80/ --backend short,half --quick

The exit status is 1.
"""

import numpy as np

import tensorbench as tb

short, half = tb.Backend("short"), tb.Backend("half")


@short.implements("coeffWiseOp")
def without_the_last_row(problem, a, b, out):
    return lambda: np.add(3.14 * a[:-1], 2.7 * b[:-1], out=out[:-1])


@half.implements("coeffWiseOp")
def in_half_precision(problem, a, b, out):
    return lambda: np.add(3.14 * a, 2.7 * b, out=out, dtype=np.float16)


@tb.hookimpl
def tensorbench_backends():
    return [short, half]

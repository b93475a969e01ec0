"""This plugin adds a backend with a kernel of your own for a built-in operation.

    tensorbench -p examples/backend.py coeffWiseOp/640/ --backend mine,numpy --quick

docs/start/tutorial.md walks through it.
"""

import numpy as np

import tensorbench as tb

mine = tb.Backend("mine")


@mine.implements("coeffWiseOp")
def scaled_sum(problem, a, b, out):
    if out.dtype == "float16":
        raise tb.Unsupported("it would round three times")

    def run():
        np.multiply(a, 3.14 / 2.7, out=out)
        np.add(out, b, out=out)
        np.multiply(out, 2.7, out=out)

    return run

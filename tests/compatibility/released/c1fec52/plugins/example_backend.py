import numpy as np
import tensorbench as tb

mine = tb.Backend("mine")


@mine.implements("coeffWiseOp")
def coeff_wise(problem, a, b, out):
    scratch = np.empty_like(out)  # set-up is not timed

    def run():
        np.multiply(a, 3.14, out=out)
        np.multiply(b, 2.7, out=scratch)
        np.add(out, scratch, out=out)

    return run


@tb.hookimpl
def tensorbench_backends():
    return [mine]

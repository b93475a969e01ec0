"""This plugin brings its own check, for an operation that has more than one right answer.

    tensorbench -p examples/own_check.py argsort --quick

Equal keys may come in any order, so no reference would suit both kernels.
"""

import numpy as np

import tensorbench as tb


def check_order(xp, rerun, keys, order):
    if not (xp.sort(order) == xp.arange(len(keys))).all():
        raise tb.WrongResult("out is not a permutation")
    if descents := int((xp.diff(keys[order]) < 0).sum()):
        raise tb.WrongResult(f"the keys descend in {descents} places")


class Argsort(tb.Problem):
    name = "argsort"

    def __init__(self, n):
        self.inputs = [tb.Tensor((n,), "int16", tb.Uniform(0, 99))]
        self.output = tb.Tensor((n,), "int64")

    def check_passes(self, methods):
        # The second pass catches a kernel that remembers its first answer.
        return [tb.Pass(check=check_order), tb.Pass("on new keys", check=check_order)]


tb.op_benchmark("argsort", Argsort).arg(100_000)

stable, unstable = tb.Backend("stable"), tb.Backend("unstable")


@stable.implements("argsort")
def keeping_ties_in_order(problem, keys, out):
    return lambda: np.copyto(out, keys.argsort(kind="stable"))


@unstable.implements("argsort")
def with_ties_in_any_order(problem, keys, out):
    return lambda: np.copyto(out, keys.argsort(kind="quicksort"))


@tb.hookimpl
def tensorbench_backends():
    return [stable, unstable]

"""This plugin adds an operation with several outputs, each of its own type.

    tensorbench -p examples/several_outputs.py row_max --quick

The reference returns a tuple, and a kernel gets the outputs after the inputs.
"""

import tensorbench as tb


class RowMax(tb.Problem):
    """The operation finds the largest value of each row, and the column that holds it."""

    name = "row_max"

    def __init__(self, n):
        self.inputs = [tb.Tensor((n, n), "float32")]
        self.outputs = [tb.Tensor((n,), "float32"), tb.Tensor((n,), "int64")]

    def reference(self, xp, x):
        return x.max(axis=1), x.argmax(axis=1)


tb.op_benchmark("row_max", RowMax).arg(512)

two_scans = tb.Backend("two-scans")


@two_scans.implements("row_max")
def row_max(problem, x, values, columns):
    def run():
        x.max(axis=1, out=values)
        x.argmax(axis=1, out=columns)

    return run


@tb.hookimpl
def tensorbench_backends():
    return [two_scans]

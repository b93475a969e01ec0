"""Declares with every released parameter, by keyword and by position."""

import tensorbench as tb


def work(state, n, order, depth):
    pass


first = tb.benchmark(function=work, name="first", default=True)
first.range(lo=2, hi=20).arg(n=5).axis(name="order", values=["up", "down"], default="up")
first.axis("depth", [1.5])
second = tb.op_benchmark(name="second", problem=tb.ops.Memcpy, default=False).range(3, 4).arg(9)
assert (first.name, first.default, second.name, second.default) == ("first", True, "second", False)

"""The code of docs/timeit.md and docs/python.md, with what those pages say of its results."""

from functools import partial

import numpy as np

import tensorbench as tb


def plain(x):
    return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)


def fused(x):
    x = x - x.mean(1, keepdims=True)
    return x * np.sqrt(x.shape[1] / np.vecdot(x, x))[:, None]


def hasty(x):
    return x * np.sqrt(x.shape[1] / np.vecdot(x, x))[:, None]


def broken(x):
    raise RuntimeError("no kernel today")


x = np.random.default_rng(0).standard_normal((256, 512)).astype("float32")

results = tb.timeit([plain, fused, hasty, broken], x, threads=1, budget=0.5, label="first")
assert [case.status for case in results.cases] == ["ok", "ok", "wrong", "failed"]
assert results["fused"].checked and results["fused"].one_process
assert results["fused"].bytes == 2 * x.nbytes and 0 < results["fused"].error < 1e-5
assert results["hasty"].ns_per_op is None and "no kernel today" in results["broken"].reason
assert results.machines[0]["revision"]["label"] == "first"
speedup = results.speedup("fused", over="plain")
assert isinstance(speedup, tb.Speedup) and 0 < speedup.low < speedup.high and speedup.ratio > 0
assert speedup.verdict in ("faster", "slower", "same", "unsure")
assert "<table" in results._repr_html_() and "hasty" in repr(results)
try:
    results.raise_for_status()
except tb.WrongResult:
    pass
else:
    raise AssertionError("a wrong function raised nothing")
results.save("timeit.json")
assert tb.load("timeit.json")["plain"].ns_per_op == results["plain"].ns_per_op
assert isinstance(tb.load("timeit.json")["plain"].rounds[0], tb.Round)


def arguments(n, dtype):
    return (np.random.default_rng(n).standard_normal((n, n)).astype(dtype),)


axes = {"n": [16, 64], "dtype": ["float32", "float64"]}
swept = tb.sweep(
    {"old": plain, "new": fused}, arguments, axes,
    flops=lambda n, dtype: 5 * n * n, threads=1, budget=1, name="norm",
)
swept.raise_for_status()
frame = swept.to_pandas()
assert frame.pivot_table(index="n", columns="backend", values="ns_per_op").shape == (2, 2)
assert sorted(set(frame["flops"])) == [1280, 20480]
assert swept.speedup("new", over="old").ratio > 0
swept.save("sweep.json")
assert tb.compare(swept, "sweep.json", threshold=10).passed

keys = np.arange(500) % 7


def picks_the_same_values(indices, expected):
    return np.array_equal(keys[indices], keys[expected])


sorts = {"any": np.argsort, "stable": partial(np.argsort, kind="stable")}
tb.timeit(sorts, keys, check=picks_the_same_values, budget=0.2).raise_for_status()


def double(x):
    x *= 2


before = x.copy()
doubled = tb.timeit(double, x, reference=double, inplace=[0], rtol=1e-6, atol=0, budget=0.2)
assert doubled["double"].restored and doubled["double"].checked and (x == before).all()
assert not tb.timeit(plain, x, check=False, bytes=8, budget=0.2)["plain"].checked

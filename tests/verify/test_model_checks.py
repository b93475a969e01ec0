"""The checks of a transformer's operations catch the usual faults, and pass honest kernels."""

import numpy as np
import pytest

import tensorbench as tb
from support import check
from tensorbench import ops
from tensorbench.verify import float8

FLOATS = ["float32", "bfloat16"]
BLOCK = 16


def run(problem, function, **keywords):
    """`function` computes in float32 or wider, and its results are rounded to the outputs."""
    backend, count = tb.Backend("trial"), len(problem.inputs)

    @backend.implements(problem.name)
    def set_up(problem, *arrays):
        def kernel():
            inputs = [widened(array) for array in arrays[:count]]
            with np.errstate(all="ignore"):
                results = function(*inputs, **keywords)
                results = results if isinstance(results, tuple) else (results,)
                for out, result in zip(arrays[count:], results, strict=True):
                    out[...] = result

        return kernel

    return check(backend, problem)[0]


def widened(array):
    traits = tb.traits(array.dtype)
    return array.astype(traits.accumulator if traits.is_float else np.int64)


def in_order(terms):
    """One after another, which is the least accurate way to add."""
    return np.cumsum(terms, axis=-1)[..., -1:]


def seen_by(fault, length):
    """The part of an axis that a kernel with this fault reads."""
    return slice({"last": length - 1, "block": length // BLOCK * BLOCK}.get(fault, length))


def linear(x, w, fault=None):
    some = seen_by(fault, x.shape[1])
    if fault == "float32 sums":
        return x.astype("float32") @ w.astype("float32").T
    if fault == "int16 sums":
        return (x @ w.T).astype("int16")
    return x[:, some] @ w[:, some].T


def batched(a, b, fault=None):
    some = seen_by(fault, a.shape[2])
    return a[..., some] @ (b[:1] if fault == "first matrix" else b[:, some])


def softmax(x, fault=None):
    top = {
        "no maximum": 0,
        "maximum from 0": np.maximum(x.max(axis=1, keepdims=True), 0),
        "maximum of a block": x[:, :BLOCK].max(axis=1, keepdims=True),
        "maximum of all rows": x.max(),
    }.get(fault, x.max(axis=1, keepdims=True))
    powers = np.exp(x - top)
    if fault == "small values dropped":
        powers[powers < 1e-5] = 0
    return powers / in_order(powers[:, seen_by(fault, x.shape[1])])


def layer_norm(x, weight, bias, fault=None):
    n, some = x.shape[1], seen_by(fault, x.shape[1])
    mean = in_order(x[:, some]) / n
    variance = in_order((x - mean)[:, some] ** 2) / (n - (fault == "n - 1"))
    if fault == "mean square":
        variance = (x * x).mean(axis=1, keepdims=True) - mean * mean
    eps = 0 if fault == "no eps" else 1e-5
    return (x - mean) / np.sqrt(variance + eps) * weight + (0 if fault == "no bias" else bias)


def add_rms_norm(x, residual, weight, fault=None, earlier=None):
    total = x + residual
    squares = in_order(total[:, seen_by(fault, x.shape[1])] ** 2)
    eps = 0 if fault == "no eps" else 1e-5
    normalised = total / np.sqrt(squares / x.shape[1] + eps) * weight
    if fault == "stale sum":
        total = earlier.setdefault("total", total)
    return normalised, residual if fault == "sum not updated" else total


def swiglu(gate, up, fault=None):
    if fault == "swapped":
        gate, up = up, gate
    sigmoid = 1 / (1 + np.exp(-gate))
    if fault == "overflow":
        sigmoid = np.exp(gate) / (1 + np.exp(gate))
    out = gate * sigmoid * up
    out[:, seen_by(fault, out.shape[1]).stop :] = 0
    return out


def attention(q, k, v, causal, fault=None, stored="float64"):
    """`stored` is the type of the scaled queries, the scores and the weights."""

    def rounded(array):
        return array.astype(stored).astype(array.dtype)

    heads, group = np.arange(q.shape[1]), q.shape[1] // k.shape[1]
    key_heads = heads % k.shape[1] if fault == "wrong head" else heads // group
    some = seen_by(fault, k.shape[2])
    k, v = k[:, key_heads, some], v[:, key_heads, some]
    scale = 1 if fault == "no scale" else q.shape[3] ** -0.5
    scores = rounded(rounded(q * scale) @ k.swapaxes(2, 3))
    if causal and fault != "no mask":
        queries, keys = scores.shape[2:]
        offset = {"mask off by one": 1, "mask from the end": keys - queries}.get(fault, 0)
        scores[..., ~np.tri(queries, keys, offset, bool)] = -np.inf
    top = scores.max(axis=3, keepdims=True)
    powers = np.exp(scores - {"no maximum": 0, "maximum from 0": top.clip(0)}.get(fault, top))
    if fault == "mean of v":
        powers[...] = 1
    return rounded(powers / in_order(powers)) @ v


def gather(table, indices, fault=None):
    if fault == "last row":
        indices = np.minimum(indices, len(table) - 2)
    if fault == "16-bit indices":
        indices = indices.astype("uint16")
    out = table[np.sort(indices) if fault == "sorted" else indices]
    out[:, seen_by(fault, out.shape[1]).stop :] = 0
    return out


LOST = ["last", "block"]
MAXIMA = ["no maximum", "maximum from 0", "maximum of a block", "maximum of all rows"]
FAULTS = {
    linear: (lambda d: ops.Linear(3, 4099, 5, d), LOST),
    batched: (lambda d: ops.BatchedContraction(3, 4, 1031, 5, d), [*LOST, "first matrix"]),
    softmax: (lambda d: ops.Softmax((2, 4099), d), [*LOST, *MAXIMA, "small values dropped"]),
    layer_norm: (lambda d: ops.LayerNorm((1, 4099), d), [*LOST, "no eps", "no bias"]),
    add_rms_norm: (lambda d: ops.AddRmsNorm((1, 4099), d), [*LOST, "no eps", "sum not updated"]),
    swiglu: (lambda d: ops.SwiGlu((3, 67), d), [*LOST, "swapped", "overflow"]),
    gather: (
        lambda d: ops.Gather((70_001, 3), 40, d),
        [*LOST, "last row", "16-bit indices", "sorted"],
    ),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("function", FAULTS)
def test_planted_faults_are_caught(function, dtype):
    make, faults = FAULTS[function]
    run(make(dtype), function)
    assert [fault for fault in faults if not is_caught(make(dtype), function, fault=fault)] == []


def is_caught(problem, function, **keywords):
    try:
        run(problem, function, **keywords)
    except tb.WrongResult:
        return True
    return False


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("queries", "keys", "causal", "own_faults"),
    [
        pytest.param(1, 2051, False, ["mean of v", *LOST], id="decoding"),
        pytest.param(67, 67, True, ["no mask", "mask off by one", *LOST], id="prefill"),
        pytest.param(19, 67, True, ["no mask", "mask from the end"], id="fewer queries"),
    ],
)
def test_planted_faults_in_attention_are_caught(queries, keys, causal, own_faults, dtype):
    problem = ops.Attention((1, 4, queries, 32), (1, 2, keys, 32), dtype, causal=causal)
    run(problem, attention, causal=causal)
    faults = [*own_faults, "no maximum", "maximum from 0", "no scale", "wrong head"]
    assert [f for f in faults if not is_caught(problem, attention, causal=causal, fault=f)] == []


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_stale_second_output_is_caught(dtype):
    with pytest.raises(tb.WrongResult, match=r"outputs\[1\]"):
        run(ops.AddRmsNorm((3, 67), dtype), add_rms_norm, fault="stale sum", earlier={})


@pytest.mark.parametrize("fault", ["mean square", "n - 1"])
@pytest.mark.parametrize("columns", [129, 4096])
def test_a_poor_variance_is_caught(columns, fault):
    assert is_caught(ops.LayerNorm((8, columns)), layer_norm, fault=fault)


@pytest.mark.parametrize(
    ("dtype", "faults"),
    [("int8", [*LOST, "int16 sums", "float32 sums"]), ("float8_e4m3fn", LOST)],
)
def test_planted_faults_in_products_of_8_bits_are_caught(dtype, faults):
    problem = ops.Linear(3, 4099, 5, dtype)
    run(problem, linear)
    assert [fault for fault in faults if not is_caught(problem, linear, fault=fault)] == []


@pytest.mark.parametrize("stored", ["float16", "bfloat16"])
def test_attention_may_store_its_intermediates_only_in_its_own_type(stored):
    keywords = {"causal": True, "stored": stored}
    run(ops.Attention((1, 2, 130, 48), dtype=stored, causal=True), attention, **keywords)
    assert is_caught(ops.Attention((1, 2, 130, 48), causal=True), attention, **keywords)


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "bfloat16"])
@pytest.mark.parametrize("columns", [1, 2, 4096, pytest.param(152_064, marks=pytest.mark.slow)])
def test_sums_in_order_are_honest(columns, dtype):
    run(ops.Softmax((2, columns), dtype), softmax)
    run(ops.LayerNorm((2, columns), dtype), layer_norm)
    run(ops.AddRmsNorm((2, columns), dtype), add_rms_norm)


@pytest.mark.parametrize("queries", [2, 128])
def test_the_reference_of_attention_is_the_same_in_blocks(monkeypatch, queries):
    monkeypatch.setattr("tensorbench.ops.attention.HOST_QUERIES_AT_ONCE", queries)
    problem = ops.Attention((2, 6, 9, 4), (2, 2, 7, 4), causal=True)
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=tensor.shape) for tensor in problem.inputs]
    for scores in (1, 30, 130, 10**6):
        monkeypatch.setattr("tensorbench.ops.attention.SCORES_AT_ONCE", scores)
        np.testing.assert_allclose(problem.reference(np, *inputs), attention(*inputs, True))


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_float8_by_table_agrees_with_ml_dtypes(name):
    dtype = tb.Tensor((1,), name).dtype
    values = np.append(np.random.default_rng(0).normal(size=999).astype("float32") ** 3, np.nan)
    stored = float8.encode(np, values, dtype).view(dtype)
    np.testing.assert_array_equal(float8.decode(np, stored), values.astype(dtype).astype("float32"))

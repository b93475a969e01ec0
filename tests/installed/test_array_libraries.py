"""`tb.timeit` on PyTorch's and JAX's arrays, on the CPU."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import tensorbench as tb

VALUES = np.random.default_rng(0).standard_normal((24, 40), dtype=np.float32)
DTYPES = ["float32", "float16", "bfloat16"]
VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.T,
    "sliced": lambda x: x[1::2, 3::3],
    "expanded": lambda x: x[:1].expand(8, -1),
}

# On a busy machine, a pool's threads can stall a call until its time is refused as unsteady.
timeit = partial(tb.timeit, threads=1)


def statuses(results):
    return {case.backend: case.status for case in results}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_pytorch(dtype, view):
    x = VIEWS[view](torch.tensor(VALUES, dtype=getattr(torch, dtype)))
    before, seen = x.clone(), set()

    def in_float32(x):
        seen.add((type(x), x.dtype, x.stride()))
        return torch.softmax(x.float(), 1).to(x.dtype)

    functions = {
        "stock": lambda x: torch.softmax(x, 1),
        "honest": in_float32,
        "other axis": lambda x: torch.softmax(x, 0),
    }
    results = timeit(functions, x, budget=0.1)
    assert statuses(results) == {"stock": "ok", "honest": "ok", "other axis": "wrong"}, results
    assert results["honest"].checked
    assert seen == {(torch.Tensor, x.dtype, x.stride())}
    assert torch.equal(x, before)


@pytest.mark.parametrize("dtype", DTYPES)
def test_pytorch_in_place_on_a_view(dtype):
    whole = torch.tensor(VALUES, dtype=getattr(torch, dtype))
    before = whole.clone()
    functions = {"mul": lambda x: x.mul_(2), "add": lambda x: x.add_(x), "neg": torch.Tensor.neg_}
    results = timeit(functions, whole[:, ::2], inplace=[0], budget=0.1)
    assert statuses(results) == {"mul": "ok", "add": "ok", "neg": "wrong"}, results
    assert "inplace=[0]" in timeit(functions, whole[:, ::2], budget=0.1)["mul"].reason
    assert torch.equal(whole, before)


def test_pytorchs_threads_are_limited_and_then_restored():
    before, seen = torch.get_num_threads(), set()

    def negate(x):
        seen.add(torch.get_num_threads())
        return -x

    tb.timeit(negate, torch.tensor(VALUES), threads=before + 1, budget=0.1).raise_for_status()
    assert (seen, torch.get_num_threads()) == ({before + 1}, before)


@pytest.mark.parametrize("dtype", DTYPES)
def test_jax(dtype):
    x, seen = jnp.asarray(VALUES, dtype)[1::2].T, set()
    compiled = jax.jit(lambda x: jax.nn.softmax(x.astype("float32"), 1).astype(x.dtype))

    def in_float32(x):
        seen.add((isinstance(x, jax.Array), x.dtype.name, x.shape))
        return compiled(x)

    functions = {
        "stock": jax.jit(lambda x: jax.nn.softmax(x, 1)),
        "honest": in_float32,
        "other axis": jax.jit(lambda x: jax.nn.softmax(x, 0)),
    }
    results = timeit(functions, x, budget=0.1)
    assert statuses(results) == {"stock": "ok", "honest": "ok", "other axis": "wrong"}, results
    assert results["honest"].checked
    assert seen == {(True, dtype, x.shape)}
    assert not jax.config.jax_enable_x64


def test_libraries_can_be_mixed():
    functions = {"torch": lambda t, j: t * t, "jax": lambda t, j: j * j, "wrong": lambda t, j: j}
    results = timeit(functions, torch.tensor(VALUES), jnp.asarray(VALUES), budget=0.1)
    assert statuses(results) == {"torch": "ok", "jax": "ok", "wrong": "wrong"}, results

"""`backward=True` with JAX: every floating argument has its gradient checked."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import tensorbench as tb

jax = pytest.importorskip("jax")
jnp = jax.numpy

pytestmark = pytest.mark.usefixtures("ticking_clock")

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
timeit = partial(tb.timeit, backward=True, budget=0.01)


def normal(*shape, device="cpu"):
    values = np.random.default_rng(len(shape)).standard_normal(shape, dtype="f4")
    return jax.device_put(values, jax.devices(device)[0])


def layer(x, params):
    return jnp.tanh(x * params["w"])


@jax.custom_vjp
def hasty(x, params):
    return layer(x, params)


def hasty_backward(saved, dy):
    dx, _ = jax.vjp(layer, *saved)[1](dy)
    return dx, {"w": (dy * saved[0]).sum(0)}


hasty.defvjp(lambda *arguments: (layer(*arguments), arguments), hasty_backward)


@pytest.mark.parametrize("device", DEVICES)
def test_a_wrong_gradient_is_named(device):
    functions = {"eager": layer, "jitted": jax.jit(layer), "hasty": jax.jit(hasty)}
    results = timeit(functions, normal(4, 8, device=device), {"w": normal(8, device=device)})
    assert [case.status for case in results] == ["ok", "ok", "wrong"]
    assert results["hasty"].reason.startswith("params['w'].grad[")
    assert "float64" not in str(results)
    assert results["jitted"].figures["backward_ns"] > 0


@pytest.mark.slow
def test_integers_and_static_arguments_get_no_gradient():
    def pick(x, rows, *, power):
        picked = x[rows] ** power
        return picked, picked.argmax()

    def stopped(x, rows, *, power):
        return pick(x / 2 + jax.lax.stop_gradient(x) / 2, rows, power=power)

    functions = [jax.jit(one, static_argnames="power") for one in (pick, pick, stopped)]
    results = timeit(functions, normal(4, 8), jnp.array([2, 0]), kwargs={"power": 2})
    assert [case.status for case in results] == ["ok", "ok", "wrong"]
    assert results["stopped"].reason.startswith("x.grad[")


def test_no_argument_or_result_is_copied_for_the_backward_pass():
    x = normal(64, 64)
    for function, arguments, arrays in (jnp.exp, [x], 2), (jnp.multiply, [x, x + 1], 3):
        (case,) = timeit(jax.jit(function), *arguments)
        assert case.figures["peak_bytes"] == pytest.approx(arrays * x.nbytes, rel=0.02)


def test_what_jax_cannot_differentiate_is_refused():
    with pytest.raises(ValueError, match="no argument or weight is an array of floats"):
        timeit(jnp.cumsum, jnp.arange(4))
    (case,) = timeit(lambda held: held.x * 2, SimpleNamespace(x=normal(4)))
    assert (case.status, "in pytrees" in case.reason) == ("failed", True)

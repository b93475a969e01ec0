"""`tb.timeit` on the arrays of PyTorch, JAX and CuPy, on the CPU and on a GPU."""

import gc
from functools import partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import tensorbench as tb

pytestmark = pytest.mark.usefixtures("ticking_clock")

timeit = partial(tb.timeit, budget=0.05)
VALUES = np.random.default_rng(0).standard_normal((48, 80), dtype=np.float32)
CPU, GPU = (
    partial(pytest.param, marks=pytest.mark.slow),
    partial(pytest.param, marks=pytest.mark.gpu),
)


@pytest.fixture(
    params=[CPU("torch cpu"), CPU("jax cpu"), GPU("torch cuda"), GPU("jax cuda"), GPU("cupy cuda")]
)
def library(request, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    name, kind = request.param.split()
    module = pytest.importorskip(name)

    def array(dtype):
        if name == "torch":
            return module.tensor(VALUES, dtype=getattr(module, dtype), device=kind)
        values = VALUES.astype(getattr(ml_dtypes, dtype, dtype))
        if name == "jax":
            return module.device_put(values, module.devices(kind)[0])
        return module.asarray(values)

    xp = module.numpy if name == "jax" else module
    return SimpleNamespace(name=name, kind=kind, xp=xp, array=array)


def outcomes(results):
    return [case.status if case.status != "failed" else case.reason for case in results]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_each_function_gets_the_kind_of_array_that_was_given(library, dtype):
    xp, x, seen = library.xp, library.array(dtype).T[1:], set()

    def sigmoid(x):
        return 1 / (1 + xp.exp(-x))

    def rival(x):
        seen.add((type(x), x.dtype, str(x.device), x.stride() if library.name == "torch" else ()))
        return xp.exp(x) / (1 + xp.exp(x))

    rival(x)
    results = timeit([sigmoid, rival, lambda x: sigmoid(2 * x)], x)
    assert outcomes(results) == ["ok", "ok", "wrong"]
    assert len(seen) == 1
    assert results["rival"].device_kind == library.kind
    assert "float64" not in str(results)


def test_several_outputs_and_a_scalar(library):
    functions = {
        "a": lambda x: (x.sum(), x.argmax(1), x > 0),
        "b": lambda x: (x.sum(0).sum(), (-x).argmin(1), -x < 0),
        "c": lambda x: (x.sum(), x.argmax(1), x > 0.5),
    }
    assert outcomes(timeit(functions, library.array("float32"))) == ["ok", "ok", "wrong"]


def test_in_place(library):
    x = library.array("float32")
    if library.name == "jax":
        pytest.skip("JAX's arrays never change")
    functions = {"a": lambda x: x.__imul__(2), "b": lambda x: x.__iadd__(x), "c": lambda x: x}
    assert outcomes(timeit(functions, x, inplace=[0])) == ["ok", "ok", "wrong"]
    assert "inplace=[0]" in timeit(functions, x)["b"].reason
    assert x.tolist() == VALUES.tolist()


def test_an_unwritten_row_is_not_saved_by_what_its_memory_held(library):
    if library.name == "jax":
        pytest.skip("JAX's arrays never change")

    def lazy(x):
        out = library.xp.empty_like(x)
        out[1:] = library.xp.sign(x[1:])
        return out

    assert outcomes(timeit([library.xp.sign, lazy], library.array("float32"))) == ["ok", "wrong"]


def test_a_function_may_wait_for_its_result(library):
    functions = {"a": lambda x: float(x.max()), "b": lambda x: -float((-x).min())}
    assert outcomes(timeit(functions, library.array("float32"))) == ["ok", "ok"]


@pytest.mark.slow
def test_jax_may_be_given_an_argument_to_keep():
    jax = pytest.importorskip("jax")
    functions = {"a": jax.numpy.exp, "b": jax.jit(lambda x: jax.numpy.exp(x), donate_argnums=0)}
    x = jax.numpy.asarray(VALUES)
    results = timeit(functions, x)
    assert (results["a"].status, "inplace=[0]" in results["b"].remarks) == ("ok", True)
    assert outcomes(timeit(functions, x, inplace=[0])) == ["ok", "ok"]


@pytest.mark.slow
def test_pytorch_s_threads_and_gradients():
    torch = pytest.importorskip("torch")
    x, before, threads = torch.tensor(VALUES, requires_grad=True), torch.get_num_threads(), set()

    def gradient(x):
        threads.add(torch.get_num_threads())
        return torch.autograd.grad((x * x).sum(), x)

    assert outcomes(timeit([gradient, lambda x: 2 * x], x, threads=3)) == ["ok", "ok"]
    assert (threads, torch.get_num_threads(), x.grad) == ({3}, before, None)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_a_gpu_s_rows_have_host_and_batch_times(name):
    module = pytest.importorskip(name)
    x = module.asarray(VALUES, **({"device": "cuda"} if name == "torch" else {}))
    results = timeit([module.negative, lambda x: 0 - x], x)
    assert outcomes(results) == ["ok", "ok"]
    for case in results:
        assert {"host_ns", "launch_ns", "batch_ns"} <= set(case.figures)
        assert "batch is launched" not in case.remarks


@pytest.mark.gpu
def test_ctrl_c_leaves_the_gpu_as_it_was():
    import cupy

    x, calls = cupy.asarray(VALUES), iter(range(12))

    def state():
        gc.collect()  # Earlier tests leave arrays in the pool, which may be freed at any time.
        pool = cupy.get_default_memory_pool()
        return cupy.cuda.get_current_stream().ptr, cupy.cuda.get_allocator(), pool.used_bytes()

    def interrupted(x):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return -x

    before = state()
    with pytest.raises(KeyboardInterrupt):
        tb.timeit(interrupted, x)
    assert state() == before
    assert outcomes(timeit([cupy.negative, lambda x: 0 - x], x)) == ["ok", "ok"]

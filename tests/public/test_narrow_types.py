"""float8 is checked on either device, and narrower types are refused by name."""

import ml_dtypes
import numpy as np
import pytest

import tensorbench as tb

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def x(request):
    if request.param == "cpu":
        request.getfixturevalue("ticking_clock")
    return torch.linspace(1, 8, 64 * 48, device=request.param).reshape(64, 48)


@pytest.fixture(params=["float8_e4m3fn", "float8_e5m2"])
def dtype(request):
    return getattr(torch, request.param)


def statuses(right, wrong, *arguments, **keywords):
    functions = {"baseline": right, "same": lambda *given: right(*given), "wrong": wrong}
    results = tb.timeit(functions, *arguments, budget=1e-3, **keywords)
    return [record.status for record in results]


def equal(output, expected):
    return torch.equal(output.float(), expected.float())


@pytest.mark.parametrize("check", [None, equal])
def test_a_float8_result(x, dtype, check):
    found = statuses(lambda x: x.to(dtype), lambda x: (2 * x).to(dtype), x, check=check)
    assert found == ["ok", "ok", "wrong"]


@pytest.mark.parametrize("check", [None, equal])
def test_a_float8_argument_with_gaps(x, dtype, check):
    given = x.to(dtype).T[::2]
    found = statuses(lambda x: x.float(), lambda x: 2 * x.float(), given, check=check)
    assert found == ["ok", "ok", "wrong"]


def test_a_float8_argument_that_is_overwritten(x, dtype):
    def store(cache, new):
        cache[:8] = new.to(cache.dtype)

    found = statuses(store, lambda cache, new: None, x.to(dtype), x[-8:].clone(), inplace=[0])
    assert found == ["ok", "ok", "wrong"]


def test_a_changed_float8_argument_is_named(x, dtype):
    def careless(x):
        out = x.float()
        x.view(torch.uint8)[0, 0] = 0
        return out

    results = tb.timeit([torch.Tensor.float, careless], x.to(dtype), budget=1e-3)
    assert "arguments[0][0, 0] went from 1 to 0" in results["careless"].reason


@pytest.mark.parametrize("name", ["float4_e2m1fn", "float6_e2m3fn", "int4"])
def test_a_narrower_type_is_refused_by_name(name, ticking_clock):
    narrow, ones = getattr(ml_dtypes, name), np.ones(8, np.float32)
    with pytest.raises(TypeError, match=name):
        tb.timeit([pytest.fail, pytest.fail], ones.astype(narrow))
    results = tb.timeit({"a": lambda x: x.astype(narrow), "b": lambda x: x.astype(narrow)}, ones)
    assert all(name in record.reason for record in results)

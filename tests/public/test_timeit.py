"""`tb.timeit` and `tb.sweep` on NumPy's arrays. Other libraries' are in test_timeit_libraries."""

import gc
import itertools
import os
import subprocess
import sys
import weakref
from functools import partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_info

import tensorbench as tb

pytestmark = pytest.mark.usefixtures("ticking_clock")

timeit = partial(tb.timeit, budget=0.01)


@pytest.fixture
def x():
    return np.random.default_rng(0).standard_normal((24, 40), dtype=np.float32)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def by_logarithms(x):
    return np.exp(x - np.log(np.exp(x).sum(-1, keepdims=True)))


def statuses(results):
    return [case.status for case in results]


def test_a_wrong_or_raising_function_is_a_row(x):
    functions = {
        "first": softmax,
        "rival": by_logarithms,
        "wrong": lambda x: softmax(x.T).T,
        "raising": lambda x: 1 / 0,
    }
    results = timeit(functions, x, flops=5 * x.size)
    assert statuses(results) == ["ok", "ok", "wrong", "failed"]
    rival = results["rival"]
    assert (rival.bytes, rival.flops, rival.checked) == (2 * x.nbytes, 5 * x.size, True)
    assert 0 < rival.error < 1e-6
    assert "ZeroDivisionError" in results["raising"].reason
    assert f"{rival.error:.1e}" in str(results)
    with pytest.raises(tb.WrongResult, match="wrong"):
        results.raise_for_status()


def test_results_survive_a_file(x, tmp_path):
    results = timeit([softmax, by_logarithms], x, label="before")
    results.save(tmp_path / "r.json")
    loaded = tb.load(tmp_path / "r.json")
    assert str(loaded) == str(results)
    assert loaded.speedup("softmax", over="by_logarithms") == results.speedup(
        "softmax", over="by_logarithms"
    )


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: None, "it returned None"),
        (lambda x: softmax(x)[1:], "it returned the shape (23, 40), and not (24, 40)"),
        (lambda x: softmax(x).astype("f8"), "it returned the dtype float64, and not float32"),
        (lambda x: (x, x), "it returned 2 value(s), and not 1 array(s)"),
        (lambda x: "text", "it returned a str, and not an array"),
        (lambda x: np.exp(x, out=x), "if that is meant, pass inplace=[0]"),
    ],
)
def test_a_misfit_gets_a_clear_line(x, function, reason):
    before = x.copy()
    results = timeit({"first": softmax, "second": function}, x)
    assert statuses(results) == ["ok", "wrong"]
    assert reason in results["second"].reason
    assert np.array_equal(x, before)


def test_a_baseline_that_changes_its_argument_is_told_so_too(x):
    results = timeit({"first": lambda x: np.exp(x, out=x), "second": np.exp}, x)
    assert statuses(results) == ["wrong", "ok"]
    assert "inplace=[0]" in results["first"].reason


def test_what_is_overwritten_is_restored_and_checked(x):
    before, sorted_already = x.copy(), []

    def sort(x):
        sorted_already.append(bool((np.diff(x) >= 0).all()))
        x.sort()

    functions = {"sort": sort, "stable": lambda x: x.sort(kind="stable"), "idle": lambda x: None}
    assert statuses(timeit(functions, x, inplace=[0])) == ["ok", "ok", "wrong"]
    assert not any(sorted_already)
    assert np.array_equal(x, before)


def test_an_output_argument_may_start_as_anything(x):
    out = np.full_like(x, np.nan)
    functions = {
        "returns it": lambda x, out: np.negative(x, out=out),
        "stores": lambda x, out: out.__setitem__(..., -x),
        "skips a row": lambda x, out: np.negative(x[1:], out=out[1:]).sum() and None,
    }
    assert statuses(timeit(functions, x, out, inplace=[1])) == ["ok", "ok", "wrong"]


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.T,
        lambda x: x[::2, 3:],
        lambda x: x[::-1],
        lambda x: np.broadcast_to(x[0], x.shape),
    ],
    ids=["transposed", "gaps", "reversed", "broadcast"],
)
def test_a_view_keeps_its_strides(x, view):
    seen = set()

    def watching(x):
        seen.add(x.strides)
        return by_logarithms(x)

    assert statuses(timeit([softmax, watching], view(x))) == ["ok", "ok"]
    assert seen == {view(x).strides}


@pytest.mark.parametrize("dtype", ["f2", "f8", ml_dtypes.bfloat16, "i1", "u8", "c8", bool])
def test_any_type_of_element(x, dtype):
    functions = {"a": lambda x: x * x, "b": lambda x: np.multiply(x, x), "c": lambda x: x[::-1] * x}
    values = abs(9 * x).astype(dtype) if dtype is not bool else x > 0
    assert statuses(timeit(functions, values)) == ["ok", "ok", "wrong"]


def test_scalars_and_containers(x):
    def moments(x, power, named):
        return {"sum": float((x**power).sum()), "rows": [x.max(0), x.argmax(1)]}

    def last_is_off(x, power, named):
        return {"rows": [x.max(0), x.argmin(1)], "sum": (x**power).sum()}

    results = timeit([moments, moments, last_is_off], x, 2, {"any": "thing"})
    assert [case.backend for case in results] == ["moments", "moments#2", "last_is_off"]
    assert statuses(results) == ["ok", "ok", "wrong"]


def test_functions_without_arguments(x):
    results = timeit({"a": lambda: x + x, "b": lambda: 2 * x, "c": lambda: 3 * x})
    assert statuses(results) == ["ok", "ok", "wrong"]


def test_one_function_alone_is_unchecked(x):
    (alone,) = timeit(softmax, x)
    assert (alone.status, alone.checked) == ("ok", False)
    assert "unchecked" in alone.remarks
    assert timeit(softmax, x, reference=by_logarithms)["softmax"].checked


def test_the_baseline_is_never_wrong_for_its_own_rounding():
    def stalling(x):
        return np.cumsum(x)[-1]

    ones = np.ones(2500, np.float16)  # A half cannot count past 2048.
    results = timeit({"a": stalling, "b": lambda x: x.sum(), "c": lambda x: x[:900].sum()}, ones)
    assert statuses(results) == ["ok", "ok", "wrong"]


def test_a_reference_that_refuses_float64_is_used_as_it_is(x):
    def strict(x):
        assert x.dtype == np.float32
        return softmax(x)

    results = timeit(
        {"right": by_logarithms, "wrong": lambda x: softmax(2 * x)}, x, reference=strict
    )
    assert statuses(results) == ["ok", "wrong"]
    assert "the reference does not take float64" in str(results)


def test_tolerances_and_checks_replace_the_bound(x):
    functions = [softmax, lambda x: softmax(x) * np.float32(1.001)]
    assert statuses(timeit(functions, x)) == ["ok", "wrong"]
    assert "held to rtol=0.01" in timeit(functions, x, rtol=0.01)["lambda"].remarks
    for rtol, status in ((1e-2, "ok"), (1e-4, "wrong")):
        for check in (np.allclose, np.testing.assert_allclose):
            assert statuses(timeit(functions, x, check=partial(check, rtol=rtol)))[1] == status
    assert [case.checked for case in timeit(functions, x, check=False)] == [False, False]


def test_a_function_that_remembers_its_result_is_wrong(x):
    first = []

    def remembering(x):
        first.append(softmax(x))
        return first[0]

    assert statuses(timeit([softmax, remembering], x)) == ["ok", "wrong"]


def test_an_unwritten_element_is_not_saved_by_what_its_memory_held():
    def lazy(x):
        out = np.empty_like(x)
        np.sign(x[1:], out=out[1:])
        return out

    results = timeit([np.sign, lazy], np.linspace(1, 2, 101, dtype=np.float32))
    assert "out[0] is " in results["lazy"].reason


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
@pytest.mark.parametrize("fill", [-1e4, -1e9, -3e38])
def test_a_mask_s_fill_does_not_widen_the_bound(x, dtype, fill):
    def masked(scale, x):
        return np.where(np.tri(*x.shape, dtype=bool), x * x.dtype.type(scale), x.dtype.type(fill))

    functions = [partial(masked, scale) for scale in (0.1, 0.1, 0.13)]
    assert statuses(timeit(functions, x.astype(dtype))) == ["ok", "ok", "wrong"]


def test_a_rare_error_of_the_baseline_does_not_excuse_a_common_one():
    x = np.random.default_rng(0).uniform(0, 100, 5000).astype(np.float32)
    x[0] = 0.35  # Times ten, this is a half in float32 and under one in float64.
    functions = [lambda x: np.rint(x * 10), lambda x: np.rint(10 * x), lambda x: np.floor(x * 10)]
    assert statuses(timeit(functions, x)) == ["ok", "ok", "wrong"]


def test_other_values_are_tried_only_where_the_reference_takes_them(x):
    def choose(p):
        return np.random.default_rng(0).choice(4, 9, p=p)

    for function, argument in (lambda x: x[x > 1], x), (choose, np.full(4, 0.25)), (np.sort, x > 0):
        results = timeit([function, function], argument)
        assert statuses(results) == ["ok", "ok"]
        assert "a remembered result would pass" in str(results)
        assert statuses(timeit(function, argument)) == ["ok"]


def test_a_buffer_that_holds_the_answer_is_no_result(x):
    functions = [lambda x, out: np.add(x, x, out=out), lambda x, out: out]
    assert statuses(timeit(functions, x, x + x, inplace=[1])) == ["ok", "wrong"]


def test_a_rival_may_overwrite_what_the_baseline_leaves_alone(x):
    functions = [np.abs, lambda x: np.abs(x, out=x), lambda x: np.negative(x, out=x)]
    assert statuses(timeit(functions, x, inplace=[0])) == ["ok", "ok", "wrong"]


def test_tolerances_never_fail_the_baseline(x):
    assert statuses(timeit([lambda x: x @ x.T] * 2, x, rtol=1e-9)) == ["ok", "ok"]


def test_empty_arrays(x):
    assert statuses(timeit([np.abs, np.abs], x[:0])) == ["ok", "ok"]
    assert statuses(timeit([lambda x: (x[:0], x), lambda x: (x[:0], -x)], x)) == ["ok", "wrong"]


def test_arrays_in_containers_are_copied_too(x):
    def clearing(layers):
        layers[0]["w"][...] = 0
        return {"sum": layers[0]["w"], "top": 1.0}

    before = x.copy()
    functions = [
        lambda layers: {"sum": 2 * layers[0]["w"], "top": 1.0},
        lambda layers: {"sum": 2 * layers[0]["w"], "top": 2.0},
        clearing,
    ]
    _, other, cleared = timeit(functions, [{"w": x}])
    assert other.reason.startswith("out['top'] is 2")
    assert "changed its input: arguments[0][0]['w'][0, 0]" in cleared.reason
    assert np.array_equal(x, before)


def test_a_failure_names_the_user_s_own_line(x):
    assert "(at test_timeit.py:" in timeit(lambda x: np.abz(x), x)["lambda"].reason


def test_no_copy_outlives_the_call(x):
    copies = []

    def watching(x):
        copies.append(weakref.ref(x))
        return x + 1

    gc.disable()
    try:
        timeit([watching, watching], x)
        assert not any(copy() is not None for copy in copies)
    finally:
        gc.enable()


def test_what_does_not_fit_in_memory_is_refused_before_any_call(x, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=x.nbytes))
    with pytest.raises(ValueError, match=r"it needs 3\.75 KiB for its tensors and .* to check"):
        timeit([pytest.fail, pytest.fail], x)


def test_a_wrong_rival_does_not_spoil_the_values_that_others_are_timed_on(x):
    seen = set()

    def watching(x):
        seen.add(bool(x.any()))
        return x + 1

    assert statuses(timeit([watching, lambda x: (x + 1, x.fill(0))[0]], x)) == ["ok", "wrong"]
    assert seen == {True}


def test_a_row_says_if_its_function_refused_the_audit_s_values():
    def choose(p):
        return np.random.default_rng(0).choice(4, 9, p=p)

    (case,) = timeit(choose, np.full(4, 0.25))
    assert case.status == "ok"
    assert "its time was not checked: on other values, ValueError" in case.remarks


def test_a_sweep_that_raises_keeps_its_points(tmp_path):
    with pytest.raises(ZeroDivisionError) as raised:
        tb.sweep(np.exp, lambda n: (np.ones(8 // n[1]),), {"n": [((1, 2), 2), (3, 0)]}, budget=0.01)
    raised.value.results.save(tmp_path / "r.json")
    assert [case.axes for case in tb.load(tmp_path / "r.json")] == [{"n": ("1x2", 2)}]


def test_a_sweep_has_a_case_for_each_point_and_function():
    def arguments(n, dtype):
        return (np.linspace(-1, 1, n, dtype=dtype),)

    axes = {"n": [8, 16], "dtype": [np.float32]}
    results = tb.sweep(
        [softmax, by_logarithms], arguments, axes, flops=lambda n, dtype: n, budget=0.02
    )
    assert [(case.axes, case.flops) for case in results][::2] == [
        ({"n": 8, "dtype": "float32"}, 8),
        ({"n": 16, "dtype": "float32"}, 16),
    ]
    assert "n:16/dtype:float32/softmax" in str(results)


def test_a_sweep_s_speedup_is_the_geometric_mean_of_its_points(ticking_clock):
    ticking_clock.tick, rng = 0.0, np.random.default_rng(0)

    def taking(seconds, x):
        ticking_clock.spend(seconds * rng.uniform(0.95, 1.05))
        return -x

    functions = {"fast": partial(taking, 1e-3), "slow": lambda x: taking(x.size * 1e-3, x)}
    results = tb.sweep(functions, lambda n: (np.arange(1.0, n + 1),), {"n": [2, 8]}, budget=2)
    found = results.speedup("fast", over="slow")
    assert found.verdict == "faster"
    assert found.ratio == pytest.approx(4, rel=0.02)
    assert 0.002 < found.high / found.low - 1 < 0.05, "the calls' 3% of noise, over 40 rounds"


@pytest.mark.parametrize("calls", [0, 3, 30])
def test_ctrl_c_leaves_the_process_as_it_was(x, calls):
    def state():
        return [pool["num_threads"] for pool in threadpool_info()], os.sched_getaffinity(0)

    counter, limits = itertools.count(), set()

    def interrupted(x):
        limits.update(state()[0])
        if next(counter) >= calls:
            raise KeyboardInterrupt
        return x + 1

    tb.timeit(softmax, x, threads=1, budget=0.01)  # Loads libraries, and starts their pools.
    before = state()
    with pytest.raises(KeyboardInterrupt):
        tb.timeit(interrupted, x, threads=2)
    assert (limits, state()) == ({2}, before)


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"functions": []}, ValueError, "there is no function to time"),
        ({"functions": [3]}, TypeError, "each of functions must be a function, not int"),
        ({"inplace": [1]}, ValueError, "inplace takes positions among the 1 argument(s), not 1"),
        ({"threads": 0}, ValueError, "threads cannot be 0"),
        ({"budget": "1s"}, TypeError, "budget must be a number, not str"),
        ({"rtol": float("nan")}, ValueError, "rtol cannot be nan"),
        ({"rtol": 0.1, "check": False}, ValueError, "takes no rtol or atol"),
        ({"reference": lambda x: 1 / 0}, ValueError, "the reference failed: ZeroDivisionError"),
    ],
)
def test_bad_usage_raises(x, keywords, error, message):
    keywords = {"functions": softmax, **keywords}
    with pytest.raises(error) as raised:
        timeit(keywords.pop("functions"), x, **keywords)
    assert message in str(raised.value)


@pytest.mark.slow
def test_no_other_array_library_is_imported():
    code = (
        "import sys, numpy, tensorbench as tb;"
        "str(tb.timeit([numpy.exp, numpy.exp], numpy.ones(9), budget=0.01));"
        "print(*{'torch', 'jax', 'cupy', 'numba', 'pandas', 'matplotlib'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"

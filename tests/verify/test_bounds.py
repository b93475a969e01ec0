"""Each output has a bound of its own, and a check that could not have failed says so."""

from functools import partial

import ml_dtypes
import numpy as np
import pytest

import tensorbench as tb
from verify.simulated import problem_of

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
timeit = partial(tb.timeit, budget=1e-3)


@pytest.fixture
def x(ticking_clock):
    return np.random.default_rng(0).standard_normal((24, 40), dtype=np.float32)


def wrong(results):
    assert [case.reason for case in results if case.status == "failed"] == []
    return [case.backend for case in results if case.status == "wrong"]


def single(array):
    return array if array.dtype == np.float64 else array.astype(np.float32)


def through(dtype, array):
    return array.astype(dtype).astype(array.dtype)


def returning(function):
    return lambda *arrays: tb.Returning(partial(function, *arrays[:-1]))


@pytest.mark.parametrize("formula", [np.transpose, np.tanh, lambda x: x @ x.T])
def test_a_16_bit_result_is_not_three_percent_too_large(entry, formula):
    def scaled(factor, x):
        return (factor * formula(single(x))).astype(x.dtype)

    tensor = tb.Tensor((24, 24), BFLOAT16)
    problem = problem_of(partial(scaled, 1), [tensor], tensor)
    assert entry.run(problem, returning(partial(scaled, 1))).checked
    with pytest.raises(tb.WrongResult) as raised:
        entry.run(problem, returning(partial(scaled, 1.03)))
    assert "would explain" not in str(raised.value)


def test_a_common_factor_is_caught_where_single_elements_are_sensitive(ticking_clock):
    functions = {
        "fused": lambda x: np.exp(1.1 * single(x)).astype(x.dtype),
        "eager": lambda x: np.exp((1.1 * single(x)).astype(x.dtype)),
        "scaled": lambda x: (1.03 * np.exp(1.1 * single(x))).astype(x.dtype),
    }
    results = timeit(functions, np.linspace(7, 9, 6).astype(BFLOAT16))
    assert wrong(results) == ["scaled"]
    assert "% too large as a whole" in results["scaled"].reason


def test_a_narrow_input_does_not_loosen_a_wide_output(entry):
    def step(rate, weights, gradients):
        return weights - weights.dtype.type(rate) * np.sign(single(gradients))

    weights = tb.Tensor((16, 16))
    problem = problem_of(partial(step, 1e-3), [weights, tb.Tensor((16, 16), BFLOAT16)], weights)
    assert entry.run(problem, returning(partial(step, 1e-3))).checked
    with pytest.raises(tb.WrongResult):
        entry.run(problem, returning(partial(step, 0)))


def test_a_baseline_that_casts_to_float32_shows_its_arithmetic(x):
    def total(x):
        return np.exp(x.astype(np.float32)).sum(1)

    functions = {
        "first": total,
        "backwards": lambda x: total(x[:, ::-1]),
        "in 16 bits": lambda x: np.exp(x).astype(np.float32).sum(1),
    }
    assert wrong(timeit(functions, x.astype(BFLOAT16))) == ["in 16 bits"]


def test_a_narrow_output_does_not_loosen_a_wide_input(x):
    def rotated(x, rates):
        return (single(x) * np.cos(6000 * rates)).astype(x.dtype)

    functions = {"exact": rotated, "coarse": lambda x, rates: rotated(x, through(BFLOAT16, rates))}
    assert wrong(timeit(functions, x.astype(BFLOAT16), abs(x[0]))) == ["coarse"]


def test_a_rival_may_round_where_the_baseline_does(x):
    functions = {
        "rounds": lambda x: single(x * x).sum(1),
        "otherwise": lambda x: single((3 * x) * x).sum(1) / 3,
        "loses a tail": lambda x: single(x * x)[:, :-4].sum(1),
    }
    assert wrong(timeit(functions, x.astype(BFLOAT16))) == ["loses a tail"]


def test_what_is_not_written_stays_as_it_was(x):
    def append(decay, factor, cache, new):
        cache *= cache.dtype.type(decay)
        cache[3] = np.tanh(single(new)) * factor

    functions = {
        "appends": partial(append, 1, 1),
        "decays": partial(append, 0.985, 1),
        "inflates": partial(append, 1, 1.03),
    }
    cache = np.tile(x, (20, 1)).astype(BFLOAT16)
    assert wrong(timeit(functions, cache, cache[9].copy(), inplace=[0])) == ["decays", "inflates"]


def test_a_value_that_is_unchanged_by_chance_may_be_rounded(x):
    def fused(mean, new):
        mean[...] = 0.9 * single(mean) + 0.1 * single(new)

    def eager(mean, new):
        mean[...] = 0.9 * single(mean)
        mean[...] = single(mean) + 0.1 * single(new)

    mean, new = x.astype(BFLOAT16), x.astype(BFLOAT16)
    new[4:] = new[:3:-1].copy()
    assert wrong(timeit([fused, eager], mean, new, inplace=[0])) == []


def test_an_update_that_cancels_may_be_rounded(x):
    def update(rounded, weights, a, b):
        weights[...] = single(weights) + (rounded(single(a) / 3) - single(b) / 3)

    functions = {
        "fused": partial(update, np.asarray),
        "eager": partial(update, partial(through, BFLOAT16)),
    }
    a, b = x.astype(BFLOAT16), x.astype(BFLOAT16)
    b[4:] = b[:3:-1].copy()
    assert wrong(timeit(functions, (x[::-1] / 20).astype(BFLOAT16), a, b, inplace=[0])) == []


def test_a_copy_is_allowed_one_rounding(x):
    def nudged(x):
        out = x.T.copy()
        out[3, 5] *= x.dtype.type(1.02)
        return out

    assert wrong(timeit([np.transpose, nudged], x.astype(BFLOAT16))) == ["nudged"]


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16])
@pytest.mark.parametrize(
    "keeps", [lambda m: m == 1, lambda m: m >= 1, lambda m: m != 0.5, lambda m: np.floor(m) > 0]
)
def test_a_comparison_is_no_sensitivity(x, keeps, dtype):
    def masked(factor, x, mask):
        return np.where(keeps(mask), factor * np.tanh(single(x)), 0).astype(x.dtype)

    functions = {name: partial(masked, name) for name in (1, 1.001, 0, 1.5)}
    mask = np.where(x[::-1] > 0, 1, 0.5).astype(dtype)
    expected = ["0", "1.5"] if dtype == BFLOAT16 else ["1.001", "0", "1.5"]
    assert wrong(timeit(functions, x.astype(dtype), mask)) == expected


@pytest.mark.parametrize(
    ("unstable", "stable", "values"),
    [
        (
            lambda x: np.sqrt(abs((x + 90) ** 2 + x * x - 2 * x * (x + 90))),
            lambda x: 0 * x + 90,
            6e5,
        ),
        (lambda x: (x + 1e8) - 1e8, lambda x: x + 0, 0.5),
        (lambda x: 1 - np.cos(x), lambda x: 2 * np.sin(x / 2) ** 2, 1e-4),
    ],
)
def test_a_baseline_that_cancels_is_not_the_truth_and_vouches_for_nothing(
    x, unstable, stable, values
):
    results = timeit({"unstable": unstable, "stable": stable}, values * (1 + abs(x) / 4))
    assert wrong(results) == []
    assert "float64" not in str(results)
    assert [case.checked for case in results] == [False, False]
    assert " as fast" not in str(results)
    with pytest.raises(RuntimeError, match=r"unchecked: .* nearly any out would pass"):
        results.raise_for_status()


def test_an_answer_of_zero_is_still_checked(x):
    functions = {"noise": lambda x: (x - x.mean(0)).sum(0), "zeros": lambda x: 0 * x[0]}
    results = timeit(functions | {"ones": lambda x: x[0] ** 0}, x)
    assert [case.checked for case in results] == [True, True, False]


@pytest.mark.parametrize("stale", [0, 0.5, np.nan])
def test_a_reference_that_misreads_float64_is_used_as_it_is(x, stale):
    def raw(x):
        out = np.full_like(x, stale)
        words = x.reshape(-1).view(np.float32)[: x.size]
        out.reshape(-1).view(np.float32)[: x.size] = np.maximum(words, 0)
        return out

    results = timeit({"raw": raw, "same": lambda x: np.maximum(x, 0), "abs": abs}, x)
    assert wrong(results) == ["abs"]
    assert results["same"].checked
    assert "does not take float64" in str(results)


def test_tolerances_that_anything_meets_leave_the_row_unchecked(entry):
    tensor = tb.Tensor((8, 8))
    problem = problem_of(np.tanh, [tensor], tensor)
    assert entry.run(problem, returning(np.tanh), "--atol", "0.1").checked
    record = entry.run(problem, returning(np.zeros_like), "--atol", "1")
    assert (record.status, record.checked) == ("ok", False)
    assert "unchecked: given the tolerances" in record.remarks


def test_rows_that_were_asked_to_be_unchecked_raise_nothing(x):
    timeit([np.abs, np.negative], x, check=False).raise_for_status()
    timeit(np.abs, x).raise_for_status()


def quantised(x, scale=lambda x, s: x / s, rounded=np.rint):
    x = single(x)
    scales = abs(x).max(1, keepdims=True) / 7
    return rounded(scale(x, scales)).astype(np.int8), scales


def test_codes_may_differ_only_at_a_boundary(ticking_clock):
    x = np.random.default_rng(0).standard_normal((256, 64)).astype(BFLOAT16)
    x[:, 0] = abs(x).max(1) / 2  # Its code is 3.5.

    def one_flipped(x):
        codes, scales = quantised(x)
        codes[np.unravel_index(abs(x).argmin(), x.shape)] = 1
        return codes, scales

    functions = {
        "divides": quantised,
        "multiplies": partial(quantised, scale=lambda x, s: x * (1 / s)),
        "truncates": partial(quantised, rounded=np.trunc),
        "one flipped": one_flipped,
    }
    assert (functions["multiplies"](x)[0] != quantised(x)[0]).any()
    assert wrong(timeit(functions, x)) == ["truncates", "one flipped"]


def test_a_threshold_is_no_rounding(x):
    x[0, 0] = 0.5
    assert wrong(timeit({"above": lambda x: x > 0.5, "from": lambda x: x >= 0.5}, x)) == ["from"]


def test_a_float8_result_is_rounded_to_the_nearest(x):
    def to_float8(shrink, x):
        return (3.3 * single(x) * shrink).astype(ml_dtypes.float8_e4m3fn)

    functions = {name: partial(to_float8, name) for name in (1, 1 - 1e-6, 0.96)}
    assert wrong(timeit(functions, x.astype(BFLOAT16))) == ["0.96"]


def test_indices_may_have_another_width(x):
    functions = {
        "int64": np.argsort,
        "int32": lambda x: np.argsort(x).astype(np.int32),
        "int8": lambda x: np.argsort(x).astype(np.int8),
    }
    assert wrong(timeit(functions, x)) == ["int8"]
    functions = {"int32": functions["int32"], "wraps": lambda x: np.argsort(x) + 2**32}
    assert wrong(timeit(functions, x)) == ["wraps"]


def product_in(dtype, x):
    return through(dtype, x) @ through(dtype, x.T[::-1].copy())


@pytest.mark.parametrize(
    ("math", "dtype"),
    [("tf32", np.float16), ("bfloat16", BFLOAT16), ("float8", ml_dtypes.float8_e4m3fn)],
)
def test_a_lower_precision_is_named_and_can_be_declared(x, math, dtype):
    functions = {"full": partial(product_in, np.float64), "low": partial(product_in, dtype)}
    # float8 would explain nearly any error, so it needs a product, which NumPy cannot show.
    assert (f'pass math="{math}"' in timeit(functions, x)["low"].reason) == (math != "float8")

    functions["short"] = lambda x: product_in(dtype, x * (np.arange(40) < 30))
    results = timeit(functions, x, math={"low": math, "short": math})
    assert wrong(results) == ["short"]
    assert (results["full"].math, results["low"].math) == (None, math)
    assert math in results["low"].remarks
    assert f"low (in {math})" in str(results)


@pytest.mark.parametrize("keywords", [{"rtol": 0.01}, {"check": np.allclose}, {"check": False}])
def test_a_row_names_its_precision_however_it_is_checked(x, keywords):
    results = timeit({"full": np.exp, "low": np.exp}, x, math={"low": "tf32"}, **keywords)
    assert ["may round to tf32" in case.remarks for case in results] == [False, True]


def test_one_value_that_cancels_is_not_the_truth(ticking_clock):
    def expanded(a, b):
        return np.sqrt(np.maximum(a * a + b * b - 2 * a * b, 0))

    functions = {"expanded": expanded, "direct": lambda a, b: abs(a - b)}
    assert wrong(timeit(functions, np.float32([500_001]), np.float32([500_003]))) == []


def test_a_declared_precision_may_be_returned(x):
    functions = {"full": np.tanh, "low": lambda x: np.tanh(x).astype(BFLOAT16)}
    assert 'pass math="bfloat16"' in timeit(functions, x)["low"].reason
    for order in (functions, dict(reversed(functions.items()))):
        assert [case.checked for case in timeit(order, x, math={"low": "bfloat16"})] == [True] * 2


def test_a_kernel_declares_a_precision_as_a_method(command):
    tensor = tb.Tensor((16, 16))
    problem = problem_of(np.tanh, [tensor], tensor)
    set_up = returning(lambda x: np.tanh(through(BFLOAT16, x)))
    with pytest.raises(tb.WrongResult, match=r'Approximate\(kernel, \["bfloat16"\]\)'):
        command.run(problem, set_up)
    assert command.run(problem, lambda *a: tb.Approximate(set_up(*a), ["bfloat16"])).checked


@pytest.mark.parametrize(
    ("pack", "atol"),
    [
        (lambda a, b: (a, b), (0.1, None)),
        (lambda a, b: {"z": a, "a": b}, {"z": 0.1}),
        (lambda a, b: (None, {"z": [a], "a": b}), (None, {"z": (0.1,), "a": None})),
    ],
)
def test_each_output_may_have_a_tolerance(x, pack, atol):
    functions = {
        "first": lambda x: pack(x + 1, np.exp(x)),
        "within": lambda x: pack(x + 1.05, np.exp(x / 2) ** 2),
        "beyond": lambda x: pack(x + 1.2, np.exp(x)),
        "other": lambda x: pack(x + 1, np.exp(x) + 0.05),
    }
    assert wrong(timeit(functions, x, atol=atol)) == ["beyond", "other"]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"atol": (1, 2, 3)}, "atol has 3 value(s) where the result has 2"),
        ({"rtol": {"loss": 1}}, "rtol names 'loss'"),
        ({"rtol": ((1, 1), 1)}, "rtol has a tuple where the result has one array"),
        ({"atol": (1, -1)}, "atol cannot be -1"),
        ({"math": "fp16"}, "math is one of tf32, float16, bfloat16, float8, not 'fp16'"),
        ({"math": {"mine": "tf32"}}, "math names 'mine', but the functions are modf, modf#2"),
    ],
)
def test_keywords_that_do_not_fit_are_refused(x, keywords, message):
    with pytest.raises(ValueError) as raised:  # noqa: PT011
        timeit([np.modf, np.modf], x, **keywords)
    assert message in str(raised.value)


def test_a_check_gets_the_arguments_as_the_call_found_them(x):
    def is_sorted_input(output, expected, arguments):
        assert (np.diff(arguments[0]) < 0).any()
        return np.array_equal(output, np.sort(arguments[0]))

    functions = {"a": lambda x: x.sort(), "b": lambda x: x.sort(kind="stable"), "c": lambda x: None}
    assert wrong(timeit(functions, x, inplace=[0], check=is_sorted_input)) == ["c"]


@pytest.mark.parametrize("dtype", ["float32", "float16", BFLOAT16])
@pytest.mark.parametrize("nan", [np.nan, -np.nan])
def test_a_computed_nan_is_not_called_unset(entry, dtype, nan):
    tensor = tb.Tensor((8,), dtype)
    with pytest.raises(tb.WrongResult, match="is nan, expected"):
        entry.run(problem_of(np.abs, [tensor], tensor), lambda x, out: partial(out.fill, nan))


@pytest.mark.parametrize(
    ("argument", "fault", "reason"),
    [
        (np.full(2, 2**60), lambda x: x + 1, "is 1152921504606846977, expected 11529215"),
        (np.full(4, 1.0), lambda x: x + 1e-12, "is 1.000000000001, expected 1:"),
        (np.zeros(4, np.int8), lambda x: x + 127, "is 127, expected 0"),
    ],
)
def test_a_reason_tells_its_numbers_apart(ticking_clock, argument, fault, reason):
    assert reason in timeit({"same": np.copy, "fault": fault}, argument)["fault"].reason

"""A random reference checks each function as far as it can."""

from functools import partial

import numpy as np
import pytest

from verify.test_bounds import timeit, wrong


@pytest.fixture
def x(ticking_clock):
    return np.random.default_rng(0).standard_normal((24, 40), dtype=np.float32)


def dropout(share, x, draw=np.random.random):
    return x * (draw(x.shape) > share) / x.dtype.type(1 - share)


def test_a_random_baseline_is_checked_as_far_as_it_can_be(x):
    def one_off(x):
        out = dropout(0.2, x)
        out[3, 5] += 0.1
        return out

    functions = {
        "first": partial(dropout, 0.2),
        "own generator": partial(dropout, 0.2, draw=np.random.default_rng(0).random),
        "none": lambda x: x + 0,
        "too many": partial(dropout, 0.5, draw=np.random.default_rng(0).random),
        "NaN": lambda x: x * np.nan,
        "a row": lambda x: x[0],
        "one off": one_off,
    }
    results = timeit(functions, np.tile(x, (8, 1)))
    assert wrong(results) == ["none", "too many", "NaN", "a row", "one off"]
    assert (results["first"].checked, results["own generator"].checked) == (True, True)
    assert "only the mean and the spread" in results["own generator"].remarks
    assert "only the mean" not in results["first"].remarks


def test_a_little_randomness_is_not_wrong_against_itself(x):
    assert wrong(timeit([lambda x: x + dropout(0.2, x) / 100] * 2, x)) == []


def test_few_draws_leave_a_rival_unchecked(x):
    functions = {"first": lambda x: x[0] + np.random.random(), "other": lambda x: x[0] + 0.5}
    assert [case.checked for case in timeit(functions, x)] == [True, False]


@pytest.mark.parametrize(("rows", "is_found"), [(48, True), (4, False)])
def test_a_missing_dropout_is_found_in_a_small_output_or_left_unchecked(
    ticking_clock, rows, is_found
):
    x = np.random.default_rng(0).standard_normal((rows, 64), dtype=np.float32)
    functions = {
        "first": partial(dropout, 0.1),
        "own generator": partial(dropout, 0.1, draw=np.random.default_rng(0).random),
        "none": lambda x: x + 0,
    }
    results = timeit(functions, x)
    assert wrong(results) == (["none"] if is_found else [])
    assert [case.checked for case in results] == [True, is_found, False]

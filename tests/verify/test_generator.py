"""Large arrays are drawn from tables, and must look as random as small ones."""

import numpy as np
import pytest

import tensorbench as tb
from tensorbench.cpu.device import Cpu
from tensorbench.verify.generator import TABLES_PAY_FROM, Generator


def drawn(shape, dtype, seed=0, values=tb.Uniform(0, 1)):  # noqa: B008
    Generator(Cpu(), seed).fill(array := np.full(shape, 77, dtype), values)
    return array


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1031, 1021), (2**20 + 5,), (3, 7, 50021)])
def test_every_digit_is_random_and_no_shift_repeats_the_values(shape, dtype):
    values = drawn(shape, dtype).ravel()
    assert values.size >= TABLES_PAY_FROM
    assert 0 <= values.min() <= values.max() < 1
    digits = np.finfo(dtype).nmant + 1
    words, six_sigmas = (values * 2.0**digits).astype(np.int64), 6 * values.size**-0.5
    for digit in range(digits):
        assert abs((words >> digit & 1).mean() - 0.5) < six_sigmas / 2
    spectrum = np.fft.rfft(values - 0.5)
    correlations = np.fft.irfft(abs(spectrum) ** 2, values.size)
    assert abs(correlations[1:]).max() < six_sigmas * correlations[0]


def test_the_seed_decides_the_values():
    first, again, other = (drawn(2**20, "float32", seed) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first == other).mean() < 1e-4


def test_large_arrays_of_integers_have_their_whole_range():
    assert np.unique(drawn(2**20, "int8", values=tb.Uniform(-3, 3))).tolist() == [*range(-3, 4)]


def test_no_value_comes_twice_where_there_are_enough():
    assert len(np.unique(drawn(2**24, "float64"))) > 2**24 - 3


def test_a_distribution_may_use_all_of_the_generator():
    class Mixed(tb.Uniform):
        def draw(self, rng, shape, dtype):
            return rng.standard_normal(shape) + rng.random(shape) + rng.random() * 1e-9

    values = drawn(2**20, "float32", values=Mixed(0, 1))
    assert (values.mean(), values.var()) == pytest.approx((1 / 2, 13 / 12), abs=0.01)

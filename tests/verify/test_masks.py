"""A mask of floats keeps its zeros and ones when the other arguments are halved."""

import ml_dtypes
import numpy as np
import pytest

from verify.test_bounds import timeit, wrong

pytestmark = pytest.mark.usefixtures("ticking_clock")


def remembering(function):
    kept = []

    def remembers(*arguments):
        kept[:] = kept or [function(*arguments)]
        return kept[0].copy()

    return remembers


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_functions_may_read_a_mask_in_different_ways(dtype):
    rng = np.random.default_rng(0)
    x, mask = rng.standard_normal((16, 32)).astype(dtype), (rng.random(32) < 0.7).astype(dtype)
    functions = {
        "selects": lambda x, mask: np.where(mask == 1, x, 0 * x),
        "multiplies": np.multiply,
        "ignores": lambda x, mask: x.copy(),
        "remembers": remembering(np.multiply),
    }
    assert wrong(timeit(functions, x, mask)) == ["ignores", "remembers"]


def test_masks_are_halved_if_nothing_else_can_be():
    functions = {"adds": np.add, "remembers": remembering(np.add)}
    assert wrong(timeit(functions, np.eye(8), np.tri(8))) == ["remembers"]

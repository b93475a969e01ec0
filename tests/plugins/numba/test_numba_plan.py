"""How work is shared out, and when its output is streamed."""

from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorbench_numba.kernels import copies, sums
from tensorbench_numba.runtime import launch, plan
from tensorbench_numba.runtime.call import Call
from tensorbench_numba.runtime.plan import Part, Plan
from tensorbench_numba.target import MIB


@settings(max_examples=50, derandomize=True, database=None, deadline=None)
@given(costs=st.lists(st.integers(1, 1000), min_size=1), count=st.integers(1, 9))
def test_weighted_parts_cover_the_items_and_cost_alike(costs, count):
    shares = [costs[Part(i, count).weighted_span(np.array(costs))] for i in range(count)]
    assert [cost for share in shares for cost in share] == costs
    assert max(map(sum, shares)) <= sum(costs) / count + max(costs)


@pytest.mark.parametrize(
    ("serial_ns", "max_parts", "threads", "expected"),
    [
        (0, 99, 16, [1]),
        (200, 99, 16, [1, 2, 4, 5]),
        (1000, 99, 12, [1, 2, 4, 8, 12]),
        (50_000, 99, 16, [4, 8, 16]),
        (1e6, 99, 16, [16]),
        (1e6, 3, 16, [3]),
        (1e6, 1, 16, [1]),
        (1000, 99, 1, [1]),
    ],
)
def test_which_numbers_of_threads_are_tried(serial_ns, max_parts, threads, expected):
    assert launch.team_sizes(Plan(None, serial_ns, max_parts), threads) == expected


@pytest.mark.parametrize(
    ("shape", "threads", "slow_l3", "expected"),
    [
        ((256, 1024), 1, True, False),
        ((2048, 1024), 1, True, True),
        ((2048, 1024), 8, True, False),
        ((2048, 1024), 1, False, False),
        ((8192, 1024), 16, False, True),
        ((8192, 1025), 1, False, True),
        ((65536, 197), 1, True, False),
    ],
)
def test_when_the_output_is_streamed(shape, threads, slow_l3, expected):
    out = np.empty(shape, np.float32)
    with patch.multiple(plan, L2_BYTES=MIB, L3_BYTES=32 * MIB, SLOW_L3=slow_l3):
        assert plan.streaming_pays(Part(0, threads), out) == expected


@pytest.mark.parametrize(("mib", "team", "count"), [(8, 2, 1), (20, 1, 1), (20, 2, 2), (30, 2, 1)])
def test_both_kinds_of_store_are_tried_if_separate_caches_would_do(mib, team, count):
    a, out = np.empty((2, mib * MIB // 4), np.float32)
    with patch.multiple(plan, L3_BYTES=32 * MIB, SLOW_L3=False):
        assert len(launch.variants(copies.copy(a, out), team)) == count


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_rows_are_summed_from_any_alignment(monkeypatch, dtype):
    monkeypatch.setattr(sums, "MIN_ALIGNED_ROW_BYTES", 64)
    for columns in (17, 63, 64, 65, 131, 1021):
        a = np.random.default_rng(columns).integers(-99, 99, (8200 // columns + 17, columns))
        out = np.full(len(a), np.nan, dtype)
        sums.along_rows(a.astype(dtype), out).call(Part(0, 1)).loop()(1)
        np.testing.assert_array_equal(out, a.sum(axis=1))


def test_a_matrix_with_gaps_along_both_axes_is_refused():
    with pytest.raises(ValueError, match="rows or the columns of a matrix must be contiguous"):
        Call(print, np.zeros((4, 4))[::2, ::2])

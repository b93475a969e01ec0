"""`Context.fastest`, with which a backend chooses among its kernels."""

from math import inf

import pytest

from tensorbench.api.setup_context import Context


@pytest.mark.parametrize(
    ("seconds", "skip_wrong", "chosen"),
    [([3, 1, 2], False, 1), ([1, inf], False, 1), ([inf, 2], True, 1), ([inf, inf], True, 0)],
)
def test_a_wrong_candidate_wins_unless_it_is_skipped(seconds, skip_wrong, chosen):
    context = Context(1, 0, {}, {}, None, lambda its_seconds: its_seconds, None)
    assert context.fastest(dict(enumerate(seconds)), skip_wrong=skip_wrong) == chosen


def test_a_lone_candidate_is_not_tried():
    context = Context(1, 0, {}, {}, None, pytest.fail, None)
    assert context.fastest({"only": "tried"}) == "only"

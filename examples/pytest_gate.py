"""These tests fail if a kernel is wrong, and their run fails if it has become slower.

    pytest examples/pytest_gate.py --tensorbench-save main.json

After a change, run it with `--tensorbench-compare main.json` instead. See docs/how-to/ci-gating.md.
"""

import numpy as np
import pytest


def row_norms(x):
    return np.sqrt(np.vecdot(x, x))


@pytest.mark.parametrize("columns", [64, 1024])
def test_row_norms(tensorbench, columns):
    x = np.random.default_rng(0).standard_normal((512, columns), dtype=np.float32)
    tensorbench(row_norms, x, reference=lambda x: np.linalg.norm(x, axis=1), threads=1)

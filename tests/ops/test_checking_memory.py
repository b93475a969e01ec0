"""A check must fit in what its problem asks for, or the system may kill an honest kernel."""

import tracemalloc

import numpy as np
import pytest

from support import check_kernel
from tensorbench import ops
from tensorbench.ops import rows
from tensorbench.verify import comparison

TEMPORARIES = 4e6
"""The pieces of a comparison take about this many bytes, whatever the problem's size."""

ROW_OPERATIONS = ops.Softmax, ops.LayerNorm, ops.AddRmsNorm, ops.SwiGlu
PROBLEMS = {
    "decoding": ops.Attention((32, 4, 1, 64), (32, 2, 512, 64)),
    "one long sequence": ops.Attention((1, 4, 1, 64), (1, 2, 16384, 64)),
    "long sums": ops.BatchedContraction(64, 2, 512, 64),
    "two products": ops.BatchedContraction(2, 1000, 8, 1000),
    "two long rows": ops.Softmax((2, 10**6)),
    **{operation.name: operation((2000, 1000)) for operation in ROW_OPERATIONS},
}


@pytest.mark.filterwarnings("ignore:overflow encountered in exp")
@pytest.mark.parametrize("name", PROBLEMS)
def test_checking_takes_no_more_memory_than_is_asked_for(monkeypatch, name):
    monkeypatch.setattr(rows, "CHANGED_AT_ONCE", 2**15)
    monkeypatch.setattr(comparison, "INPUTS_AT_ONCE", 2**15)
    problem = PROBLEMS[name]

    def kernel(*arrays):
        """Compute a few rows at a time, so that nearly all of the peak is the checker's."""
        inputs, outputs = arrays[: len(problem.inputs)], arrays[len(problem.inputs) :]
        step = max(1, len(outputs[0]) // 64)
        for first in range(0, len(outputs[0]), step):
            run = slice(first, first + step)
            wide = (array.astype(float) for array in problem.inputs_of_rows(run, *inputs))
            results = problem.reference(np, *wide)
            for output, result in zip(outputs, results if outputs[1:] else [results], strict=True):
                output[run] = result

    tracemalloc.start()
    try:
        check_kernel(problem, kernel)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    operands = sum(tensor.nbytes for tensor in (*problem.inputs, *problem.outputs))
    assert peak < operands + problem.checking_bytes() + TEMPORARIES

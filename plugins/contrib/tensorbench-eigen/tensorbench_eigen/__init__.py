"""The `eigen` and `eigen-cuda` backends run Eigen's Tensor module, compiled on first use."""

from functools import partial

import tensorbench as tb
from tensorbench_eigen import suite
from tensorbench_eigen.backends import cpu, cuda, implement

__all__ = ["cpu", "cuda", "implement"]

for _family, _operations in suite.FAMILIES.items():
    for _operation in _operations:
        implement(_operation, suite.source_of(_family), partial(suite.entries, _family))


@tb.hookimpl
def tensorbench_backends() -> list[tb.Backend]:
    return [cpu, cuda]

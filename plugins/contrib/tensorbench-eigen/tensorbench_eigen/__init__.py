"""The `eigen` and `eigen-cuda` backends: Eigen's Tensor module, compiled on first use."""

import tensorbench as tb
from tensorbench_eigen.backends import cpu, cuda, implement
from tensorbench_eigen.suite import OPERATIONS

__all__ = ["cpu", "cuda", "implement"]

for _operation, (_source, _entries) in OPERATIONS.items():
    implement(_operation, _source, _entries)


@tb.hookimpl
def tensorbench_backends() -> list[tb.Backend]:
    return [cpu, cuda]

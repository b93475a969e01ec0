"""The `cudnn` backend, and the files and switches that users bring to it."""

from tensorbench_cudnn.backend import tensorbench_backends
from tensorbench_cudnn.failures import tensorbench_explain
from tensorbench_cudnn.options import tensorbench_options
from tensorbench_cudnn.sources import tensorbench_benchmarks

__all__ = [
    "tensorbench_backends",
    "tensorbench_benchmarks",
    "tensorbench_explain",
    "tensorbench_options",
]

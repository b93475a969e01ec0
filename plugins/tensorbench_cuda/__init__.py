"""This plugin offers the `cuda` device: its GPUs, their clocks, and how work on them is timed.

Other GPU plugins use the names in `__all__`; every module is private. Importing this package does
not load CuPy. Calling one of its functions may, so call them only in a worker.
"""

import tensorbench as tb
from tensorbench_cuda.cublas import (
    CUBLAS_WORKSPACE_BYTES,
    cublas_gemm,
    cublas_quantized_linear,
    cublas_version,
)
from tensorbench_cuda.device import Cuda
from tensorbench_cuda.install import HOW_TO_INSTALL
from tensorbench_cuda.options import OPTIONS
from tensorbench_cuda.runtime import (
    Array,
    Launch,
    compute_capability,
    current_device,
    current_stream,
    free_memory,
    multiprocessor_count,
)
from tensorbench_cuda.timing.estimate import estimate_time
from tensorbench_cuda.timing.results import end_time_at

__all__ = [
    "CUBLAS_WORKSPACE_BYTES",
    "HOW_TO_INSTALL",
    "Array",
    "Launch",
    "compute_capability",
    "cublas_gemm",
    "cublas_quantized_linear",
    "cublas_version",
    "current_device",
    "current_stream",
    "end_time_at",
    "estimate_time",
    "free_memory",
    "multiprocessor_count",
]


@tb.hookimpl
def tensorbench_devices() -> list[tb.Device]:
    return [Cuda()]


@tb.hookimpl
def tensorbench_options() -> list[tb.Option]:
    return OPTIONS

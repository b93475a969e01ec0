"""These functions tell a backend about the GPU that its worker has opened."""

from collections.abc import Callable
from typing import Any, TypeAlias

Array: TypeAlias = Any
"""This stands for a CuPy array."""

Launch: TypeAlias = Callable[[], object]
"""A launch enqueues one operation. It should not allocate or wait, since that would be timed."""


def current_device() -> int:
    """Return the GPU's index, among those that CUDA_VISIBLE_DEVICES leaves."""
    import cupy

    return int(cupy.cuda.runtime.getDevice())


def current_stream() -> int:
    """Return the timed stream's `cudaStream_t`, for code that cannot call `tb.context()`."""
    import cupy

    return int(cupy.cuda.get_current_stream().ptr)


def free_memory() -> int:
    """Return how many bytes can still be allocated, counting the idle blocks of CuPy's pool."""
    import cupy

    return free_memory_with(cupy.get_default_memory_pool())


def free_memory_with(pool: Any) -> int:
    import cupy

    free, _ = cupy.cuda.runtime.memGetInfo()
    return int(free + pool.free_bytes())


def compute_capability() -> tuple[int, int]:
    """Return the GPU's major and minor version, such as (9, 0) for sm_90."""
    import cupy

    return divmod(int(cupy.cuda.Device().compute_capability), 10)


def multiprocessor_count() -> int:
    """Return how many streaming multiprocessors (SMs) the GPU has."""
    import cupy

    return int(cupy.cuda.Device().attributes["MultiProcessorCount"])

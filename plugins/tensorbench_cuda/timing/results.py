"""Ends a call's time with its results, for a library that queues host callbacks after them."""

from collections.abc import Iterable
from typing import Any

from tensorbench_cuda.runtime import Array


def end_time_at(results: Iterable[Any]) -> list[Array]:
    """Another library's arrays as CuPy's. The call's time ends when these are computed.

    DLPack's export waits until their work is queued, and makes the timed stream wait for its end.
    The stop event then waits for no other stream, where a host callback would hold it up.
    """
    import cupy

    from tensorbench_cuda.timing.cupy_gpu import timed_gpu

    arrays = [cupy.from_dlpack(result) for result in results]
    timed_gpu().ends_at_results = True
    return arrays
